"""What the objects of one graph share: their names, their seed and their collected counters."""

from collections.abc import Callable

from baconian.common.error import GlobalNameExistedError
from baconian.common.seeding import derive_seed, resolve_seed
from baconian.core.collector import StatusCollector


class Scope:
    def __init__(self, seed: int | None = None) -> None:
        self.seed = resolve_seed(seed)
        self.collector = StatusCollector()
        self._names: set[str] = set()

    def seed_for(self, *stream: str | int) -> int:
        return derive_seed(self.seed, *stream)

    def claim(self, name: str) -> None:
        if name in self._names:
            raise GlobalNameExistedError(
                f"This graph already has an object named {name!r}. Give another name, or build "
                "inside a new `baconian.tf.Workspace()`."
            )
        self._names.add(name)


_before_any_graph = Scope()
_find_scope: Callable[[], Scope] | None = None


def current_scope() -> Scope:
    return _find_scope() if _find_scope else _before_any_graph


def follow_graphs(find_scope: Callable[[], Scope]) -> None:
    """Lets the layer that knows about graphs say which scope is current."""
    global _find_scope
    _find_scope = find_scope
