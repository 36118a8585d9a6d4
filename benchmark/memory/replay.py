"""Measures a full replay table's memory, and a step's time with few rows and with many."""

import functools
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import gymnasium
import numpy as np
import psutil

import baconian
from baconian.experiment import AgentHandle

FEW, MANY = 10_000, 1_000_000
ROUNDS, STEPS, CHUNK = 41, 200, 10_000
# CartPole's two states, action and reward as float32, and a byte for the episode's end.
DATA_BYTES_PER_ROW = 4 * (4 + 4 + 1 + 1) + 1


def new_agent(size: int, prioritised: bool) -> AgentHandle:
    config = {"replay_size": size, "prioritised": prioritised, "train_every": 1, "train_iter": 1}
    config |= {"n_step": 1, "eval_every": 0, "eval_episodes": 1}
    # No pole falls within 8 steps, so resets and closing evaluations cost every agent the same.
    env = functools.partial(gymnasium.make, "CartPole-v1", max_episode_steps=8)
    return baconian.train("dqn", env, 1100, config=config, quiet=True)


def fill(agent: AgentHandle, size: int) -> float:
    """Returns the bytes that it took, by row."""
    states, zeros = np.random.default_rng(0).normal(size=(CHUNK, 4)), np.zeros(CHUNK)
    process = psutil.Process()
    before = process.memory_info().rss
    for _ in range(size // CHUNK):
        agent.algo.replay_buffer.append_batch(states, states, zeros, zeros, zeros)
    return (process.memory_info().rss - before) / size


def microseconds_a_step(agent: AgentHandle) -> float:
    started = time.perf_counter()
    agent.learn(STEPS)
    return 1e6 * (time.perf_counter() - started) / STEPS


def table_row(name: str) -> str:
    large = new_agent(MANY, name == "prioritised")
    overhead = fill(large, MANY) / DATA_BYTES_PER_ROW
    small = new_agent(FEW, name == "prioritised")
    fill(small, FEW)
    rounds = [(microseconds_a_step(small), microseconds_a_step(large)) for _ in range(ROUNDS)]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    return f"| {name} | {few:,.0f} µs | {many:,.0f} µs | {overhead:.2f} |"


def main() -> None:
    print("| Replay | Step at 10,000 rows | At 1,000,000 | Filling it, over its data's size |")
    print("|---|---|---|---|")
    # A new process for each, since a table would otherwise reuse memory that another had freed.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        print(*pool.map(table_row, ("uniform", "prioritised")), sep="\n")


if __name__ == "__main__":
    main()
