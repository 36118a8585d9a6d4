"""Trains on each task as `baconian train` does, and prints the returns as a table.

A return is the mean of 50 greedy episodes on environment seeds that the run has not seen, from the
checkpoint that the run chose as best and from its last one. Finished runs in --out are reused.
"""

import argparse
import json
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple


class Task(NamedTuple):
    algorithm: str
    env: str
    steps: int
    target: int | None = None


TASKS = (
    Task("ppo", "CartPole-v1", 100_000, 475),
    Task("ppo", "Pendulum-v1", 200_000, -200),
    Task("ppo-kl", "Pendulum-v1", 500_000, -250),
    Task("ppo", "LunarLander-v3", 1_000_000, 230),
    Task("ppo", "HalfCheetah-v5", 1_000_000, 4000),
    Task("ppo", "Hopper-v5", 1_000_000, 2400),
    Task("ppo", "Walker2d-v5", 1_000_000, 3000),
    # These have no tuned settings, and show what the defaults do.
    Task("ppo", "Acrobot-v1", 100_000),
    Task("ppo", "InvertedPendulum-v5", 100_000),
    Task("ppo", "MountainCarContinuous-v0", 100_000),
)


def baconian(*arguments: object) -> str:
    command = [sys.executable, "-m", "baconian", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(task: Task, seed: int, out: Path) -> dict[str, float]:
    run = out / f"{task.algorithm}-{task.env}-seed{seed}"
    if run.exists():
        baconian("resume", run, "--quiet")
    else:
        options = ("--env", task.env, "--steps", task.steps, "--seed", seed, "--out", run)
        baconian("train", task.algorithm, *options, "--quiet")
    returns = {}
    for checkpoint in ("best", "latest"):
        choice = ("--checkpoint", checkpoint, "--episodes", 50, "--seed", seed, "--json")
        returns[checkpoint] = json.loads(baconian("evaluate", run, *choice))["mean_return"]
    print(run.name, returns, file=sys.stderr)
    return returns


def cell(returns: list[float]) -> str:
    return f"{statistics.fmean(returns):z,.0f} ({' / '.join(f'{r:z,.0f}' for r in returns)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=sorted({task.env for task in TASKS}))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side")
    parser.add_argument("--out", type=Path, default=Path("runs", "returns"))
    arguments = parser.parse_args()
    tasks = [task for task in TASKS if task.env in (arguments.envs or [task.env])]

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = {
            task: [pool.submit(measure, task, seed, arguments.out) for seed in arguments.seeds]
            for task in tasks
        }
    print("| Algorithm | Task | Steps | Target | Best checkpoint (by seed) | Last (by seed) |")
    print("|---|---|---|---|---|---|")
    for task, futures in results.items():
        best, last = ([f.result()[name] for f in futures] for name in ("best", "latest"))
        target = "untuned" if task.target is None else f"{task.target:,}"
        print(
            f"| `{task.algorithm}` | {task.env} | {task.steps:,} | {target} "
            f"| {cell(best)} | {cell(last)} |"
        )


if __name__ == "__main__":
    main()
