"""Records a novice and an expert on CartPole, and trains AWR on their episodes alone.

python examples/fixed_data/learn_from_data.py --out runs/from-data
"""

import argparse
from pathlib import Path

import baconian

ENV = "CartPole-v1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--teacher-steps", type=int, default=30_000)
    parser.add_argument("--steps", type=int, default=10_000, help="of gradient descent")
    parser.add_argument("--out", type=Path, default=Path("runs", "from-data"))
    arguments = parser.parse_args()
    novice, expert = arguments.out / "novice.npz", arguments.out / "expert.npz"

    with baconian.train("awr", ENV, steps=2048) as teacher:
        print("Novice:", teacher.record(novice, episodes=100, deterministic=False).mean_return)
        teacher.learn(arguments.teacher_steps)
        print("Expert:", teacher.record(expert, episodes=10, deterministic=False).mean_return)

    config = {"data": [novice, expert]}
    with baconian.train("awr", ENV, arguments.steps, out=arguments.out, config=config) as student:
        print(f"Mean return: {student.evaluate(episodes=10).mean_return:.0f}")


if __name__ == "__main__":
    main()
