"""Checks that memory and the time of a step stay flat in long runs, and as agents come and go."""

import argparse
import gc
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil

import baconian
from baconian.config.spec import resolve_spec

PARTS, AGENTS = 10, 50
SMALL_MEMORY = {"replay_size": 10_000}
# Each store of steps is full by the second part, so that any later growth is a leak.
LONG_RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    "ppo": ("CartPole-v1", {}),
    "dqn": ("CartPole-v1", SMALL_MEMORY),
    "sac": ("Pendulum-v1", SMALL_MEMORY),
    "rdpg": ("baconian.testing:RecallCue-v0", SMALL_MEMORY),
    "mpc": ("Pendulum-v1", {"memory_size": 4000, "paths": 100}),
}


def megabytes() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / 1e6


def long_run_row(algorithm: str, steps: int | None) -> str:
    """Ten times the usual `steps`, in ten parts. The first, which compiles, is left out."""
    env, config = LONG_RUNS[algorithm]
    usual, sizes, times = steps // PARTS if steps else resolve_spec(algorithm, env).steps, [], []
    config = {**config, "eval_episodes": 1}
    with (
        tempfile.TemporaryDirectory() as run,
        baconian.train(algorithm, env, usual, 0, run, config, quiet=True) as agent,
    ):
        for _ in range(PARTS - 1):
            started = time.process_time()
            agent.learn(usual)
            times.append(1e6 * (time.process_time() - started) / usual)
            sizes.append(megabytes())
    early, late = statistics.median(times[:3]), statistics.median(times[-3:])
    figures = f"{sizes[0]:,.0f} to {sizes[-1]:,.0f} | {early:,.0f} to {late:,.0f}"
    return f"| `{algorithm}` | {env.rpartition(':')[2]} | {PARTS * usual:,} | {figures} |"


def agents_rows() -> list[str]:
    rows, process = [], psutil.Process()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, AGENTS + 1):
            algorithm, own = (("dqn", "warm_up_steps"), ("ppo", "rollout_steps"))[number % 2]
            run, config = Path(folder, str(number)), {own: 128, "eval_episodes": 1}
            baconian.train(algorithm, "CartPole-v1", 256, number, run, config, quiet=True).close()
            if number in (2, 10, 30, AGENTS):
                size = megabytes()
                rows.append(
                    f"| {number} | {process.num_threads()} | {process.num_fds()} | {size:,.0f} |"
                )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=["agents", *LONG_RUNS])
    parser.add_argument("--steps", type=int, help="in place of ten times the usual")
    arguments = parser.parse_args()
    checks = arguments.checks
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        if algorithms := [name for name in checks if name in LONG_RUNS]:
            print("| Algorithm | Task | Steps | Memory, MB | CPU time of a step, µs |")
            print("|---|---|---|---|---|")
            for row in pool.map(long_run_row, algorithms, [arguments.steps] * len(algorithms)):
                print(row, flush=True)
            print()
        if "agents" in checks:
            print("| Agents closed | Threads | Open files | Memory, MB |")
            print("|---|---|---|---|", *pool.submit(agents_rows).result(), sep="\n")


if __name__ == "__main__":
    main()
