"""Trains AWR on CartPole, and evaluates the mean of the policies that its last updates gave.

python examples/from_parts/average_awr_weights.py
"""

import argparse

import numpy as np

import baconian

UPDATES_AVERAGED = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="before the averaging begins")
    with baconian.train("awr", "CartPole-v1", parser.parse_args().steps) as agent:
        vectors = []
        for _ in range(UPDATES_AVERAGED):
            agent.learn(agent.algo.config("rollout_steps"))
            vectors.append(agent.algo.get_params()["actor"])
        agent.algo.set_params({"actor": np.mean(vectors, axis=0)})
        print(f"Mean return: {agent.evaluate(episodes=10).mean_return:.0f}")


if __name__ == "__main__":
    main()
