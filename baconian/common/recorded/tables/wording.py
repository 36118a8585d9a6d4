"""How errors and notes show a table's own text."""

from collections.abc import Iterable

from baconian.common.shell import printable

_MOST_LETTERS, _MOST_NAMES = 60, 40


def quoted(text: str) -> str:
    return f"'{_short(text)}'"


def listed(names: Iterable[str]) -> str:
    shown = list(map(_short, names))
    if len(shown) > _MOST_NAMES:
        shown[_MOST_NAMES // 2 : -1] = [f"{len(shown) - _MOST_NAMES // 2 - 1} more"]
    return ", ".join(shown)


def _short(text: str) -> str:
    return printable(text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}...")
