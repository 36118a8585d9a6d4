"""Timing rivals in turns, so that a noisy machine slows them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

SECONDS_IN_A_TURN = 0.2


def in_turns(jobs: Mapping[Any, Callable[[], Any]], rounds: int) -> dict[Any, list[float]]:
    """For each job, the seconds that one call took in each round."""

    def turn(job: Callable[[], Any]) -> float:
        started, calls = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < SECONDS_IN_A_TURN:
            job()
            calls += 1
        return seconds / calls

    for job in jobs.values():
        job()  # It compiles.
    times = [[turn(job) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(list, zip(*times, strict=True)), strict=True))


def ratios(above: list[float], below: list[float], factor: float = 1.0) -> str:
    each = [factor * a / b for a, b in zip(above, below, strict=True)]
    return f"{statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})"


def milliseconds(times: list[float]) -> str:
    return f"{1000 * statistics.median(times):,.1f}"
