"""Trains an agent to act on a cue that it saw ten steps earlier, and plays it in a loop."""

import argparse

import numpy as np

import baconian
from baconian.testing import RecallCue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm", nargs="?", default="rdpg", choices=["rdpg", "rsvg"])
    parser.add_argument("--steps", type=int, default=12_000)
    arguments = parser.parse_args()

    env, rewards = RecallCue(delay=10), []
    with baconian.train(arguments.algorithm, RecallCue, arguments.steps) as agent:
        for seed in range(20):
            observation, _ = env.reset(seed=seed)
            agent.reset()  # Otherwise it would remember the last episode's cue.
            done = False
            while not done:
                observation, reward, done, _, _ = env.step(agent.predict(observation))
            rewards.append(reward)
    print(f"Mean return, of 1 at best and 0.5 with no memory: {np.mean(rewards):.2f}")


if __name__ == "__main__":
    main()
