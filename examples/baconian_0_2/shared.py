"""What these scripts share. Each takes its number of steps and its seed as optional arguments."""

import sys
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
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else steps
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    GlobalConfig().set("DEFAULT_LOG_PATH", "./log_path")
    GlobalConfig().set("DEFAULT_EXPERIMENT_END_POINT", {"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": steps})
    single_exp_runner(task_fn, seed=seed, del_if_log_path_existed=True, steps=steps)


def report(agent: Agent, episodes: int = 10) -> None:
    print(f"Mean return: {agent.test(episodes).get_sum_of('reward_set') / episodes:.0f}")
