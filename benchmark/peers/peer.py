"""Runs a speed workload on Stable-Baselines3 or a library that is built on it.

`speed.py` starts this in the peers' environment.
"""

import importlib
import time
from typing import Any

import gymnasium
import numpy as np
import torch
from peer_command import Marks, Spec, serve
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise

_DISTRIBUTIONS = {"sb3": "stable-baselines3", "sbx": "sbx-rl", "sb3-contrib": "sb3-contrib"}
_MODULES = {"sb3": "stable_baselines3", "sbx": "sbx", "sb3-contrib": "sb3_contrib"}
_ACTIONS = 6  # of HalfCheetah


class Clock(BaseCallback):
    """Reads the time after the updates that follow each `every` steps."""

    def __init__(self, every: int) -> None:
        super().__init__()
        self.every = every
        self.marks: Marks = []

    def _on_rollout_start(self) -> None:
        if self.num_timesteps and self.num_timesteps % self.every == 0:
            self.marks.append((self.num_timesteps, time.time()))

    def _on_step(self) -> bool:
        return True


def ppo_arguments(config: dict[str, Any]) -> dict[str, Any]:
    widths = config["hidden_sizes"]
    return {
        "n_steps": config["rollout_steps"] // config["num_envs"],
        "n_epochs": config["policy_train_iter"],
        "gae_lambda": config["lam"],
        "clip_range": config["clipping_range"][0],
        "learning_rate": config["policy_lr"],
        "policy_kwargs": {"net_arch": {"pi": widths, "vf": widths}},
    }


def recurrent_ppo_arguments(config: dict[str, Any]) -> dict[str, Any]:
    arguments = ppo_arguments(config)
    if config["recurrent_cell"] != "lstm" or config["sequence_length"] != arguments["n_steps"]:
        raise SystemExit("The peer has only LSTMs, and sequences as long as a rollout.")
    arguments["policy_kwargs"] |= {
        "lstm_hidden_size": config["recurrent_size"],
        "shared_lstm": False,
        "enable_critic_lstm": True,
    }
    return arguments


def replay_arguments(config: dict[str, Any]) -> dict[str, Any]:
    if config["num_envs"] != 1:
        raise SystemExit("The peers' replay is set up for one environment.")
    return {
        "buffer_size": config["replay_size"],
        "learning_starts": config["warm_up_steps"],
        "train_freq": config["train_every"],
        "gradient_steps": config["train_iter"],
        "tau": config["tau"],
        "policy_kwargs": {"net_arch": config["hidden_sizes"]},
    }


def dqn_arguments(config: dict[str, Any]) -> dict[str, Any]:
    return replay_arguments(config) | {
        "learning_rate": config["learning_rate"],
        "target_update_interval": config["target_update_every"] * config["train_every"],
        "exploration_fraction": config["epsilon_decay_fraction"],
        "exploration_initial_eps": config["epsilon_initial"],
        "exploration_final_eps": config["epsilon_final"],
    }


def ddpg_arguments(config: dict[str, Any]) -> dict[str, Any]:
    noise = NormalActionNoise(np.zeros(_ACTIONS), np.full(_ACTIONS, config["action_noise"]))
    return sac_arguments(config) | {"action_noise": noise}


def sac_arguments(config: dict[str, Any]) -> dict[str, Any]:
    return replay_arguments(config) | {"learning_rate": config["critic_lr"]}


# The peers' class, its policy, its arguments, and the activation that it uses by default.
_ALGORITHMS = {
    "ppo": ("PPO", "MlpPolicy", ppo_arguments, "tanh"),
    "ppo-recurrent": ("RecurrentPPO", "MlpLstmPolicy", recurrent_ppo_arguments, "tanh"),
    "dqn": ("DQN", "MlpPolicy", dqn_arguments, "relu"),
    "ddpg": ("DDPG", "MlpPolicy", ddpg_arguments, "relu"),
    "sac": ("SAC", "MlpPolicy", sac_arguments, "relu"),
}


def atari_env(spec: Spec) -> gymnasium.Env[Any, Any]:
    """With the same wrappers as the spec's. Its images give the peers their classic network."""
    importlib.import_module("ale_py")
    env = gymnasium.make(spec["env"], **spec["config"]["env_kwargs"])
    return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(env), 4)


def cart_pole_without_velocity() -> gymnasium.Env[Any, Any]:
    env, shown = gymnasium.make("CartPole-v1"), [0, 2]  # The cart's position and the pole's angle.
    assert isinstance(env.observation_space, gymnasium.spaces.Box)
    high = env.observation_space.high[shown]
    space = gymnasium.spaces.Box(-high, high)
    return gymnasium.wrappers.TransformObservation(env, lambda state: state[shown], space)


def make_env(spec: Spec) -> gymnasium.Env[Any, Any]:
    """The peers have no baconian, so gymnasium's tasks stand in for its own."""
    if spec["config"].get("encoder") == "atari":
        return atari_env(spec)
    if spec["env"] == "baconian.testing:CartPoleNoVelocity-v0":
        return cart_pole_without_velocity()
    return gymnasium.make(spec["env"].removeprefix("baconian/"))


def build(peer: str, spec: Spec) -> Any:
    config = spec["config"]
    name, policy, arguments_of, activation = _ALGORITHMS[spec["algorithm"]]
    if config["activation"] != activation:
        raise SystemExit(f"The peers are set up for {activation}.")
    arguments = arguments_of(config)
    if peer == "sbx" and "critic_lr" in config:
        arguments["qf_learning_rate"] = config["critic_lr"]
    if config.get("encoder") == "atari":
        policy = "CnnPolicy"
        arguments["policy_kwargs"] = {"net_arch": []}  # Their encoder has the hidden layer of 512.
    return getattr(importlib.import_module(_MODULES[peer]), name)(
        policy,
        make_vec_env(lambda: make_env(spec), config["num_envs"]),
        batch_size=config["batch_size"],
        gamma=config["gamma"],
        seed=spec["seed"],
        device="cpu",
        **arguments,
    )


def train(peer: str, spec: Spec, threads: int) -> Marks:
    torch.set_num_threads(threads)
    model, clock = build(peer, spec), Clock(spec["config"]["log_every"])
    model.set_logger(Logger(None, []))  # The default one leaves a temporary folder behind.
    model.learn(spec["steps"], callback=clock)
    return clock.marks


if __name__ == "__main__":
    serve(train, _DISTRIBUTIONS)
