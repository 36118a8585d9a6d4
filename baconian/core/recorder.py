"""Records of what objects report."""

import functools
import heapq
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from baconian.common.error import LogItemNotExisted
from baconian.core.logger import Logger

_Method = TypeVar("_Method", bound=Callable[..., Any])
_KEPT_PER_KEY = 1000

_Entry = tuple[int, Mapping[str, Any], Any]
"""A serial number, the status dict and the value."""


class Recorder:
    """Keeps the latest thousand records of each key and status, so that memory stays flat.

    Each one also goes to the `Logger` if that is open, and as a key and a value to the `listeners`.
    """

    def __init__(self, flush_by_split_status: bool = True, default_obj: Any = None) -> None:
        self.flush_by_split_status = flush_by_split_status
        self.listeners: list[Callable[[str, Any], None]] = []
        self._default_obj = default_obj
        self.reset()

    def append_to_obj_log(
        self, obj: Any, attr_name: str, status_info: Mapping[str, Any], value: Any
    ) -> None:
        self._append(obj, status_info, {attr_name: value})

    def append_all(self, obj: Any, values: Mapping[str, Any]) -> None:
        """Records each of `values` under the present status of `obj`."""
        self._append(obj, obj.get_status(), values)

    def get_log(
        self, attr_name: str, filter_by_status: Mapping[str, Any] | None = None, obj: Any = None
    ) -> list[dict[str, Any]]:
        """The kept entries whose status matches, oldest first: the status dict plus `value`."""
        owner = self._default_obj if obj is None else obj
        if owner is None or (owner.name, attr_name) not in self._entries:
            raise LogItemNotExisted(f"Nothing was recorded as {attr_name!r} for that object.")
        return [
            {**status, "attr_name": attr_name, "value": value}
            for _, status, value in heapq.merge(*self._entries[owner.name, attr_name].values())
            if (filter_by_status or {}).items() <= status.items()
        ]

    def flush(self) -> None:
        """Forgets the kept entries, and has an open `Logger` write its files."""
        for by_status in self._entries.values():
            by_status.clear()
        Logger().flush_recorder()

    def reset(self) -> None:
        self._entries: dict[tuple[str, str], dict[Any, deque[_Entry]]] = {}
        self._count = 0

    def _append(self, obj: Any, status: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        self._count += 1
        owner, group = obj.name, status.get("status")
        for name, value in values.items():
            try:
                entries = self._entries[owner, name][group]
            except KeyError:
                entries = deque(maxlen=_KEPT_PER_KEY)
                self._entries.setdefault((owner, name), {})[group] = entries
            entries.append((self._count, status, value))
            for listener in self.listeners:
                listener(name, value)
        if (logger := Logger()).inited_flag:
            logger.take(obj, status, values, self.flush_by_split_status)


@functools.cache
def get_global_recorder() -> Recorder:
    """The recorder for objects that have none of their own."""
    return Recorder(flush_by_split_status=False)


def record_return_decorator(which_recorder: str = "global") -> Callable[[_Method], _Method]:
    """Records each item of the dict that a method returns, in the "global" recorder or "self"'s."""
    if which_recorder not in ("global", "self"):
        raise ValueError(f'which_recorder must be "global" or "self", not {which_recorder!r}.')

    def decorate(method: _Method) -> _Method:
        @functools.wraps(method)
        def recorded(self: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(self, *args, **kwargs)
            if not (type(result) is dict or isinstance(result, Mapping | None)):
                raise TypeError(f"{method.__qualname__} must return a dict or None.")
            recorder = self.recorder if which_recorder == "self" else get_global_recorder()
            recorder.append_all(self, result or {})
            return result

        return cast(_Method, recorded)

    return decorate
