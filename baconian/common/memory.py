"""How much memory the process can still take."""

import contextlib
from pathlib import Path

import psutil

# A container's limit, under the two versions of Linux's control groups.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    free = psutil.virtual_memory().available
    for file in _LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(file).read_text()) - psutil.Process().memory_info().rss)
    return free


def in_gigabytes(size: int) -> str:
    return f"{size / 1e9:,.2f} GB"
