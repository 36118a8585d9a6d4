"""Several environments in this process, behind one `step`."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from baconian.common.spaces import Discrete
from baconian.core.env import Env
from baconian.envs.generators import CallersGenerators, OwnGenerators, seed_parts
from baconian.envs.gym_env import GymEnv, outcome_of_reset, outcome_of_step, with_mask
from baconian.envs.lease import lease_on
from baconian.envs.outcomes import Info, Outcome, Outcomes, Reader, Shown, joined
from baconian.envs.results import copied
from baconian.envs.trail import End, Trail


class Pool(Protocol):
    """Actions and observations are packed."""

    def reset(self, seeds: Mapping[int, int]) -> Shown:
        """Starts an episode in some of the environments, given by rising index."""

    def replay(self, trails: Mapping[int, Trail]) -> list[End]:
        """Takes each of those along its trail, which has a seed."""

    def step(self, actions: np.ndarray) -> Outcomes: ...


class LocalPool:
    """A subclass implements `start` and `_steps`."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._actions = reader, reader.env_spec.action_space

    def reset(self, seeds: Mapping[int, int]) -> Shown:
        # Each is packed before the next begins, which may write to the same objects.
        return joined([self._shown_at_start(*pair) for pair in seeds.items()])

    def replay(self, trails: Mapping[int, Trail]) -> list[End]:
        ends = []
        for index, trail in trails.items():
            assert trail.seed is not None
            first = self._shown_at_start(index, trail.seed).observations[0]
            ends.append(trail.replayed(first, functools.partial(self._replay_step, index)))
        return ends

    def step(self, actions: np.ndarray) -> Outcomes:
        return self._reader.outcomes(self.step_each(actions))

    def step_each(self, actions: np.ndarray) -> list[Outcome]:
        space = self._actions
        given = actions.tolist() if type(space) is Discrete else map(space.unpack, actions.copy())
        return self._steps(range(len(actions)), given)

    def step_all_but(self, idle: Collection[int], actions: np.ndarray) -> Outcomes:
        """Those that are `idle` reset instead, only to have a row of the right form."""
        steps: list[Outcome] = []
        for index, action in enumerate(actions):
            if index in idle:
                observation, info = self.start(index, seed=0)
                steps.append((observation, 0.0, False, False, info))
            else:
                steps.append(self._step_one(index, action))
        return self._reader.outcomes(steps)

    def start(self, index: int, seed: int) -> tuple[Any, Info]:
        raise NotImplementedError

    def _shown_at_start(self, index: int, seed: int) -> Shown:
        observation, info = self.start(index, seed)
        return self._reader.shown([observation], [info])

    def _replay_step(self, index: int, action: np.ndarray) -> tuple[np.ndarray, float, bool]:
        step = self._step_one(index, action)
        return self._reader.outcomes([step]).observations[0], *step[1:3]

    def _step_one(self, index: int, action: np.ndarray) -> Outcome:
        return self._steps([index], [self._actions.unpack(action.copy())])[0]

    def _steps(self, indices: Sequence[int], actions: Any) -> list[Outcome]:
        raise NotImplementedError


class StockPool(LocalPool):
    """For environments that nobody else holds, that draw only from `np_random`, and whose results
    have the right form.
    """

    def __init__(self, envs: Sequence[GymEnv], reader: Reader) -> None:
        super().__init__(reader)
        self._envs = [env.wrapped_env for env in envs]

    def start(self, index: int, seed: int) -> tuple[Any, Info]:
        return self._envs[index].reset(seed=seed)

    def _steps(self, indices: Sequence[int], actions: Any) -> list[Outcome]:
        steps: list[Any] = []
        for index, action in zip(indices, actions, strict=True):
            observation, reward, terminated, truncated, info = self._envs[index].step(action)
            is_cut = bool(truncated and not terminated)
            steps.append((observation, float(reward), bool(terminated or is_cut), is_cut, info))
        return steps


class GuardedPool(LocalPool):
    """For a user's environments, each of which gets global generators of its own.

    `on_loss` hears the index of one in which somebody else has begun an episode.
    """

    def __init__(self, envs: Sequence[Env], reader: Reader, on_loss: Callable[[int], None]) -> None:
        super().__init__(reader)
        self._envs = list(envs)
        self._leases = list(map(lease_on, envs))
        self._on_loss = [functools.partial(on_loss, index) for index in range(len(envs))]
        self._generators = [OwnGenerators() for _ in envs]

    def replace(self, index: int, env: Env) -> None:
        self._envs[index], self._leases[index] = env, lease_on(env)

    def start(self, index: int, seed: int) -> tuple[Any, Info]:
        self._leases[index].take(self._on_loss[index])
        seed_parts(self._envs[index], seed)
        with CallersGenerators():
            self._generators[index].seed(seed, self._envs[index])
            return self._call(index, self._first_sight, seed)

    def _steps(self, indices: Sequence[int], actions: Any) -> list[Outcome]:
        pairs = zip(indices, actions, strict=True)
        with CallersGenerators():
            return [self._call(index, self._step, action) for index, action in pairs]

    def _first_sight(self, env: Env, seed: int) -> tuple[Any, Info]:
        observation, info = outcome_of_reset(env, seed)
        return observation, with_mask(info, env) if self._reader.needs_masks else info

    def _step(self, env: Env, action: Any) -> Outcome:
        observation, reward, done, truncated, info = outcome_of_step(env, action)
        if self._reader.needs_masks:
            info = with_mask(info, env)
        if len(self._envs) > 1:  # The next may write to the same objects.
            observation, info = copied(observation), dict(info)
        return observation, reward, done, truncated, info

    def _call(self, index: int, function: Callable[[Env, Any], Any], argument: Any) -> Any:
        lease = self._leases[index]
        lease.is_in_a_call = True
        try:
            return self._generators[index].call(function, self._envs[index], argument)
        finally:
            lease.is_in_a_call = False
