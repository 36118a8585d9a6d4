"""The environments behind a vector, made only when they are needed and closed together."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from baconian._quarantine import quarantine_runs
from baconian.common.memory import Growth
from baconian.common.seeding import derive_seed
from baconian.core.env import Env
from baconian.envs.copies import pickled_for_workers, same_object_error
from baconian.envs.gym_env import GymEnv
from baconian.envs.layers import AnyEnv, innermost
from baconian.envs.lease import Lease, lease_on
from baconian.envs.maker import EnvMaker
from baconian.envs.outcomes import Reader
from baconian.envs.pool import GuardedPool, LocalPool, StockPool
from baconian.envs.shared_values import SharedValues


class Instances:
    """Those of `maker` with these `indices`. An object is the first, and the rest are copies."""

    def __init__(self, maker: EnvMaker, seed: int, indices: Sequence[int]) -> None:
        self.opened = contextlib.ExitStack()
        self.maker, self.seed, self._indices = maker, seed, indices
        self._bare: list[AnyEnv] = []
        self._envs: list[Env] = []
        self._leases: list[Lease] = []
        self._wrappers: list[contextlib.ExitStack] = []

    @property
    def first_bare(self) -> Any:
        """The first environment without the run's wrappers, or else the whole native batch."""
        if not self._bare:
            quarantine_runs()  # The working directory may have changed since the run was opened.
            self._add_bare()
        return self._bare[0]

    @property
    def first(self) -> Env:
        if not self._envs:
            self._envs.append(self._wrapped(self.first_bare))
        return self._envs[0]

    def pool(self, reader: Reader, on_loss: Callable[[int], None]) -> LocalPool:
        """All of them."""
        spec, growth = self.first.env_spec, Growth()
        count, made = len(self._indices), len(self._envs)
        while len(self._envs) < len(self._indices):
            env = self._wrapped(self._add_bare())
            spec.check_fits(env.env_spec, "The first environment", "a later one")
            self._envs.append(env)
            to_come = count - len(self._envs)
            growth.check(len(self._envs) - made, to_come, "environments", "num_envs")
        if self.maker.is_stock:
            return StockPool(cast("list[GymEnv]", self._envs), reader)
        self._guarded = GuardedPool(self._envs, reader, on_loss)
        return self._guarded

    def recipe(self) -> bytes:
        """The pickled `maker`, for other processes."""
        maker = self.maker
        if maker.is_stock:
            return pickled_for_workers(maker)
        is_function = maker.env_id is None and maker.given_object is None
        made = innermost(self.first_bare) if is_function else None
        return pickled_for_workers(replace(maker, shared=SharedValues(self.first_bare)), made)

    def renew(self, place: int, maker: EnvMaker, seed: int) -> None:
        """Replaces one in the pool by a copy of the object that `maker` holds."""
        self._wrappers[place].close()
        self._bare[place] = bare = maker.bare(seed, self.opened, as_copy=True)
        self._leases[place] = lease_on(bare)
        self._envs[place] = maker.wrapped(bare, self._wrappers[place])
        self._guarded.replace(place, self._envs[place])

    def close(self) -> None:
        self._bare, self._envs, self._leases, self._wrappers = [], [], [], []
        self.opened.close()

    def _wrapped(self, bare: AnyEnv) -> Env:
        self._wrappers.append(self.opened.enter_context(contextlib.ExitStack()))
        return self.maker.wrapped(bare, self._wrappers[-1])

    def _add_bare(self) -> AnyEnv:
        index = self._indices[len(self._bare)]
        bare = self.maker.bare(derive_seed(self.seed, "making", index), self.opened, index > 0)
        if (lease := lease_on(bare)) in self._leases:
            raise same_object_error()
        self._bare.append(bare)
        self._leases.append(lease)
        return bare
