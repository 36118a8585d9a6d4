"""A toy task with a known answer."""

from typing import Any

import gymnasium
import numpy as np


class MatchTarget(gymnasium.Env[np.ndarray, Any]):
    """Each of five steps shows a target in [-1, 1], and pays for an action that matches it.

    A continuous action costs its distance from the target. A discrete one costs 1 unless it gives
    the target's sign. The best return is 0, and no policy that ignores the target beats -2.5.
    """

    BLIND_RETURN = -2.5
    _LENGTH = 5

    def __init__(self, discrete: bool = False) -> None:
        self.observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
        # Wider than the targets: near a bound, a noisy policy does best by aiming past the target.
        box = gymnasium.spaces.Box(-3, 3, (1,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(2) if discrete else box
        self._discrete = discrete

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._new_target(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} lies outside {self.action_space}.")
        target = self._target[0]
        cost = bool(action) != (target > 0) if self._discrete else abs(action[0] - target)
        self._steps += 1
        return self._new_target(), -float(cost), self._steps == self._LENGTH, False, {}

    def _new_target(self) -> np.ndarray:
        self._target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self._target.copy()
