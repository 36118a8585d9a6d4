"""Reading the counters of many objects by name."""

from collections.abc import Callable
from typing import Any

from baconian.common.error import DuplicatedRegisteredError, StatusInfoNotRegisteredError


class StatusCollector:
    """Counters of many objects, each read by a name of its own."""

    def __init__(self) -> None:
        self._readers: dict[str, Callable[[], int]] = {}

    def __call__(self, key: str | None = None) -> Any:
        """The count of that name, None if it is unknown; without a name, a dict of all."""
        if key is None:
            return {name: self.read(name) for name in self._readers}
        return self._readers[key]() if key in self._readers else None

    def register_info_key_status(
        self, obj: Any, info_key: str, return_name: str, under_status: str | None = None
    ) -> None:
        if return_name in self._readers:
            raise DuplicatedRegisteredError(f"The counter {return_name!r} is already registered.")

        def read() -> int:
            if not obj.status_keeper.has_info(info_key):
                raise StatusInfoNotRegisteredError(f"{obj.name} has not yet counted {info_key!r}.")
            return obj.status_keeper.get_specific_info_key_status(info_key, under_status)

        self.bind(return_name, read)

    def bind(self, name: str, reader: Callable[[], int]) -> None:
        """Makes `name` stand for what `reader` returns, whatever it stood for before."""
        self._readers[name] = reader

    def reset(self) -> None:
        self._readers.clear()

    def read(self, name: str) -> int | None:
        """The count of that name, or None if it is unknown or has not yet counted."""
        try:
            return self(name)
        except StatusInfoNotRegisteredError:
            return None
