"""Trains AWR and plain cloning on CartPole steps, half from a poor policy and half from a good one.

The poor policy is PPO after one update, and the good one the same agent after 50,000 more steps.
Both sample their actions. Returns are means of 50 episodes, from the last checkpoint.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import baconian
from baconian.common import TrajectoryData, load_episodes, save_episodes

ENV, STEPS_OF_EACH, EPISODES = "CartPole-v1", 10_000, 50


def record_mixture(path: Path, seed: int) -> dict[str, float]:
    """Writes the data, and gives its mean returns."""
    with baconian.train("ppo", ENV, 2048, seed, config={"eval_every": 0}, quiet=True) as teacher:
        mixture, returns = TrajectoryData(teacher.algo.env_spec), {}
        for name, more_steps, episodes in (("poor", 0, 1000), ("good", 50_000, 60)):
            if more_steps:
                teacher.algo.planned_steps = more_steps
                teacher.learn(more_steps)
            teacher.record(path.with_name(name), episodes, seed, deterministic=False)
            steps = load_episodes(path.with_name(name), teacher.algo.env_spec)
            mixture.append(steps.take(np.arange(STEPS_OF_EACH)))
            returns[name] = STEPS_OF_EACH / mixture.trajectories[-1].done_set.sum()
    save_episodes(path, mixture)
    return returns | {"all": 2 * STEPS_OF_EACH / mixture("done_set").sum()}


def cell(returns: list[float]) -> str:
    return f"{np.mean(returns):.0f} ({' / '.join(f'{each:.0f}' for each in returns)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=20_000, help="of the actor")
    arguments = parser.parse_args()
    greedy, sampled = defaultdict(list), defaultdict(list)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "mixture.npz")
            for name, mean in record_mixture(data, seed).items():
                sampled[f"The data: {name} episodes"].append(mean)
            for name, temperature in (("`awr`", 1.0), ("Cloning", None)):
                config = {"data": str(data), "temperature": temperature, "eval_every": 0}
                with baconian.train(
                    "awr", ENV, arguments.steps, seed, None, config, quiet=True
                ) as agent:
                    greedy[name].append(agent.evaluate(EPISODES, seed).mean_return)
                    sampled[name].append(agent.evaluate(EPISODES, seed, False).mean_return)
    print("| Policy | Greedy (by seed) | Sampling its actions (by seed) |\n|---|---|---|")
    for name, returns in sampled.items():
        print(f"| {name} | {cell(greedy[name]) if name in greedy else ''} | {cell(returns)} |")


if __name__ == "__main__":
    main()
