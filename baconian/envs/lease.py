"""Who is using an environment that training and evaluations may share."""

import weakref
from collections.abc import Callable
from typing import Any

from baconian.common.error import UsageError
from baconian.envs.layers import AnyEnv, innermost


class Lease:
    """Whoever resets the environment takes it, and the last holder is told of the loss."""

    def __init__(self, core: AnyEnv) -> None:
        self.is_in_a_call = False
        self._core = core  # While the lease lasts, no other object can get its id.
        self._on_loss: Callable[[], None] | None = None

    def take(self, on_loss: Callable[[], None]) -> None:
        if self.is_in_a_call:
            raise UsageError(
                "An environment cannot be played in from inside its own step or reset. Evaluate "
                "in another: evaluate(env=...)."
            )
        if self._on_loss is not None and self._on_loss is not on_loss:
            self._on_loss()
        self._on_loss = on_loss


_leases = weakref.WeakValueDictionary[int, Lease]()


def lease_on(env: Any) -> Lease:
    """The same for every stack of wrappers around one environment, for as long as it is held."""
    core = innermost(env)
    return _leases.setdefault(id(core), Lease(core))


def is_leased(env: Any) -> bool:
    return id(innermost(env)) in _leases
