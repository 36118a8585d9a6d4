"""Measures a full replay table's memory, and a step's time with few rows and with many."""

import functools
import statistics
import time
from collections.abc import Callable

import numpy as np
import psutil

import baconian

SIZES = (10_000, 1_000_000)
ROUNDS, STEPS, CHUNK = 15, 200, 10_000
# CartPole's two states, action and reward as float32, and a byte for the episode's end.
DATA_BYTES_PER_ROW = 4 * (4 + 4 + 1 + 1) + 1


def filled_agent(size: int, prioritised: bool) -> tuple[Callable[[], object], float]:
    """A function that takes `STEPS` steps, and the memory that filling the table took, by row."""
    config = {"replay_size": size, "prioritised": prioritised, "train_every": 1, "train_iter": 1}
    config |= {"n_step": 1, "eval_every": 0, "eval_episodes": 1}
    agent = baconian.train("dqn", "CartPole-v1", 1100, config=config, quiet=True)
    states, zeros = np.random.default_rng(0).normal(size=(CHUNK, 4)), np.zeros(CHUNK)
    process = psutil.Process()
    before = process.memory_info().rss
    for _ in range(size // CHUNK):
        agent.algo.replay_buffer.append_batch(states, states, zeros, zeros, zeros)
    taken = (process.memory_info().rss - before) / size
    return functools.partial(agent.learn, STEPS), taken


def main() -> None:
    print("| Replay | Step at 10,000 rows | At 1,000,000 | Filling it, over its data's size |")
    print("|---|---|---|---|")
    for name in ("uniform", "prioritised"):
        agents = [filled_agent(size, name == "prioritised") for size in SIZES]
        times: list[list[float]] = [[], []]
        for _ in range(ROUNDS):
            for (learn, _), own in zip(agents, times, strict=True):
                started = time.perf_counter()
                learn()
                own.append(1e6 * (time.perf_counter() - started) / STEPS)
        few, many = map(statistics.median, times)
        print(
            f"| {name} | {few:.0f} µs | {many:.0f} µs | {agents[1][1] / DATA_BYTES_PER_ROW:.2f} |"
        )


if __name__ == "__main__":
    main()
