"""Gymnasium environments behind the classic interface."""

import collections
import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeGuard

import gymnasium
import numpy as np

from baconian.common.choices import MASK
from baconian.common.error import WrongTypeError
from baconian.common.seeding import derive_seed, resolve_seed
from baconian.core.env import TRUNCATED, Env, EnvSpec
from baconian.envs.layers import AnyEnv, layers_of, refuse_running_statistics, time_limit_of
from baconian.envs.outcomes import Info, Outcome
from baconian.envs.registration import make_gymnasium
from baconian.envs.results import checked_classic_step, checked_step, copied, packed_observation
from baconian.envs.seams import Seams, reset_of

_serial_numbers: dict[str, "itertools.count[int]"] = collections.defaultdict(itertools.count)


class _Trail(NamedTuple):
    """An episode that a script steps by hand: its reset's seed or generator, and its actions."""

    seed: int | None
    generator: np.random.Generator | None
    actions: list[np.ndarray]


class GymEnv(Env):
    """A gymnasium environment, given by its id or as an object, with the classic interface.

    Until it is seeded, it follows `np.random`.
    """

    def __init__(self, gym_env_id: str | AnyEnv, name: str | None = None) -> None:
        if isinstance(gym_env_id, str):
            self.env_id = gym_env_id
            self._env = make_gymnasium(self.env_id)
        else:
            self._env = gym_env_id
        super().__init__(name or self.env_id or type(self._env.unwrapped).__name__)
        refuse_running_statistics(self._env)
        self.env_spec = EnvSpec(self._space("observation_space"), self._space("action_space"))
        self.observation_space = self.env_spec.obs_space
        self.action_space = self.env_spec.action_space
        self._own_spec = copy.copy(self.env_spec)  # A wrapper may widen the one that it shares.
        self.max_episode_steps = time_limit_of(self._env)
        self._seams, self._owner = Seams(self._env), type(self._env).__name__
        self._next_seed: int | None = None
        self._observation: Any = None
        self._trail: _Trail | None = None
        self._has_been_handed_out = False

    @property
    def wrapped_env(self) -> AnyEnv:
        return self._env

    @property
    def unwrapped(self) -> AnyEnv:
        """The gymnasium environment, still inside its time limit."""
        self._has_been_handed_out = True
        return self._env

    @property
    def unwrapped_gym(self) -> AnyEnv:
        """The innermost environment."""
        return self.unwrapped.unwrapped

    @property
    def id_that_makes_it(self) -> str | None:
        """None once a script has had the chance to change the task."""
        return self.env_id if is_plain(self) and not self._has_been_handed_out else None

    def init(self) -> None:
        super().init()
        self.reset()

    def reset(self) -> Any:  # type: ignore[override]
        seed, generator = self._next_seed, self._env.unwrapped._np_random
        if self.last_seed is None and generator is None:
            seed = int(np.random.randint(2**31))
        super().reset()
        self._trail = _Trail(seed, copy.deepcopy(generator) if seed is None else None, [])
        observation, self._reset_info = self._seams.call(reset_of, self._env, seed=seed)
        self._next_seed = None
        self._observation = packed_observation(observation, self._own_spec.obs_space, "reset")
        return self.get_state()

    def step(self, action: Any) -> tuple[Any, float, bool, dict[str, Any]]:  # type: ignore[override]
        """Takes one action, which may have a leading batch axis of length 1."""
        if self._observation is None:
            self.reset()
        if self._has_been_lent:
            self._retrace()
        packed, trail = self._own_spec.action_space.pack(action), self._trail
        observation, reward, terminated, truncated, info = self._advance(self._unpacked(packed))
        self._observation = packed_observation(observation, self._own_spec.obs_space, "step")
        if trail is not None:
            trail.actions.append(packed)
            self._trail = trail
        if truncated:
            info = {**info, TRUNCATED: not terminated}
        return self.get_state(), reward, terminated or truncated, info

    def get_state(self) -> Any:
        if self._observation is None:
            return self.reset()
        space = self._own_spec.obs_space
        return space.unpack(space.pack(self._observation))

    def seed(self, seed: int | None = None) -> list[int]:
        """Seeds the next reset, the episodes that follow, and `action_space.sample`."""
        self.last_seed = self._next_seed = resolve_seed(seed)
        if not self.is_being_looked_at:
            self.action_space.seed(derive_seed(self.last_seed, "action space"))
        return [self.last_seed]

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        core = self._env.unwrapped
        observation = None if self._observation is None else self.get_state()
        kept = (observation, self._trail, self._next_seed, core._np_random)
        try:
            with super().lent():
                yield
        finally:
            self._observation, self._trail, self._next_seed, core._np_random = kept

    def _advance(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """One step, with the observation as the environment gave it."""
        Env.step(self, action)
        result = checked_step(self._seams.call(self._env.step, action), self._owner)
        self._observation, self._trail = result[0], None
        return result

    def _retrace(self) -> None:
        """Takes the environment back to where the script left it, if it repeats itself."""
        if self._trail is None:
            return
        seed, generator, actions = self._trail
        if generator is not None:
            self._env.unwrapped._np_random = copy.deepcopy(generator)
        observation, _ = self._seams.call(reset_of, self._env, seed=seed)
        for action in actions:
            observation, *_ = self._seams.call(self._env.step, self._unpacked(action))
        pack = self._own_spec.obs_space.pack
        self._has_been_lent = not np.array_equal(pack(observation), pack(self._observation))

    def _unpacked(self, action: np.ndarray) -> Any:
        return self._own_spec.action_space.unpack(action.copy())

    def _space(self, name: str) -> gymnasium.Space[Any]:
        if not isinstance(space := getattr(self._env, name, None), gymnasium.Space):
            raise WrongTypeError(
                f"{self.name} needs an {name} from gymnasium.spaces, and has {space!r}."
            )
        return space


def make(gym_env_id: str, allow_multiple_env: bool = True) -> GymEnv:
    """The environment of that id, named `<id>_<serial number>`, or by the id alone."""
    name = f"{gym_env_id}_{next(_serial_numbers[gym_env_id])}" if allow_multiple_env else gym_env_id
    return GymEnv(gym_env_id, name)


def as_classic(env: AnyEnv) -> Env:
    return env if isinstance(env, Env) else GymEnv(env)


def is_plain(env: Env) -> TypeGuard[GymEnv]:
    """Whether it only passes calls on to a gymnasium environment, with no method replaced."""
    own = vars(env)
    return type(env) is GymEnv and not ("step" in own or "reset" in own or "get_state" in own)


def outcome_of_reset(env: Env, seed: int) -> tuple[Any, Info]:
    """The classic interface gives no info, so only a plain one has any."""
    env.seed(seed)
    return env.reset(), env._reset_info if is_plain(env) else {}


def outcome_of_step(env: Env, action: Any) -> Outcome:
    """For a caller that has shaped the action and will copy the observation."""
    if is_plain(env):
        observation, reward, terminated, truncated, info = env._advance(action)
        return observation, reward, terminated or truncated, truncated and not terminated, info
    observation, reward, done, info = checked_classic_step(env.step(action), type(env).__name__)
    info = info if isinstance(info, dict) else {}
    return observation, reward, done, done and bool(info.get(TRUNCATED)), info


def mask_method_of(env: AnyEnv) -> Callable[[], Any] | None:
    """The outermost `action_masks`."""
    methods = (getattr(layer, "action_masks", None) for layer in layers_of(env))
    return next(filter(callable, methods), None)


def with_mask(info: Info, env: AnyEnv) -> Info:
    """`info` with a copy of the mask: the method's, as a wrapper may add that to mend info's."""
    method = mask_method_of(env)
    return {**info, MASK: copied(method() if method else info.get(MASK))}
