"""Splits the time of speed workloads between the environment, the session calls and Python.

It uses clocks around those few calls, as a profiler would slow Python and so inflate its share.
"""

import argparse
import contextlib
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import tensorflow as tf
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.wrappers import FrameStackObservation, TimeLimit

import baconian
from baconian.experiment.spec_agent import SpecAgent
from baconian.tf import GraphCall, Workspace

SPECS = Path(__file__).resolve().parent.parent / "speed"
WORKLOADS = sorted(path.stem for path in SPECS.glob("*.json"))
OUTERMOST_ENVS = (TimeLimit, FrameStackObservation, CartPoleVectorEnv)
COLUMNS = ("Workload", "Environment", "Python", "Entering calls", "Inside calls")


class Clock:
    """The calls of the functions that it has wrapped, and the seconds spent in them."""

    def __init__(self) -> None:
        self.calls, self.seconds = 0, 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds += time.perf_counter() - started
            self.calls += 1
            return result

        return timed


def seconds_of_an_empty_call() -> float:
    with Workspace(device="cpu") as workspace, workspace.active():
        number = tf.compat.v1.placeholder(tf.float32, [])
        call = GraphCall([number], [-number])
        return statistics.median(timeit.repeat(lambda: call(0.0), number=1, repeat=10_000))


def table_row(workload: str) -> str:
    stepping, calling, plain_advance = Clock(), Clock(), SpecAgent.advance
    readings: list[tuple[float, ...]] = []

    def advance(agent: SpecAgent, until: float = 0) -> None:
        plain_advance(agent, until)
        readings.append((time.perf_counter(), stepping.seconds, calling.seconds, calling.calls))

    clocked = [(env, method, stepping) for env in OUTERMOST_ENVS for method in ("step", "reset")]
    with contextlib.ExitStack() as patches:
        for owner, method, clock in [*clocked, (GraphCall, "__call__", calling)]:
            patches.enter_context(patch.object(owner, method, clock.around(getattr(owner, method))))
        patches.enter_context(patch.object(SpecAgent, "advance", advance))
        baconian.train(SPECS / f"{workload}.json", device="cpu", quiet=True).close()

    # The first updates compile, and an evaluation follows the last.
    first, last = readings[len(readings) // 4], readings[-1]
    total, in_envs, in_calls, calls = (end - start for start, end in zip(first, last, strict=True))
    entering = calls * seconds_of_an_empty_call()
    parts = (in_envs, total - in_envs - in_calls, entering, in_calls - entering)
    return f"| `{workload}` | {' | '.join(f'{part / total:.0%}' for part in parts)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    row = table_row(parser.parse_args().workload)
    print(f"| {' | '.join(COLUMNS)} |\n|---|{'--:|' * (len(COLUMNS) - 1)}\n{row}")


if __name__ == "__main__":
    main()
