import csv
import os
import subprocess
import sys
from pathlib import Path

import baconian

TESTS = Path(__file__).parent

# Tests of the machinery need neither XLA's compile time nor a long rollout.
QUICK = {
    "xla": False,
    "hidden_sizes": [8],
    "rollout_steps": 64,
    "batch_size": 32,
    "policy_train_iter": 2,
    "value_func_train_iter": 2,
    "num_envs": 1,
    "eval_episodes": 2,
    "log_every": 64,
}


def quick_train(env="CartPole-v1", steps=200, algorithm="ppo", config=None, **options):
    config = {**QUICK, **(config or {})}
    return baconian.train(algorithm, env, steps, config=config, quiet=True, **options)


def rows_of(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def users_environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    return {**inherited, **variables}


def run_python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    environment = users_environment(**variables)
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
