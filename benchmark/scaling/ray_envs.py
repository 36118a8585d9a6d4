"""Times PPO on an environment that waits in each step, in one Ray actor and in many.

The cluster is two nodes on this machine, which listen on loopback alone. The task is CartPole, and
the settings are PPO's defaults but for the rollout, which is 128 steps of each environment.
"""

import argparse
import contextlib
import functools
import statistics
import time
from collections.abc import Iterator
from typing import Any

import gymnasium
import ray
from ray.cluster_utils import Cluster

import baconian
from baconian.cluster.connection import kept_private

TURNS = 128


class Waiting(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, milliseconds: float) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))
        self._seconds = milliseconds / 1000

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        return super().step(action)


@contextlib.contextmanager
def two_nodes(cpus_each: int) -> Iterator[str]:
    options: Any = {"include_dashboard": False, "num_cpus": cpus_each, "object_store_memory": 2**27}
    with kept_private(ray):
        cluster = Cluster(initialize_head=True, head_node_args=options)
        try:
            cluster.add_node(**options)
            yield cluster.address
        finally:
            cluster.shutdown()


def steps_per_second(address: str, actors: int, wait: float, rounds: int) -> float:
    """The median over rounds of sampling and updating. The first, which compiles, is left out."""
    steps, speeds = TURNS * actors, []
    config = {"ray_address": address, "num_envs": actors, "rollout_steps": steps}
    env = functools.partial(Waiting, wait)
    with baconian.train(
        "ppo", env, steps, config=config | {"eval_episodes": 0}, quiet=True
    ) as agent:
        for _ in range(rounds):
            started = time.perf_counter()
            agent.learn(steps)
            speeds.append(steps / (time.perf_counter() - started))
    return statistics.median(speeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--wait", type=float, default=20, help="in ms")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Actors | Steps/s | Times one's |\n|--:|--:|--:|")
    with two_nodes(-(-max(arguments.actors) // 2)) as address:
        speeds = []
        for actors in (1, *arguments.actors):
            speeds.append(steps_per_second(address, actors, arguments.wait, arguments.rounds))
            print(f"| {actors} | {speeds[-1]:,.0f} | {speeds[-1] / speeds[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
