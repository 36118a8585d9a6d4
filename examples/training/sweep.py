"""Tries PPO with two learning rates on several seeds, and compares them in a table and a figure.

python examples/training/sweep.py --out runs/sweep
"""

import argparse
from pathlib import Path

import baconian
from baconian.study import plot


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/sweep"))
    arguments = parser.parse_args()
    for rate in (1e-5, 1e-3):
        for seed in range(arguments.seeds):
            out, config = arguments.out / f"{rate}-{seed}", {"policy_lr": rate}
            baconian.train("ppo", "CartPole-v1", arguments.steps, seed, out, config).close()

    plot(arguments.out, out=arguments.out / "curves.png")
    summary = baconian.results(arguments.out).summary
    print(summary[["name", "mean", "mean_low", "mean_high"]].to_string(index=False))
    print(f"The better mean return: {summary['mean'].max():.0f}")


if __name__ == "__main__":
    main()
