"""Trains the actor-critics on Pendulum with rewards a million times too small.

python examples/training/reward_scale.py ddpg ddpg-popart td3 sac
"""

import argparse
from typing import Any

import gymnasium

import baconian

SETTINGS = {"gamma": 0.98, "hidden_sizes": [64, 64], "batch_size": 128, "eval_every": 0}


def faint_pendulum() -> gymnasium.Env[Any, Any]:
    env = gymnasium.make("Pendulum-v1")
    return gymnasium.wrappers.TransformReward(env, lambda reward: float(reward) / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=["ddpg", "ddpg-popart"])
    parser.add_argument("--steps", type=int, default=10_000)
    arguments = parser.parse_args()
    for name in arguments.algorithms:
        with baconian.train(name, faint_pendulum, arguments.steps, config=SETTINGS) as agent:
            result = agent.evaluate(episodes=10, env="Pendulum-v1")
        print(f"Mean return of {name}, unscaled: {result.mean_return:.0f}")


if __name__ == "__main__":
    main()
