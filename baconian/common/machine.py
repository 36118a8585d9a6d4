"""What this machine has."""

import contextlib
import functools
import math
import os
import platform
import re
from pathlib import Path

import psutil

_IDENTIFYING_LINES = re.compile(  # for x86, and for Arm
    r"^(?:vendor_id|cpu family|model|model name|flags|CPU implementer|CPU part|Features)\s*:.*",
    re.MULTILINE,
)


def usable_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def core_allowance() -> int:
    """How many cores can be busy at once. A container may allow fewer than it shows."""
    count = len(usable_cores())
    with contextlib.suppress(OSError, ValueError):  # absent, or "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        processor = found[1] if found else processor
    memory = psutil.virtual_memory().total / 2**30
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"


@functools.cache
def processor_identity() -> tuple[str, ...]:
    """It differs between any two machines whose compiled code may differ."""
    with contextlib.suppress(OSError):
        lines = _IDENTIFYING_LINES.findall(Path("/proc/cpuinfo").read_text())
        if lines:
            return tuple(sorted(set(lines)))
    # Where the instructions are not listed, no two machines count as alike.
    return platform.machine(), platform.processor(), platform.node()
