"""A model as an environment."""

from typing import Any, Self

import numpy as np

from baconian.algo.dynamics.model import DynamicsModel
from baconian.algo.dynamics.rewards import CostFunc, RewardFunc
from baconian.algo.dynamics.step_func import StepFunction
from baconian.algo.dynamics.terminals import TerminalFunc
from baconian.algo.dynamics.world import World
from baconian.common.checks import typechecked
from baconian.common.error import UsageError
from baconian.core.blueprint import Rebuildable
from baconian.core.env import TRUNCATED, Env


class DynamicsEnvWrapper(Env, Rebuildable):
    """Steps `dynamics` from a random state. It needs a reward function, here or set later."""

    @typechecked
    def __init__(
        self,
        dynamics: DynamicsModel,
        name: str = "dynamics_env",
        *,
        reward_func: RewardFunc | StepFunction | None = None,
        terminal_func: TerminalFunc | StepFunction | None = None,
    ) -> None:
        super().__init__(name)
        self.dynamics, self.env_spec = dynamics, dynamics.env_spec
        self.observation_space = self.env_spec.obs_space
        self.action_space = self.env_spec.action_space
        self.seed(dynamics.workspace.scope.next_seed("dynamics env"))
        self.last_seed = None
        self._world: World | None = None
        self._state: Any = None
        if reward_func is not None:
            self.set_terminal_reward_func(terminal_func, reward_func)

    @property
    def world(self) -> World:
        if self._world is None:
            raise UsageError(f"{self.name} has no reward: call set_terminal_reward_func() first.")
        return self._world

    @typechecked
    def set_terminal_reward_func(
        self,
        terminal_func: TerminalFunc | StepFunction | None,
        reward_func: RewardFunc | StepFunction,
    ) -> None:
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
        self._state = self.env_spec.obs_space.sample_batch(1, self.np_random)[0]
        if self._world is not None:
            self._world.terminal.begin_episode()
        return self.get_state()

    def step(  # type: ignore[override]
        self, action: Any, state: Any = None, allow_clip: bool = False, **kwargs: Any
    ) -> tuple[Any, float, bool, dict[str, Any]]:
        """From `state`, or else from the present one. A cost is given as a negative reward."""
        world, space = self.world, self.env_spec.action_space
        state = self.get_state() if state is None else np.asarray(state)
        self._state = self.dynamics.step(action, state=state, allow_clip=allow_clip, **kwargs)
        super().step(action)
        step = {
            "state": state,
            "action": space.unpack(space.pack(action)),
            "new_state": self._state,
        }
        reward = float(np.squeeze(world.reward(**step)))
        done = bool(world.terminal(**step))
        info = {TRUNCATED: True} if done and world.terminal.is_time_limit else {}
        return (
            self.get_state(),
            -reward if isinstance(world.reward, CostFunc) else reward,
            done,
            info,
        )

    def get_state(self) -> Any:
        return self.reset() if self._state is None else self._state.copy()

    def make_twin(self) -> Self:
        """Another environment on the same model."""
        return type(self)(**self.constructor_arguments())

    def save(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self.dynamics.save(*args, **kwargs)

    def load(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self.dynamics.load(*args, **kwargs)

    def constructor_arguments(self) -> dict[str, Any]:
        world = self._world
        funcs = {"reward_func": world.reward, "terminal_func": world.terminal} if world else {}
        return super().constructor_arguments() | funcs
