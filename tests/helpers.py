import copy
import csv
import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import MappingProxyType

import cloudpickle
import numpy as np

import baconian
from baconian.algo import AWR
from baconian.common import TransitionData
from baconian.common.state import restore, take_snapshot
from baconian.config import DictConfig
from baconian.tf.variables import assign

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
QUICK_REPLAY = {"xla": False, "hidden_sizes": [8], "batch_size": 8, "warm_up_steps": 16}
REPLAY_FOR_THE_CONTRACT = MappingProxyType(
    {"hidden_sizes": [32, 32], "batch_size": 32, "warm_up_steps": 64, "replay_size": 1000}
    | {"train_every": 4, "train_iter": 4, "gamma": 0.5, "actor_lr": 0.003, "critic_lr": 0.003}
)
LATENT_FOR_THE_CONTRACT = MappingProxyType(
    {"hidden_sizes": [32], "embedding_hidden_sizes": [], "latent_size": 16, "atoms": 21}
    | {"horizon": 2, "paths": 32, "policy_paths": 4, "batch_size": 32, "warm_up_steps": 64}
    | {"replay_size": 1000, "gamma": 0.5, "model_lr": 0.005, "actor_lr": 0.005}
    | {"train_every": 1, "train_iter": 1, "n_step": 1, "tau": 0.01, "iterations": 3}
)
ROLLOUTS_FOR_THE_CONTRACT = MappingProxyType({"rollout_steps": 256, "policy_lr": 0.002})


def new_algo(cls, env_spec, name=None, **settings):
    """An initialised one with small default networks, which takes its steps unscaled."""
    settings = {"reward_scaling": "none", **settings}
    small = {**QUICK_REPLAY, "warm_up_steps": 0, "replay_size": 1000, "scale_observations": False}
    config = DictConfig.from_template(cls.template, **{**small, **settings})
    algo = cls.from_config(env_spec, config, name or cls.template)
    algo.init()
    return algo


def new_awr(env_spec, **settings):
    small = {"xla": False, "hidden_sizes": [8], "actor_train_iter": 2, "critic_train_iter": 2}
    small |= {"replay_size": 100, "reward_scaling": "none"}
    config = DictConfig.from_template("awr", **{**small, **settings})
    awr = AWR.from_config(env_spec, config)
    awr.init()
    return awr


def change(algo, **settings):
    for key, value in settings.items():
        algo.parameters.set(key, value)
    return algo


def scramble(*networks):
    rng = np.random.default_rng(1)
    variables = [variable for network in networks for variable in network.variables]
    values = [rng.normal(0, 0.5, variable.shape) for variable in variables]
    assign(networks[0].parameters.workspace.session, variables, values)


def rewinder(algo):
    """A function that returns `algo` in its present state, far sooner than a new one is built."""
    start = copy.deepcopy(take_snapshot(algo.declare_state()))

    def rewound():
        restore(algo.declare_state(), start)
        return algo

    return rewound


def steps_of(env_spec, *steps):
    """From tuples of state, action, new state, done, reward and perhaps truncated."""
    data = TransitionData(env_spec)
    for step in steps:
        data.append(*step)
    return data


def weights_of(*networks):
    variables = [variable for network in networks for variable in network.variables]
    values = networks[0].parameters.workspace.session.run(variables)
    return np.concatenate([value.ravel() for value in values])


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


def path_to_import(test_file):
    """A PYTHONPATH on which a new process finds that file, its neighbours and the helpers."""
    return os.pathsep.join(map(str, (Path(test_file).parent, TESTS)))


class ThreadLine:
    """A line to a thread in place of a Ray actor, which starts far sooner."""

    def __init__(self, job):
        self._pipe, theirs = multiprocessing.Pipe()
        self._thread = threading.Thread(
            target=cloudpickle.loads(cloudpickle.dumps(job)), args=[theirs], daemon=True
        )
        self._thread.start()
        self.send, self.receive, self.hang_up = self._pipe.send, self._pipe.recv, self._pipe.close

    def close(self):
        self._thread.join()
