"""Trains PPO with one library's tuned settings until it solves a task. `race.py` starts this.

Each evaluation is printed at once, as JSON: the step and the mean return.
"""

import argparse
import json
from typing import Any, NamedTuple

EPISODES = 10


class Course(NamedTuple):
    """Both libraries evaluate each `every` steps. The rest is from RL Baselines3 Zoo."""

    solved: float
    every: int
    steps: int
    environments: int
    settings: dict[str, Any]


COURSES = {
    "CartPole-v1": Course(475, 2048, 100_000, 8, {
        "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8,
        "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left,
    }),
    "LunarLander-v3": Course(200, 32_768, 1_000_000, 16, {
        "n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98,
        "ent_coef": 0.01,
    }),
}  # fmt: skip


def report(step: int, mean_return: float) -> None:
    print(json.dumps([step, mean_return]), flush=True)


def race_baconian(task: str, seed: int) -> None:
    import baconian
    from baconian.experiment import Callback, EvaluationResult, RunControl, StopAtReturn

    class Report(Callback):
        def on_evaluation(self, run: RunControl, result: EvaluationResult) -> None:
            report(run.step, result.mean_return)

    course = COURSES[task]
    config = {"eval_every": course.every, "eval_episodes": EPISODES, "threads": 1}
    callbacks = [Report(), StopAtReturn(course.solved)]
    baconian.train("ppo", task, seed=seed, config=config, callbacks=callbacks, quiet=True).close()


def race_sb3(task: str, seed: int) -> None:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.logger import Logger

    course = COURSES[task]
    # By default it asks for rendering, for which LunarLander simulates its exhaust at great cost.
    unrendered = {"render_mode": None}
    twin = make_vec_env(task, EPISODES, seed + 1000, env_kwargs=unrendered)

    class Report(BaseCallback):
        mean_return = -float("inf")

        # Its own EvalCallback runs before a rollout's update, which would cost it a turn.
        def _on_rollout_start(self) -> None:
            if self.num_timesteps and self.num_timesteps % course.every == 0:
                self.mean_return = float(evaluate_policy(self.model, twin, EPISODES)[0])
                report(self.num_timesteps, self.mean_return)

        def _on_step(self) -> bool:
            return self.mean_return < course.solved

    torch.set_num_threads(1)
    env = make_vec_env(task, course.environments, seed, env_kwargs=unrendered)
    model = PPO("MlpPolicy", env, seed=seed, device="cpu", **course.settings)
    model.set_logger(Logger(None, []))  # The default one leaves a temporary folder behind.
    model.learn(course.steps, callback=Report())


def main() -> None:
    racers = {"baconian": race_baconian, "sb3": race_sb3}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=racers)
    parser.add_argument("task", choices=COURSES)
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    racers[arguments.library](arguments.task, arguments.seed)


if __name__ == "__main__":
    main()
