"""Saves, evaluates and resumes `dqn` with a large replay table, each in a process of its own."""

import argparse
import functools
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import baconian
from baconian.common import TransitionData
from benchmark.shared.memory import peak_megabytes

SPACES: dict[str, Any] = {
    "vectors": gymnasium.spaces.Box(0, 1, (624,)),  # A row is then 5,000 bytes.
    "frames": gymnasium.spaces.Box(0, 255, (1, 84, 84), np.uint8),
}
SETTINGS = {"eval_episodes": 0, "checkpoint_every": 0, "warm_up_steps": 32, "batch_size": 32}
_AT_ONCE = 1000

Figures = dict[str, float]


class Noise(gymnasium.Env[Any, Any]):
    def __init__(self, kind: str) -> None:
        self.observation_space, self.action_space = SPACES[kind], gymnasium.spaces.Discrete(2)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.shown(1)[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        return self.shown(1)[0], 1.0, self.np_random.random() < 0.1, False, {}

    def shown(self, count: int) -> np.ndarray:
        space: Any = self.observation_space
        return self.np_random.integers(0, 256, (count, *space.shape), np.uint8).astype(space.dtype)


def add_steps(algo: Any, env: Noise, count: int) -> None:
    for _ in range(count // _AT_ONCE):
        seen, steps = env.shown(_AT_ONCE + 1), TransitionData(algo.env_spec)
        blank = {name: np.zeros(_AT_ONCE, rows.dtype) for name, rows in steps.as_dict().items()}
        steps.extend(blank | {"state_set": seen[:-1], "new_state_set": seen[1:]})
        algo.append_to_memory(steps)


def timed(job: Callable[[], Any]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def save(kind: str, run: Path, size: int, filled: int) -> Figures:
    config, filler = {**SETTINGS, "replay_size": size}, Noise(kind)
    with baconian.train("dqn", Noise(kind), 64, 0, run, config, quiet=True) as agent:
        add_steps(agent.algo, filler, filled)
        figures = {"Training, MB": peak_megabytes()}
        for name, new in (("The first checkpoint", 0), ("One after 1% is new", filled // 100)):
            add_steps(agent.algo, filler, new)
            figures[f"{name}, s"] = timed(lambda: agent.learn(8))
            files = [file.stat() for file in max(run.glob("checkpoints/step-*")).iterdir()]
            figures[f"{name}, MB written"] = sum(x.st_size for x in files if x.st_nlink == 1) / 1e6
    return figures | {"Saving, MB": peak_megabytes()}


def evaluate(kind: str, run: Path) -> Figures:
    load = baconian.load  # It imports TensorFlow.
    seconds = timed(lambda: load(run, env=Noise(kind)).evaluate(1))
    return {"Loading and evaluating, s": seconds, "Loading and evaluating, MB": peak_megabytes()}


def resume(kind: str, run: Path) -> Figures:
    baconian.resume(run, 128, env=Noise(kind), quiet=True).close()
    return {"Resuming, MB": peak_megabytes()}


def apart(cap: int, job: Callable[..., Figures], *arguments: Any) -> Figures:
    """In a process that may allocate `cap` bytes, as under `ulimit -d`."""
    context, limit = multiprocessing.get_context("spawn"), (resource.RLIMIT_DATA, (cap, cap))
    with ProcessPoolExecutor(1, context, resource.setrlimit, limit) as pool:
        return pool.submit(job, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=SPACES)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cap", type=float, required=True, help="on memory, in GB")
    arguments = parser.parse_args()
    capped = functools.partial(apart, int(arguments.cap * 1e9))
    kind, columns = arguments.kind, []
    for filled in (0, arguments.rows):
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder, "run")
            figures = capped(save, kind, run, arguments.rows, filled)
            columns.append(figures | capped(evaluate, kind, run) | capped(resume, kind, run))
    print("| | Empty | Full |\n|---|--:|--:|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{each[name]:,.1f}' for each in columns)} |")


if __name__ == "__main__":
    main()
