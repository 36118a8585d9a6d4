"""Reading the counters of many objects by name."""

from collections.abc import Callable
from typing import Any


class StatusCollector:
    """Counters of many objects, each read by a name of its own."""

    def __init__(self) -> None:
        self._readers: dict[str, Callable[[], int]] = {}

    def __call__(self, key: str | None = None) -> Any:
        """The count of that name, None if it is unknown; without a name, a dict of all."""
        if key is None:
            return {name: read() for name, read in self._readers.items()}
        return self._readers[key]() if key in self._readers else None

    def bind(self, name: str, reader: Callable[[], int]) -> None:
        """Makes `name` stand for what `reader` returns, whatever it stood for before."""
        self._readers[name] = reader
