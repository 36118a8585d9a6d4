"""Times AWR on one worker and on two, as a step of the environment grows more costly.

The task is CartPole with a busy wait in each step, and the settings are AWR's defaults. A time is
the median over the rounds of sampling and updating after the first, which includes the start.
"""

import argparse
import csv
import functools
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import baconian

ROLLOUT = 2048


class Costly(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, milliseconds: float) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))
        self._seconds = milliseconds / 1000

    def step(self, action: Any) -> Any:
        until = time.thread_time() + self._seconds
        while time.thread_time() < until:
            pass
        return super().step(action)


def seconds_a_round(workers: int, cost: float, rounds: int) -> float:
    config = {"workers": workers, "eval_every": 0, "eval_episodes": 1, "checkpoint_every": 0}
    steps = ROLLOUT * (rounds + 1) + workers  # so that the closing evaluation has a row of its own
    with tempfile.TemporaryDirectory() as out:
        env = functools.partial(Costly, cost)
        baconian.train("awr", env, steps, out=out, config=config, quiet=True).close()
        with Path(out, "progress.csv").open() as file:
            times = [float(row["seconds"]) for row in csv.DictReader(file)]
    return float(np.median(np.diff(times[:-1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--costs", type=float, nargs="+", default=[0, 1, 2], help="in ms")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    print("| Added to a step, ms | One worker, s | Two workers, s | Times as fast |")
    print("|---|---|---|---|")
    savings = []
    for cost in arguments.costs:
        one, two = (seconds_a_round(workers, cost, arguments.rounds) for workers in (1, 2))
        savings.append(one - two)
        print(f"| {cost:g} | {one:.1f} | {two:.1f} | {one / two:.2f} |", flush=True)
    slope, intercept = np.polyfit(arguments.costs, savings, 1)
    print(f"\nBy a straight line, two workers pay from {-intercept / slope:.1f} ms a step.")


if __name__ == "__main__":
    main()
