"""Splits the time of a speed workload between the environment, the session calls and Python.

It uses clocks around those few calls, as a profiler would slow Python and so inflate its share.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from gymnasium.wrappers import TimeLimit

import baconian
from baconian.experiment import Agent
from baconian.tf.calls import GraphCall

SPECS = Path(__file__).resolve().parent / "speed"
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


def table_row(workload: str) -> str:
    spec = SPECS / f"{workload}.json"
    stepping, calling, plain_train = Clock(), Clock(), Agent.train
    updating = 0.0
    readings: list[tuple[float, ...]] = []

    def train(agent: Agent) -> None:
        nonlocal updating
        before = calling.seconds
        plain_train(agent)
        updating += calling.seconds - before
        acting = calling.seconds - updating
        readings.append((time.perf_counter(), stepping.seconds, acting, updating))

    with (
        patch.object(GraphCall, "__call__", calling.around(GraphCall.__call__)),
        patch.object(TimeLimit, "step", stepping.around(TimeLimit.step)),
        patch.object(TimeLimit, "reset", stepping.around(TimeLimit.reset)),
        patch.object(Agent, "train", train),
    ):
        baconian.train(spec, device="cpu", quiet=True).close()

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
