"""How much memory the process can still take, and refusing what would need more."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import psutil

from baconian.common.error import InappropriateParameterSetting

# A container's limit, under the two versions of Linux's control groups.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**24  # bytes that are not worth asking the system about
_TELLING_GROWTH = 2**25  # Less than this may be the allocator's own reserve.


class _Budget(NamedTuple):
    """The bytes that the process has `taken`, as some limit counts them, and those left `free`."""

    taken: int
    free: int


def _budgets() -> list[_Budget]:
    process = psutil.Process()
    free, used = psutil.virtual_memory().available, process.memory_info()
    for file in _LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(file).read_text()) - used.rss)
    budgets = [_Budget(used.rss, max(free, 0))]
    if hasattr(process, "rlimit"):  # what ulimit -v and -d set
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                budgets.append(_Budget(taken, max(limit - taken, 0)))
    return budgets


def free_bytes(filled: int = 0, allocated: int = 0) -> int:
    """Counts as free what the caller has `allocated` already, of which it has `filled` a part."""
    resident, *of_addresses = _budgets()
    return min([resident.free + filled, *(each.free + allocated for each in of_addresses)])


class Growth:
    """Tells from the first of many like things whether the rest will fit."""

    def __init__(self) -> None:
        self._before = _budgets()

    def check(self, made: int, to_come: int, things: str, setting: str) -> None:
        if made & (made - 1):  # Asking takes time, so it waits until their number has doubled.
            return
        for before, now in zip(self._before, _budgets(), strict=True):
            grown = now.taken - before.taken
            if grown > _TELLING_GROWTH and (needed := grown / made * to_come) > now.free:
                raise InappropriateParameterSetting(
                    f"{to_come:,} more {things} need {in_gigabytes(needed)}, and "
                    f"{in_gigabytes(now.free)} are free. Lower {setting}."
                )


def check_room(size: float, what: str, settings: str) -> None:
    """Raises unless `size` bytes are free for `what`, which lowering `settings` would shrink."""
    if size > _ALWAYS_FITS and size > (free := free_bytes()):
        raise InappropriateParameterSetting(
            f"{what} needs {in_gigabytes(size)}, and {in_gigabytes(free)} are free. "
            f"Lower {settings}."
        )


def in_gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"
