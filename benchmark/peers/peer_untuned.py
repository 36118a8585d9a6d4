"""Trains Stable-Baselines3 with its own defaults, and prints the mean return of its last policy.

`untuned.py` starts this in the peers' environment.
"""

import argparse
from typing import Any

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger

_FRESH_SEEDS = 1_000_000


def make(task: str) -> gymnasium.Env[Any, Any]:
    """It takes no `Tuple` of observations, so those are flattened."""
    env = gymnasium.make(task)
    is_tuple = isinstance(env.observation_space, gymnasium.spaces.Tuple)
    return gymnasium.wrappers.FlattenObservation(env) if is_tuple else env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm")
    parser.add_argument("env")
    for name in ("steps", "episodes", "seed"):
        parser.add_argument(name, type=int)
    run = parser.parse_args()
    torch.set_num_threads(1)
    kind = getattr(stable_baselines3, run.algorithm.upper())
    model = kind("MlpPolicy", make(run.env), seed=run.seed, device="cpu")
    model.set_logger(Logger(None, []))  # The default one leaves a temporary folder behind.
    model.learn(run.steps)
    envs = make_vec_env(lambda: make(run.env), seed=_FRESH_SEEDS + run.seed)
    print(evaluate_policy(model, envs, run.episodes)[0])


if __name__ == "__main__":
    main()
