"""Runs a speed workload on a peer library. `speed.py` starts this in the peers' environment.

The last line printed is JSON: the step count and the clock at each `log_every` steps.
"""

import argparse
import importlib.metadata
import json
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise

_DISTRIBUTIONS = {"sb3": "stable-baselines3", "sbx": "sbx-rl"}
_ACTIONS = 6  # of HalfCheetah


class Clock(BaseCallback):
    """Reads the time after the updates that follow each `every` steps."""

    def __init__(self, every: int) -> None:
        super().__init__()
        self.every = every
        self.marks: list[tuple[int, float]] = []

    def _on_rollout_start(self) -> None:
        if self.num_timesteps and self.num_timesteps % self.every == 0:
            self.marks.append((self.num_timesteps, time.time()))

    def _on_step(self) -> bool:
        return True


def ppo_arguments(config: dict[str, Any]) -> dict[str, Any]:
    widths = config["hidden_sizes"]
    return {
        "n_steps": config["rollout_steps"],
        "n_epochs": config["policy_train_iter"],
        "gae_lambda": config["lam"],
        "clip_range": config["clipping_range"][0],
        "learning_rate": config["policy_lr"],
        "policy_kwargs": {"net_arch": {"pi": widths, "vf": widths}},
    }


def replay_arguments(config: dict[str, Any]) -> dict[str, Any]:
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


# The activation is the one that the peers use by default.
_ALGORITHMS = {
    "ppo": (ppo_arguments, "tanh"),
    "dqn": (dqn_arguments, "relu"),
    "ddpg": (ddpg_arguments, "relu"),
    "sac": (sac_arguments, "relu"),
}


def atari_env(spec: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    """With the same wrappers as the spec's. Its images give the peers their classic network."""
    importlib.import_module("ale_py")
    env = gymnasium.make(spec["env"], **spec["config"]["env_kwargs"])
    return gymnasium.wrappers.FrameStackObservation(gymnasium.wrappers.AtariPreprocessing(env), 4)


def build(peer: str, spec: dict[str, Any]) -> Any:
    config = spec["config"]
    arguments_of, activation = _ALGORITHMS[spec["algorithm"]]
    if config["activation"] != activation or config["num_envs"] != 1:
        raise SystemExit(f"The peers are set up for one environment and {activation}.")
    arguments = arguments_of(config)
    if peer == "sbx" and "critic_lr" in config:
        arguments["qf_learning_rate"] = config["critic_lr"]
    is_atari = config.get("encoder") == "atari"
    if is_atari:
        arguments["policy_kwargs"] = {"net_arch": []}  # Their encoder has the hidden layer of 512.
    library = importlib.import_module("stable_baselines3" if peer == "sb3" else "sbx")
    return getattr(library, spec["algorithm"].upper())(
        "CnnPolicy" if is_atari else "MlpPolicy",
        atari_env(spec) if is_atari else spec["env"],
        batch_size=config["batch_size"],
        gamma=config["gamma"],
        seed=spec["seed"],
        device="cpu",
        **arguments,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=_DISTRIBUTIONS)
    parser.add_argument("spec", type=Path)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    spec = json.loads(arguments.spec.read_text())
    clock = Clock(spec["config"]["log_every"])
    build(arguments.peer, spec).learn(spec["steps"], callback=clock)
    version = importlib.metadata.version(_DISTRIBUTIONS[arguments.peer])
    print(json.dumps({"version": version, "marks": clock.marks}))


if __name__ == "__main__":
    main()
