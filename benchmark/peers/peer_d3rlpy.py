"""Trains d3rlpy on a recording, and prints its mean return and its updates in a second."""

import sys
import time

import d3rlpy
import gymnasium
import numpy as np
import torch


def main(algorithm: str, env_id: str, file: str, updates: int, episodes: int, threads: int) -> None:
    torch.set_num_threads(threads)
    d3rlpy.seed(0)
    steps, scalers = np.load(file), d3rlpy.preprocessing
    seen, ends = steps["observations"], steps["terminations"]
    breaks = np.append((steps["next_observations"][:-1] != seen[1:]).any(axis=1), True)
    data = d3rlpy.dataset.MDPDataset(seen, steps["actions"], steps["rewards"], ends, breaks & ~ends)
    scaling = {"observation_scaler": scalers.StandardObservationScaler()}
    if algorithm == "iql":
        rewards = scalers.ReturnBasedRewardScaler(multiplier=1000.0)
        learner = d3rlpy.algos.IQLConfig(**scaling, reward_scaler=rewards).create()
    else:
        learner = d3rlpy.algos.TD3PlusBCConfig(**scaling).create()
    times: list[float] = []
    learner.fit(
        data,
        n_steps=updates,
        n_steps_per_epoch=1000,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        epoch_callback=lambda *_: times.append(time.perf_counter()),
    )
    mean = d3rlpy.metrics.EnvironmentEvaluator(gymnasium.make(env_id), episodes)(learner, data)
    print(mean, (updates - 1000) / (times[-1] - times[0]))


if __name__ == "__main__":
    algorithm, env_id, file, *counts = sys.argv[1:]
    main(algorithm, env_id, file, *map(int, counts))
