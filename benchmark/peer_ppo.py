"""Runs a speed workload on a peer library. `speed.py` starts this in the peers' environment.

The last line printed is JSON: the step count and the clock after each update.
"""

import argparse
import importlib.metadata
import json
import time
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback

_DISTRIBUTIONS = {"sb3": "stable-baselines3", "sbx": "sbx-rl"}


class UpdateClock(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.marks: list[tuple[int, float]] = []

    def _on_rollout_start(self) -> None:
        if self.num_timesteps:
            self.marks.append((self.num_timesteps, time.time()))

    def _on_step(self) -> bool:
        return True


def build(peer: str, spec: dict[str, Any]) -> Any:
    config = spec["config"]
    widths = config["hidden_sizes"]
    if config["activation"] != "tanh" or config["num_envs"] != 1:
        raise SystemExit("The peers are set up for one environment and tanh, their default.")
    library = importlib.import_module("stable_baselines3" if peer == "sb3" else "sbx")
    return library.PPO(
        "MlpPolicy",
        spec["env"],
        n_steps=config["rollout_steps"],
        batch_size=config["batch_size"],
        n_epochs=config["policy_train_iter"],
        gamma=config["gamma"],
        gae_lambda=config["lam"],
        clip_range=config["clipping_range"][0],
        learning_rate=config["policy_lr"],
        policy_kwargs={"net_arch": {"pi": widths, "vf": widths}},
        seed=spec["seed"],
        device="cpu",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=_DISTRIBUTIONS)
    parser.add_argument("spec", type=Path)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    spec = json.loads(arguments.spec.read_text())
    clock = UpdateClock()
    build(arguments.peer, spec).learn(spec["steps"], callback=clock)
    version = importlib.metadata.version(_DISTRIBUTIONS[arguments.peer])
    print(json.dumps({"version": version, "marks": clock.marks}))


if __name__ == "__main__":
    main()
