"""What these scripts share. Each takes --steps and --seed."""

import argparse
from collections.abc import Callable

from baconian.config.global_config import GlobalConfig
from baconian.core.agent import Agent
from baconian.core.experiment_runner import single_exp_runner


def layers(hidden: list[int], outputs: int, activation: str = "RELU") -> list[dict]:
    rows = [(str(n + 1), units, activation) for n, units in enumerate(hidden)]
    return [
        {"TYPE": "DENSE", "NAME": name, "N_UNITS": units, "ACT": act, "B_INIT_VALUE": 0.0}
        for name, units, act in [*rows, ("OUTPUT", outputs, "LINEAR")]
    ]


def run(task_fn: Callable[[int], None], steps: int) -> None:
    parser = argparse.ArgumentParser(description="It replaces the folder ./log_path.")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    steps, seed = arguments.steps, arguments.seed
    GlobalConfig().set("DEFAULT_LOG_PATH", "./log_path")
    GlobalConfig().set("DEFAULT_EXPERIMENT_END_POINT", {"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": steps})
    single_exp_runner(task_fn, seed=seed, del_if_log_path_existed=True, steps=steps)


def report(agent: Agent, episodes: int = 10) -> None:
    print(f"Mean return: {agent.test(episodes).get_sum_of('reward_set') / episodes:.0f}")
