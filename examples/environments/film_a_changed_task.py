"""Trains on a pendulum with the gravity of Mars and repeated actions, and films the result.

pip install ".[video]" && python examples/environments/film_a_changed_task.py --out runs/mars
"""

import argparse
from pathlib import Path

import baconian

SETUP = {"env_kwargs": {"g": 3.7}, "wrappers": [{"action_repeat": {"num_repeats": 2}}]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--out", type=Path, default=Path("runs", "mars"))
    arguments = parser.parse_args()
    baconian.train("ppo", "Pendulum-v1", arguments.steps, out=arguments.out, config=SETUP).close()

    with baconian.load(arguments.out) as agent:  # The run remembers its set-up.
        result = agent.evaluate(episodes=1, video=arguments.out / "episode.mp4")
    print(f"Return of the filmed episode: {result.mean_return:.0f}")


if __name__ == "__main__":
    main()
