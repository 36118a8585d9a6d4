"""Times `ppo` on MuJoCo tasks with its environments in the run's process, and in workers."""

import argparse
import statistics
import time

import baconian
from benchmark.shared.timing import ratios

TASKS, NUM_ENVS, STEPS = ("HalfCheetah-v5", "Humanoid-v5"), 16, 16_384


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(
        "| Task | In one process, steps/s | In workers | Times as fast (range) |\n|---|--:|--:|--:|"
    )
    for task in TASKS:
        config = {"tuned": False, "num_envs": NUM_ENVS, "eval_episodes": 0}
        agents = [
            baconian.train("ppo", task, 4096, config=config | {"env_workers": count}, quiet=True)
            for count in (0, arguments.workers)
        ]
        seconds: list[list[float]] = [[], []]
        for _ in range(arguments.rounds):
            for agent, own in zip(agents, seconds, strict=True):
                started = time.perf_counter()
                agent.learn(STEPS)
                own.append(time.perf_counter() - started)
        speeds = " | ".join(f"{STEPS / statistics.median(own):,.0f}" for own in seconds)
        print(f"| {task} | {speeds} | {ratios(seconds[0], seconds[1])} |")
        for agent in agents:
            agent.close()


if __name__ == "__main__":
    main()
