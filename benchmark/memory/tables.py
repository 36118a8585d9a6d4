"""Measures the time and memory that it takes to read a large table of steps."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from baconian.common import Recording
from baconian.core import EnvSpec
from benchmark.shared.memory import peak_megabytes

ROWS, OBSERVATIONS, ACTIONS, EPISODE_STEPS = 1_000_000, 17, 6, 1000
FILES = {"CSV": "steps.csv", "Parquet, of float32": "steps.parquet"}


def write_tables(folder: Path) -> None:
    names = [f"obs_{n}" for n in range(OBSERVATIONS)] + [f"action_{n}" for n in range(ACTIONS)]
    numbers = np.random.default_rng(0).standard_normal((ROWS, len(names) + 1), np.float32)
    table = pd.DataFrame(numbers, columns=[*names, "reward"])
    table["episode"] = np.arange(ROWS) // EPISODE_STEPS
    table.to_csv(folder / "steps.csv", index=False)
    table.to_parquet(folder / "steps.parquet")


def costs_of_reading(path: Path) -> str:
    before, started = psutil.Process().memory_info().rss, time.process_time()
    recording = Recording(path)
    recording.steps(EnvSpec(*recording.spaces()))
    seconds = time.process_time() - started
    added = peak_megabytes() - before / 1e6
    return f"{path.stat().st_size / 1e6:,.0f} MB | {seconds:.1f} s | {added:,.0f} MB"


def main() -> None:
    print("| File | Size | CPU time | Added memory, at the peak |\n|---|--:|--:|--:|")
    # A new process for each job, as a process keeps its peak and passes it on to its children.
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        pool.submit(write_tables, Path(folder)).result()
        for kind, name in FILES.items():
            print(f"| {kind} | {pool.submit(costs_of_reading, Path(folder, name)).result()} |")


if __name__ == "__main__":
    main()
