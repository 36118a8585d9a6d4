"""Toy tasks with known answers."""

from typing import Any, SupportsFloat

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
        cost = bool(action) != (target > 0) if self._discrete else abs(action.flat[0] - target)
        self._steps += 1
        return self._new_target(), -float(cost), self._steps == self._LENGTH, False, {}

    def _new_target(self) -> np.ndarray:
        self._target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self._target.copy()


class AwkwardMatch(MatchTarget):
    """The same task in spaces that trip algorithms up. It refuses any action outside its own.

    Observations are float64 near 100, in one array of two axes that it changes in place. Actions
    are float64 of two axes with lopsided bounds, or choices that start at -1.
    """

    def __init__(self, discrete: bool = False) -> None:
        super().__init__(discrete)
        spaces, self._shown = gymnasium.spaces, np.full((2, 1), 100.0)
        self.observation_space = spaces.Box(-np.inf, np.inf, (2, 1), np.float64)
        box = spaces.Box(np.array([[-3.0, 0.1]]), np.array([[7.0, 0.3]]), dtype=np.float64)
        self.action_space = spaces.Discrete(3, start=-1) if discrete else box

    def _new_target(self) -> np.ndarray:
        self._shown[0] = 100 + super()._new_target()
        return self._shown


class RecallCue(gymnasium.Env[np.ndarray, np.ndarray]):
    """The first observation shows a cue of -1 or 1, and only the action `delay` steps on counts.

    That pays 1 less half its distance from the cue, so the best return is 1, or 0.5 with no memory.
    The other entry of an observation is 1 at the step that counts.
    """

    def __init__(self, delay: int = 10) -> None:
        self.observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
        self._delay = delay

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue, self._steps = self.np_random.choice([-1.0, 1.0]), 0
        return np.array([self._cue, 0], np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        counts, self._steps = self._steps == self._delay, self._steps + 1
        reward = float(1 - abs(action[0] - self._cue) / 2) if counts else 0.0
        return np.array([0, self._steps == self._delay], np.float32), reward, counts, False, {}


class SeekGoal(gymnasium.Env[Any, Any]):
    """Steer to a goal on a square. The `image` shows only the goal, and `position` only yourself.

    Each of ten steps pays 1 less the distance left, as the larger of its two parts. An action moves
    by up to 0.4 along each axis. A discrete one is among the nine moves by 0 or 0.4, from a start
    and to a goal on that grid. `info["best_return"]` of a reset is what perfect play would earn.
    """

    _SIDE, _LENGTH, _STRIDE = 16, 10, 0.4

    def __init__(self, discrete: bool = False) -> None:
        spaces = gymnasium.spaces
        image = spaces.Box(0, 255, (self._SIDE, self._SIDE, 3), np.uint8)
        self.observation_space = spaces.Dict(image=image, position=spaces.Box(-1, 1, (2,)))
        self.action_space = spaces.Discrete(9) if discrete else spaces.Box(-1, 1, (2,))
        self._discrete = discrete

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        rng, self._steps = self.np_random, 0
        if self._discrete:
            self._position, self._goal = self._STRIDE * rng.integers(6, size=(2, 2)) - 1
        else:
            self._position, self._goal = rng.uniform(-1, 1, 2), rng.integers(15, size=2) / 7 - 1
        self._image = np.full((self._SIDE, self._SIDE, 3), 32, np.uint8)
        row, column = np.rint(7 * (self._goal + 1)).astype(int)
        self._image[row : row + 2, column : column + 2, 0] = 255
        left = self._distance() - self._STRIDE * np.arange(1, self._LENGTH + 1)
        return self._observation(), {"best_return": float(np.sum(1 - np.maximum(left, 0)))}

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        move = np.array(divmod(action, 3)) - 1 if self._discrete else action
        self._position = np.clip(self._position + self._STRIDE * move, -1, 1)
        self._steps += 1
        return self._observation(), 1 - self._distance(), False, self._steps == self._LENGTH, {}

    def _distance(self) -> float:
        return float(np.abs(self._goal - self._position).max())

    def _observation(self) -> dict[str, np.ndarray]:
        return {"image": self._image.copy(), "position": self._position.astype(np.float32)}


class FlipBits(gymnasium.Env[Any, Any]):
    """A goal task: flip one of `bits` at each step, to match a random pattern in as many steps.

    A step costs 1 unless it makes the match, which ends the episode.
    """

    def __init__(self, bits: int = 10) -> None:
        spaces, self._bits = gymnasium.spaces, bits
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(bits) for key in keys})
        self.action_space = spaces.Discrete(bits)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        while True:
            self._state, self._goal = self.np_random.integers(2, size=(2, self._bits), dtype="i1")
            if (self._state != self._goal).any():
                return self._observation(), {}

    def step(self, action: Any) -> tuple[dict[str, np.ndarray], float, bool, bool, dict[str, Any]]:
        self._state[action] ^= 1
        self._steps += 1
        reward = float(self.compute_reward(self._state, self._goal, {}))
        matches, is_late = reward == 0, self._steps == self._bits
        return self._observation(), reward, matches, is_late, {"is_success": matches}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1)

    def _observation(self) -> dict[str, np.ndarray]:
        parts = {"observation": self._state, "achieved_goal": self._state}
        return {key: bits.copy() for key, bits in (parts | {"desired_goal": self._goal}).items()}


class ScaledReward(gymnasium.RewardWrapper[Any, Any]):
    """Multiplies rewards by `factor`, to show whether an algorithm minds their scale."""

    def __init__(self, env: gymnasium.Env[Any, Any], factor: float) -> None:
        super().__init__(env)
        self._factor = factor

    def reward(self, reward: SupportsFloat) -> float:
        return self._factor * float(reward)


def pendulum_without_velocity(**options: Any) -> gymnasium.Env[Any, Any]:
    """Pendulum-v1, showing only the cosine and sine of its angle."""
    pendulum, angle = gymnasium.make("Pendulum-v1", **options), gymnasium.spaces.Box(-1, 1, (2,))
    return gymnasium.wrappers.TransformObservation(pendulum, lambda state: state[:2], angle)


def cart_pole_without_velocity(**options: Any) -> gymnasium.Env[Any, Any]:
    """CartPole-v1, showing only the cart's position and the pole's angle."""
    cart_pole, limits = gymnasium.make("CartPole-v1", **options), np.array([4.8, 0.42], np.float32)
    places = gymnasium.spaces.Box(-limits, limits)
    return gymnasium.wrappers.TransformObservation(cart_pole, lambda state: state[::2], places)


gymnasium.register("CartPoleNoVelocity-v0", cart_pole_without_velocity)
gymnasium.register("FlipBits-v0", f"{__name__}:FlipBits")
gymnasium.register("RecallCue-v0", f"{__name__}:RecallCue")
gymnasium.register("SeekGoal-v0", f"{__name__}:SeekGoal")
gymnasium.register("SeekGoalDiscrete-v0", f"{__name__}:SeekGoal", kwargs={"discrete": True})
gymnasium.register("PendulumAngle-v0", pendulum_without_velocity)
