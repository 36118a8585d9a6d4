"""The environments behind a vector, made only when they are needed and closed together."""

import contextlib
from collections.abc import Callable, Sequence

from baconian._quarantine import quarantine_runs
from baconian.common.seeding import derive_seed
from baconian.core.env import Env
from baconian.envs.copies import same_object_error
from baconian.envs.layers import AnyEnv
from baconian.envs.lease import Lease, lease_on
from baconian.envs.maker import EnvMaker
from baconian.envs.pool import GuardedPool, Pool, StockPool


class Instances:
    """Those of `maker` with these `indices`. An object is the first, and the rest are copies."""

    def __init__(self, maker: EnvMaker, seed: int, indices: Sequence[int]) -> None:
        self.opened = contextlib.ExitStack()
        self._maker, self._seed, self._indices = maker, seed, indices
        self._bare: list[AnyEnv] = []
        self._envs: list[Env] = []
        self._leases: list[Lease] = []

    @property
    def first_bare(self) -> AnyEnv:
        """The first environment without the run's wrappers."""
        if not self._bare:
            quarantine_runs()  # The working directory may have changed since the run was opened.
            self._add_bare()
        return self._bare[0]

    @property
    def first(self) -> Env:
        if not self._envs:
            self._envs.append(self._maker.wrapped(self.first_bare, self.opened))
        return self._envs[0]

    def pool(self, on_loss: Callable[[int], None]) -> Pool:
        """All of them."""
        spec = self.first.env_spec
        while len(self._envs) < len(self._indices):
            env = self._maker.wrapped(self._add_bare(), self.opened)
            spec.check_fits(env.env_spec, "The first environment", "a later one")
            self._envs.append(env)
        return StockPool(self._envs) if self._maker.is_stock else GuardedPool(self._envs, on_loss)

    def close(self) -> None:
        self._bare, self._envs, self._leases = [], [], []
        self.opened.close()

    def _add_bare(self) -> AnyEnv:
        seed = derive_seed(self._seed, "making", self._indices[len(self._bare)])
        bare = self._maker.bare(seed, self.opened, as_copy=bool(self._bare))
        if (lease := lease_on(bare)) in self._leases:
            raise same_object_error()
        self._bare.append(bare)
        self._leases.append(lease)
        return bare
