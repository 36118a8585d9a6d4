"""An object's status, and the counters kept under it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.core.collector import StatusCollector
from baconian.core.onlookers import Onlookers
from baconian.core.scope import current_scope

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Status(Stateful):
    """One of the statuses in the `STATUS_LIST` of `obj`."""

    def __init__(self, obj: Any) -> None:
        self._allowed = tuple(obj.STATUS_LIST)
        self.value: str | None = obj.INIT_STATUS
        self.onlookers = Onlookers()

    def __call__(self) -> dict[str, Any]:
        return self.get_status()

    def set_status(self, new_status: str) -> None:
        if new_status not in self._allowed:
            raise ValueError(f"The status must be one of {self._allowed}, not {new_status!r}.")
        self.value = new_status

    def get_status(self) -> dict[str, Any]:
        return {"status": self.value}

    def under_each_status(self) -> dict[str, dict[str, Any]]:
        """What `get_status` gives under each status that has counters of its own."""
        return {str(self.value): self.get_status()}


class StatusWithSubInfo(Status):
    """A status, with a set of counters for each of its values."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj)
        self._counters: dict[str, dict[str, int]] = {}
        self._group = str(self.value)
        self._running: list[str] = []  # The counters of methods that have yet to return.

    def set_status(self, new_status: str) -> None:
        if new_status != self.value:
            super().set_status(new_status)
            self._group = new_status

    def get_status(self) -> dict[str, Any]:
        counts = self._counters.get(self._group, {})
        return {"status": self.value, **dict.fromkeys(self._running, 0), **counts}

    def under_each_status(self) -> dict[str, dict[str, Any]]:
        return {each: {"status": each, **self._counters.get(each, {})} for each in self._allowed}

    def update_info(self, info_key: str, increment: int, under_status: str | None = None) -> None:
        if self.onlookers.asker():
            under_status = "TEST"
        group = self._group if under_status is None else under_status
        try:
            self._counters[group][info_key] += increment
        except KeyError:
            self._counters.setdefault(group, {})[info_key] = increment

    def get_specific_info_key_status(self, info_key: str, under_status: str | None = None) -> int:
        return self._counters.get(str(under_status or self.value), {}).get(info_key, 0)

    def declare_state(self) -> Parts:
        return {"counters": Attributes(self, Role.PROGRESS, "_counters")}


def register_counter_info_to_status_decorator(
    increment: int,
    info_key: str,
    under_status: str | Sequence[str] | None = None,
    ignore_wrong_status: bool = False,
) -> Callable[[_Method], _Method]:
    """Counts a method's finished calls under the status in which they leave the object.

    During a call, `get_status` has the earlier count, 0 at first. With `under_status`, any other
    status is a `ValueError`, or goes uncounted if `ignore_wrong_status`.
    """
    expected = (under_status,) if isinstance(under_status, str) else under_status

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def counted(self: Any, *args: Any, **kwargs: Any) -> Any:
            status = self._status
            status._running.append(info_key)
            try:
                result = method(self, *args, **kwargs)
            finally:
                status._running.remove(info_key)
            if not expected or status.value in expected:
                status.update_info(info_key, increment)
            elif not ignore_wrong_status:
                raise ValueError(
                    f"{method.__qualname__} must end in {' or '.join(expected)}, "
                    f"not {status.value}."
                )
            return result

        counted.counters = [*getattr(method, "counters", ()), (info_key, increment)]  # type: ignore[attr-defined]
        return cast(_Method, counted)

    return decorate


def count_calls(method: Any, calls: int) -> None:
    """Ticks the counters of a bound `method`, whose work a loop has done that many times."""
    for info_key, increment in getattr(method, "counters", ()) if calls else ():
        method.__self__.status_keeper.update_info(info_key, calls * increment)


def get_global_status_collect() -> StatusCollector:
    """The collector of the current graph."""
    return current_scope().collector
