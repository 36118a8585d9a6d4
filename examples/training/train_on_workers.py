"""Trains AWR on several workers, which pays where each step of the environment is slow.

pip install ".[ray]" && python examples/training/train_on_workers.py --workers 2
"""

import argparse
import time
from typing import Any

import gymnasium

import baconian


class SlowCartPole(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Stands in for a simulator that takes 5 ms a step."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action: Any) -> Any:
        time.sleep(0.005)
        return super().step(action)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--ray-address", help="a cluster to join, as HOST:PORT")
    parser.add_argument("--steps", type=int, default=20_480, help="over all the workers")
    arguments = parser.parse_args()
    config = {"workers": arguments.workers, "ray_address": arguments.ray_address}
    config |= {"actor_train_iter": 200, "actor_lr": 0.0005, "eval_every": 0, "eval_episodes": 1}
    with baconian.train("awr", SlowCartPole, arguments.steps, config=config) as agent:
        print(f"Mean return: {agent.evaluate(episodes=10, env='CartPole-v1').mean_return:.0f}")


if __name__ == "__main__":
    main()
