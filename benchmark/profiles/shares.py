"""Splits the time of a speed workload between the environment, the session calls and Python.

It uses clocks around those few calls, as a profiler would slow Python and so inflate its share.
"""

import argparse
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from gymnasium.wrappers import TimeLimit

import baconian
from baconian.experiment.spec_agent import SpecAgent
from baconian.tf.calls import GraphCall

SPECS = Path(__file__).resolve().parent.parent / "speed"
WORKLOADS = ("ppo", "dqn", "ddpg", "sac")


class Clock:
    """The seconds spent in the functions that it has wrapped."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds += time.perf_counter() - started
            return result

        return timed


@functools.cache
def is_compiled(call: GraphCall) -> bool:
    return any("PartitionedCall" in output.op.type for output in call.outputs)


def table_row(workload: str) -> str:
    stepping, acting, updating = Clock(), Clock(), Clock()
    plain_advance, plain_call = SpecAgent.advance, GraphCall.__call__
    act, update = acting.around(plain_call), updating.around(plain_call)
    readings: list[tuple[float, ...]] = []

    def call(graph_call: GraphCall, *values: Any, **options: Any) -> Any:
        return (update if is_compiled(graph_call) else act)(graph_call, *values, **options)

    def advance(agent: SpecAgent, until: float = 0) -> None:
        plain_advance(agent, until)
        readings.append((time.perf_counter(), stepping.seconds, acting.seconds, updating.seconds))

    with (
        patch.object(GraphCall, "__call__", call),
        patch.object(TimeLimit, "step", stepping.around(TimeLimit.step)),
        patch.object(TimeLimit, "reset", stepping.around(TimeLimit.reset)),
        patch.object(SpecAgent, "advance", advance),
    ):
        baconian.train(SPECS / f"{workload}.json", device="cpu", quiet=True).close()

    # The first updates compile, and an evaluation follows the last.
    first, last = readings[len(readings) // 4], readings[-1]
    total, *parts = (end - start for start, end in zip(first, last, strict=True))
    shares = [f"{part / total:.0%}" for part in (*parts, total - sum(parts))]
    return f"| `{workload}` | {' | '.join(shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    row = table_row(parser.parse_args().workload)
    print("| Workload | Environment | The call that acts | The call that updates | Python |")
    print("|---|---|---|---|---|")
    print(row)


if __name__ == "__main__":
    main()
