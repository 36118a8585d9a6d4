"""How much memory the process can still take, and refusing what would need more."""

import contextlib
from pathlib import Path

import psutil

from baconian.common.error import InappropriateParameterSetting

# A container's limit, under the two versions of Linux's control groups.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**24  # bytes that are not worth asking the system about


def free_bytes() -> int:
    process = psutil.Process()
    free, used = psutil.virtual_memory().available, process.memory_info()
    for file in _LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(file).read_text()) - used.rss)
    if hasattr(process, "rlimit"):  # what ulimit -v and -d set
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free = min(free, limit - taken)
    return max(free, 0)


def check_room(size: float, what: str, settings: str) -> None:
    """Raises unless `size` bytes are free for `what`, which lowering `settings` would shrink."""
    if size > _ALWAYS_FITS and size > (free := free_bytes()):
        raise InappropriateParameterSetting(
            f"{what} needs {in_gigabytes(size)}, and {in_gigabytes(free)} are free. "
            f"Lower {settings}."
        )


def in_gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"
