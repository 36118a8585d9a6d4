"""Several environments in this process, behind one `step`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from baconian.core.env import Env
from baconian.envs.generators import CallersGenerators, OwnGenerators, seed_parts
from baconian.envs.gym_env import Outcome, outcome_of_step
from baconian.envs.lease import lease_on
from baconian.envs.results import copied


class Pool(Protocol):
    def reset(self, index: int, seed: int) -> Any:
        """Starts an episode in one environment, and returns its observation."""

    def step_one(self, index: int, action: Any) -> Outcome: ...

    def step(self, actions: Sequence[Any]) -> list[Outcome]: ...


class StockPool:
    """For environments that nobody else holds, and that draw only from `np_random`."""

    def __init__(self, envs: Sequence[Env]) -> None:
        self._envs = envs

    def reset(self, index: int, seed: int) -> Any:
        return _seeded_reset(self._envs[index], seed)

    def step_one(self, index: int, action: Any) -> Outcome:
        return outcome_of_step(self._envs[index], action)

    def step(self, actions: Sequence[Any]) -> list[Outcome]:
        return list(map(outcome_of_step, self._envs, actions))


class GuardedPool:
    """For a user's environments, each of which gets global generators of its own.

    `on_loss` hears the index of one in which somebody else has begun an episode.
    """

    def __init__(self, envs: Sequence[Env], on_loss: Callable[[int], None]) -> None:
        self._envs = list(envs)
        self._leases = list(map(lease_on, envs))
        self._on_loss = [functools.partial(on_loss, index) for index in range(len(envs))]
        self._generators = [OwnGenerators() for _ in envs]

    def reset(self, index: int, seed: int) -> Any:
        self._leases[index].take(self._on_loss[index])
        seed_parts(self._envs[index], seed)
        with CallersGenerators():
            self._generators[index].seed(seed, self._envs[index])
            return self._call(index, _seeded_reset, seed)

    def step_one(self, index: int, action: Any) -> Outcome:
        with CallersGenerators():
            return self._call(index, outcome_of_step, action)

    def step(self, actions: Sequence[Any]) -> list[Outcome]:
        step = _step_and_copy if len(actions) > 1 else outcome_of_step
        with CallersGenerators():
            return [self._call(index, step, action) for index, action in enumerate(actions)]

    def replace(self, index: int, env: Env) -> None:
        self._envs[index], self._leases[index] = env, lease_on(env)

    def _call(self, index: int, function: Callable[[Env, Any], Any], argument: Any) -> Any:
        lease = self._leases[index]
        lease.is_in_a_call = True
        try:
            return self._generators[index].call(function, self._envs[index], argument)
        finally:
            lease.is_in_a_call = False


def _step_and_copy(env: Env, action: Any) -> Outcome:
    """The next environment may write to the same array, if their class holds it."""
    observation, reward, done, truncated = outcome_of_step(env, action)
    return copied(observation), reward, done, truncated


def _seeded_reset(env: Env, seed: int) -> Any:
    env.seed(seed)
    return env.reset()
