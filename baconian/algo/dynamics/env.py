"""A model as an environment."""

from collections.abc import Callable
from typing import Any

import numpy as np

from baconian.algo.dynamics.predictor import Predictor, inside
from baconian.algo.dynamics.rewards import RewardFunc
from baconian.algo.dynamics.step_func import StepFunction
from baconian.algo.dynamics.terminals import TerminalFunc
from baconian.algo.dynamics.world import World
from baconian.common.checks import typechecked
from baconian.common.error import UsageError
from baconian.common.seeding import RandomStream
from baconian.common.state import GrowingArrays, Parts, Role
from baconian.core.blueprint import Rebuildable
from baconian.core.env import TRUNCATED, Env
from baconian.envs.borrowing import around


class DynamicsEnvWrapper(Env, Rebuildable):
    """Steps `dynamics` from a random state. It needs a reward function, here or set later."""

    @typechecked
    def __init__(
        self,
        dynamics: Predictor,
        name: str = "dynamics_env",
        *,
        reward_func: RewardFunc | StepFunction | None = None,
        terminal_func: TerminalFunc | StepFunction | None = None,
    ) -> None:
        super().__init__(name)
        self.dynamics, self.env_spec = dynamics, dynamics.env_spec
        self.observation_space = self.env_spec.obs_space
        self.action_space = self.env_spec.action_space
        self._world: World | None = None
        self._state: Any = None
        seed = dynamics.workspace.scope.next_seed("dynamics env")
        self._starts = RandomStream(seed)
        around(self).seed(seed)
        if reward_func is not None:
            self.set_terminal_reward_func(terminal_func, reward_func)

    @property
    def world(self) -> World:
        if self._world is None:
            raise UsageError(f"{self.name} has no reward: call set_terminal_reward_func() first.")
        return self._world

    @property
    def action_masks(self) -> Callable[[], np.ndarray] | None:
        """A model predicts no masks, so it allows all. A task without any must have no method."""
        size = self.env_spec.mask_size
        return (lambda: np.ones(size, bool)) if size else None

    @typechecked
    def set_terminal_reward_func(
        self,
        terminal_func: TerminalFunc | StepFunction | None,
        reward_func: RewardFunc | StepFunction,
    ) -> None:
        if self.dynamics.workspace.graph.finalized and self._world is not None:
            raise UsageError("This agent's graph is final: give the functions as it is built.")
        if not isinstance(reward_func, RewardFunc):
            reward_func = RewardFunc(reward=reward_func)
        if not isinstance(terminal_func, TerminalFunc):
            terminal_func = TerminalFunc(terminal=terminal_func)
        self._world = World(self.dynamics, reward_func, terminal_func)

    def init(self) -> None:
        """Also initialises the model and the functions, unless they have values."""
        super().init()
        self.dynamics.make_ready()
        for func in (self._world.reward, self._world.terminal) if self._world else ():
            func.make_ready()

    def reset(self) -> Any:  # type: ignore[override]
        super().reset()
        self._state = self.env_spec.obs_space.sample_batch(1, self._starts.rng)[0]
        if self._world is not None:
            self._world.terminal.begin_episode()
        return self.get_state()

    def step(  # type: ignore[override]
        self, action: Any, state: Any = None, allow_clip: bool = False, **kwargs: Any
    ) -> tuple[Any, float, bool, dict[str, Any]]:
        """From `state`, or else from the present one. A cost is given as a negative reward.

        The new state is clipped to the space. The `action` and `state` are only with `allow_clip`.
        """
        world, spec = self.world, self.env_spec
        state = inside(
            spec.obs_space, self.get_state() if state is None else state, "state", allow_clip
        )
        action = inside(spec.action_space, action, "action", allow_clip)
        self._state = self.dynamics.step(action, state=state, allow_clip=True, **kwargs)
        super().step(action)
        step = {"state": state, "action": action, "new_state": self._state}
        reward, done = float(np.squeeze(world.reward(**step))), bool(world.terminal(**step))
        if done:
            self._last_reset_point = self._step_count  # so that a resumed run starts a new episode
        info = {TRUNCATED: True} if done and world.terminal.is_time_limit else {}
        return self.get_state(), -reward if world.is_cost else reward, done, info

    def seed(self, seed: int | None = None) -> list[int]:
        seeds = super().seed(seed)
        self._starts.restart(seeds[0])
        return seeds

    def get_state(self) -> Any:
        return self.reset() if self._state is None else self._state.copy()

    def save(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self.dynamics.save(*args, **kwargs)

    def load(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self.dynamics.load(*args, **kwargs)

    def declare_state(self) -> Parts:
        """The running episode. The model and the functions are saved by their owner."""
        counts = ("_step_count", "_last_reset_point", "reset_count")
        return {
            "episode": GrowingArrays(self, Role.PROGRESS, "_state", *counts),
            "starts": self._starts,
            "sampler": self.sampler_state.declare_state()["position"],
        }

    def constructor_arguments(self) -> dict[str, Any]:
        world = self._world
        funcs = {"reward_func": world.reward, "terminal_func": world.terminal} if world else {}
        return super().constructor_arguments() | funcs
