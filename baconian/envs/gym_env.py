"""Gymnasium environments behind the classic interface."""

import collections
import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any, Self

import gymnasium
import numpy as np

from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.common.seeding import derive_seed, resolve_seed
from baconian.core.env import TRUNCATED, Env, EnvSpec, deep_copy_of_env
from baconian.envs.registration import current_id, id_that_makes, make_gymnasium, refuse_retired

EnvSource = str | gymnasium.Env[Any, Any] | Callable[[], gymnasium.Env[Any, Any]]
"""An id, an environment, or a function that makes one."""

_serial_numbers: dict[str, "itertools.count[int]"] = collections.defaultdict(itertools.count)


class GymEnv(Env):
    """A gymnasium environment, given by its id or as an object, with the classic interface.

    A retired id gives its successor, with a warning. Until it is seeded, it follows `np.random`.
    """

    def __init__(self, gym_env_id: str | gymnasium.Env[Any, Any], name: str | None = None) -> None:
        if isinstance(gym_env_id, str):
            self.env_id = current_id(gym_env_id)
            self._env = make_gymnasium(self.env_id)
        else:
            self.env_id = id_that_makes(gym_env_id)
            self._env = gym_env_id
        super().__init__(name or self.env_id or type(self._env.unwrapped).__name__)
        self.env_spec = EnvSpec(self._env.observation_space, self._env.action_space)
        self.observation_space = self.env_spec.obs_space
        self.action_space = self.env_spec.action_space
        self._own_spec = copy.copy(self.env_spec)  # A wrapper may widen the one that it shares.
        self.max_episode_steps = _time_limit(self._env)
        self._next_seed: int | None = None
        self._observation: Any = None

    @property
    def unwrapped(self) -> gymnasium.Env[Any, Any]:
        """The gymnasium environment, still inside its time limit."""
        return self._env

    @property
    def unwrapped_gym(self) -> gymnasium.Env[Any, Any]:
        """The innermost environment."""
        return self._env.unwrapped

    def init(self) -> None:
        super().init()
        self.reset()

    def reset(self) -> Any:  # type: ignore[override]
        if self.last_seed is None and self._env.unwrapped._np_random is None:
            self._next_seed = int(np.random.randint(2**31))
        super().reset()
        self._observation, _ = self._env.reset(seed=self._next_seed)
        self._next_seed = None
        return self.get_state()

    def step(self, action: Any) -> tuple[Any, float, bool, dict[str, Any]]:  # type: ignore[override]
        """Takes one action, which may have a leading batch axis of length 1."""
        if self._observation is None:
            self.reset()
        space = self._own_spec.action_space
        _, reward, done, info = self._step_uncopied(space.unpack(space.pack(action)))
        return self.get_state(), reward, done, info

    def _step_uncopied(self, action: Any) -> tuple[Any, float, bool, dict[str, Any]]:
        """`step` for a caller that has shaped the action and will copy the observation."""
        self._observation, reward, terminated, truncated, info = self._env.step(action)
        Env.step(self, action)
        if truncated:
            info = {**info, TRUNCATED: not terminated}
        return self._observation, float(reward), bool(terminated or truncated), info

    def get_state(self) -> Any:
        if self._observation is None:
            return self.reset()
        # A copy, since some environments change one array in place.
        space = self._own_spec.obs_space
        return space.unpack(space.pack(self._observation))

    def seed(self, seed: int | None = None) -> list[int]:
        """Seeds the next reset, the episodes that follow, and `action_space.sample`."""
        self.last_seed = self._next_seed = resolve_seed(seed)
        self.action_space.seed(derive_seed(self.last_seed, "action space"))
        return [self.last_seed]

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def make_twin(self) -> Self:
        try:
            return super().make_twin()  # A copy keeps what the script has changed.
        except InappropriateParameterSetting:
            if type(self) is GymEnv and self.env_id:
                return type(self)(self.env_id)
            raise


def _time_limit(env: gymnasium.Env[Any, Any]) -> int | None:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return env._max_episode_steps
        env = env.env
    return None


def make(gym_env_id: str, allow_multiple_env: bool = True) -> GymEnv:
    """The environment of that id, named `<id>_<serial number>`, or by the id alone."""
    name = f"{gym_env_id}_{next(_serial_numbers[gym_env_id])}" if allow_multiple_env else gym_env_id
    return GymEnv(gym_env_id, name)


def env_factory(source: EnvSource) -> Callable[[], Env]:
    """A function that makes a new classic environment on each call. An object is copied."""
    if not (isinstance(source, str | gymnasium.Env) or callable(source)):
        raise WrongTypeError(
            f"An environment is an id, a gymnasium.Env or a function that makes one: {source!r}."
        )
    return functools.partial(_make_from, source)


def _make_from(source: EnvSource) -> Env:
    if isinstance(source, str):
        refuse_retired(source)
        return GymEnv(source)
    if isinstance(source, Env):
        return source.make_twin()
    made = deep_copy_of_env(source) if isinstance(source, gymnasium.Env) else source()
    if not isinstance(made, gymnasium.Env):
        raise WrongTypeError(f"{source} must return one gymnasium.Env, not {made!r}.")
    return as_classic(made)


def quickest_step(env: Env) -> Callable[[Any], tuple[Any, float, bool, Any]]:
    """`env.step`, without `GymEnv`'s own copies unless the user has overridden what makes them."""
    is_plain = type(env) is GymEnv and not vars(env).keys() & {"step", "get_state"}
    return env._step_uncopied if isinstance(env, GymEnv) and is_plain else env.step


def as_classic(env: gymnasium.Env[Any, Any]) -> Env:
    return env if isinstance(env, Env) else GymEnv(env)
