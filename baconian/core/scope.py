"""What the objects of one graph share: their names, their seed and their collected counters."""

import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from baconian.common.error import GlobalNameExistedError
from baconian.common.seeding import derive_seed, resolve_seed
from baconian.core.collector import StatusCollector


class Scope:
    def __init__(self, seed: int | None = None) -> None:
        self.seed = resolve_seed(seed)
        self.collector = StatusCollector()
        self.objects = weakref.WeakValueDictionary[str, Any]()
        """Those that have claimed a name, and are still alive."""
        self._names: set[str] = set()
        self._seeds_given: Counter[str] = Counter()

    def seed_for(self, *stream: str | int) -> int:
        return derive_seed(self.seed, *stream)

    def next_seed(self, stream: str) -> int:
        """A new seed on each call, for objects that have no unique name to derive one from."""
        self._seeds_given[stream] += 1
        return self.seed_for(stream, self._seeds_given[stream])

    def claim(self, name: str, owner: Any) -> None:
        if name in self._names:
            raise GlobalNameExistedError(
                f"This graph already has an object named {name!r}. Give another name, or build "
                "inside a new `baconian.tf.Workspace()`."
            )
        self._names.add(name)
        self.objects[name] = owner

    def release_names(self) -> None:
        self._names.clear()
        self.objects.clear()


_before_any_graph = Scope()
_find_scope: Callable[[], Scope] | None = None


def current_scope() -> Scope:
    return _find_scope() if _find_scope else _before_any_graph


def follow_graphs(find_scope: Callable[[], Scope]) -> None:
    """Lets the layer that knows about graphs say which scope is current."""
    global _find_scope
    _find_scope = find_scope
