"""Trains on each task with its tuned settings, and prints the returns as a table.

A return is the mean of 50 greedy episodes, or 20 for a planner, on environment seeds that the run
has not seen, from the checkpoint that the run chose as best and from its last one. Finished runs in
--out are reused.
"""

import argparse
import csv
import functools
import math
import multiprocessing
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium

import baconian
from baconian.config.spec import Spec, resolve_spec


class Task(NamedTuple):
    """Without a `target`, the task has no tuned settings and shows what the defaults do."""

    algorithm: str
    env: str
    steps: int
    target: float | None = None
    reward_scale: float = 1.0
    bonus: str | None = None
    bonus_scale: float = 1.0
    seeds: int = 3
    episodes: int = 50
    settings: tuple[tuple[str, Any], ...] = ()
    is_compared: bool = False
    """Whether it is judged against the rows beside it, and not by a target."""


def _planner(name: str, env: str, steps: int, target: int, seeds: int = 3, **settings: Any) -> Task:
    return Task(name, env, steps, target, seeds=seeds, episodes=20, settings=(*settings.items(),))


_TOYS = "baconian.testing:"
_BONUSES = (
    (None, 1.0),
    ("constant", 1.0),
    ("rnd", 1.0),
    ("rnd", 0.3),
    ("crw", 1.0),
    ("crw-standardised", 1.0),
    ("crw-standardised", 0.1),
)
TABLES = {
    "ppo": (
        Task("ppo", "CartPole-v1", 100_000, 475),
        Task("ppo", "Pendulum-v1", 200_000, -200),
        Task("ppo-kl", "Pendulum-v1", 500_000, -250),
        Task("ppo", "LunarLander-v3", 1_000_000, 230),
        Task("ppo", "HalfCheetah-v5", 1_000_000, 4000),
        Task("ppo", "Hopper-v5", 1_000_000, 2400),
        Task("ppo", "Walker2d-v5", 1_000_000, 3000),
        Task("ppo", "Acrobot-v1", 100_000),
        Task("ppo", "InvertedPendulum-v5", 100_000),
        Task("ppo", "MountainCarContinuous-v0", 100_000),
    ),
    "off-policy": (
        Task("dqn", "CartPole-v1", 50_000, 475),
        Task("dqn", "Acrobot-v1", 100_000, -90),
        Task("dqn", "LunarLander-v3", 200_000, 200),
        Task("dqn-crw", "MountainCar-v0", 200_000, -115),
        Task("dqn-rnd", "MountainCar-v0", 200_000, -120),
        Task("ddpg", "Pendulum-v1", 20_000, -175),
        Task("ddpg-popart", "Pendulum-v1", 20_000, -175),
        Task("ddpg-popart", "Pendulum-v1", 20_000, -200, reward_scale=1000),
        Task("ddpg-popart", "Pendulum-v1", 20_000, -200, reward_scale=0.001),
        Task("td3", "Pendulum-v1", 20_000, -175),
        Task("sac", "Pendulum-v1", 20_000, -175),
        Task("sac", "HalfCheetah-v5", 100_000, 3500, seeds=1),
        Task("dqn", "CliffWalking-v1", 20_000, seeds=1),
        Task("ddpg", "InvertedPendulum-v5", 15_000, seeds=1),
        Task("td3", "InvertedPendulum-v5", 15_000, seeds=1),
        Task("sac", "InvertedPendulum-v5", 15_000, seeds=1),
    ),
    "model-based": (
        _planner("mpc", "Pendulum-v1", 1, -180, model="equations"),
        _planner("mpc", "Pendulum-v1", 1, -180, model="equations", planner="mppi"),
        _planner("ilqr", "Pendulum-v1", 1, -200, model="equations"),
        _planner("mpc", "Pendulum-v1", 4000, -220),
        _planner("pets", "Pendulum-v1", 2000, -180),
        _planner("pets", "Pendulum-v1", 2000, -180, learn_reward=True),
        _planner("pets", "CartPole-v1", 3000, 475, seeds=1),
        _planner("pets", "Reacher-v5", 5000, -6, seeds=1),
        Task("mbpo", "Pendulum-v1", 4000, -180),
        Task("mbpo", "InvertedPendulum-v5", 10_000, 950, seeds=1),
        Task("me-ppo", "Pendulum-v1", 10_000, -300),
        Task("dyna", "Pendulum-v1", 4000, is_compared=True),
        Task("dyna", "Pendulum-v1", 4000, is_compared=True, settings=(("imagined_train_iter", 0),)),
    ),
    "mpo-awr": (
        Task("mpo", "Pendulum-v1", 40_000, -180),
        Task("mpo", "CartPole-v1", 50_000, 475),
        Task("mpo", "CartPole-v1", 50_000, is_compared=True, settings=(("mode", "iteration"),)),
        Task("mpo", "LunarLander-v3", 300_000, 200),
        Task("mpo", "LunarLanderContinuous-v3", 300_000, 200),
        Task("awr", "CartPole-v1", 200_000, 475),
        Task("awr", "LunarLander-v3", 1_000_000, 185, seeds=1),
        Task("awr", "Hopper-v5", 1_000_000, 2200),
        Task("mpo", "InvertedPendulum-v5", 20_000, seeds=1),
        Task("awr", "InvertedPendulum-v5", 100_000, seeds=1),
    ),
    "memory": (
        *(Task(name, f"{_TOYS}PendulumAngle-v0", 60_000, -250) for name in ("rdpg", "rsvg")),
        Task("ddpg", f"{_TOYS}PendulumAngle-v0", 60_000, is_compared=True),
        *(Task(name, f"{_TOYS}RecallCue-v0", 12_000, 0.9) for name in ("rdpg", "rsvg")),
    ),
    "images": (  # The targets are 90% of the mean of `best_return`: 9.03, and 8.69 if discrete.
        Task("ppo", f"{_TOYS}SeekGoal-v0", 60_000, 8.13),
        Task("sac", f"{_TOYS}SeekGoal-v0", 15_000, 8.13),
        Task("rdpg", f"{_TOYS}SeekGoal-v0", 20_000, 8.13),
        Task("dqn", f"{_TOYS}SeekGoalDiscrete-v0", 20_000, 7.82),
    ),
    "bonuses": tuple(
        Task("dqn", "MountainCar-v0", 200_000, bonus=bonus, bonus_scale=scale, seeds=5)
        for bonus, scale in _BONUSES
    ),
}


def spec_of(task: Task, seed: int) -> Spec:
    changes = {"bonus": task.bonus, "bonus_scale": task.bonus_scale} if task.bonus else {}
    return resolve_spec(task.algorithm, task.env, task.steps, seed, changes | dict(task.settings))


def run_name(task: Task, seed: int) -> str:
    """`dqn-rnd` is `dqn` with that bonus, so the two tables share its runs."""
    config = spec_of(task, seed).config
    bonus = config.get("bonus")
    algorithm = f"dqn-{bonus}{config['bonus_scale']:g}" if bonus else task.algorithm
    scale = "" if task.reward_scale == 1 else f"-times{task.reward_scale:g}"
    changes = "".join(f"-{key}={value}" for key, value in task.settings)
    return f"{algorithm}{changes}-{task.env.removeprefix(_TOYS)}{scale}-seed{seed}"


def scaled(env: str, factor: float) -> gymnasium.Env[Any, Any]:
    return gymnasium.wrappers.TransformReward(gymnasium.make(env), lambda r: factor * float(r))


def measure(task: Task, seed: int, out: Path) -> dict[str, float]:
    run, config = out / run_name(task, seed), spec_of(task, seed).config
    env = (
        task.env
        if task.reward_scale == 1
        else functools.partial(scaled, task.env, task.reward_scale)
    )
    if run.exists():
        if resolve_spec(run / "config.json").config != config:
            raise ValueError(f"{run} was made with other settings. Remove it, or change --out.")
        baconian.resume(run, env=env, quiet=True).close()
    else:
        baconian.train(task.algorithm, env, task.steps, seed, run, config, quiet=True).close()
    results, by_step = {}, {}
    for checkpoint in ("best", "latest"):
        with baconian.load(run, checkpoint) as agent:
            if agent.step not in by_step:
                by_step[agent.step] = agent.evaluate(task.episodes, seed, env=task.env).mean_return
            results[checkpoint] = by_step[agent.step]
    with (run / "episodes.csv").open() as file:
        ends = (int(row["step"]) for row in csv.DictReader(file) if int(row["length"]) < 200)
        results["first_goal"] = next(ends, math.inf)  # on MountainCar, whose limit that is
    with (run / "progress.csv").open() as file:
        results["minutes"] = float(list(csv.DictReader(file))[-1]["seconds"]) / 60
    print(run.name, results, file=sys.stderr)
    return results


def cell(values: list[float]) -> str:
    if math.inf in values:
        return " / ".join("never" if value == math.inf else f"{value:,.0f}" for value in values)
    form = "z,.2f" if 0.5 < max(map(abs, values)) < 10 else "z,.0f"
    by_seed = " / ".join(f"{value:{form}}" for value in values)
    return f"{statistics.fmean(values):{form}} ({by_seed})" if len(values) > 1 else by_seed


def print_table(name: str, results: dict[Task, list[dict[str, float]]]) -> None:
    returns = ["Best checkpoint (by seed)", "Last (by seed)"]
    header = ["Algorithm", "Task", "Steps", "Target", *returns]
    header += ["Minutes"] if name in ("model-based", "images") else []
    rows = [
        ["Bonus", *returns, "Steps to the first goal (by seed)"] if name == "bonuses" else header
    ]
    for task, runs in results.items():
        best, last, goal = (
            cell([run[key] for run in runs]) for key in ("best", "latest", "first_goal")
        )
        if name == "bonuses":
            bonus = f"`{task.bonus}` times {task.bonus_scale:g}" if task.bonus else "none"
            rows.append([bonus, best, last, goal])
            continue
        scale = "" if task.reward_scale == 1 else f", rewards times {task.reward_scale:,g}"
        target = f"{task.target:,}" if task.target else "none" if task.is_compared else "untuned"
        spec = " ".join([task.algorithm, *(f"{k}={v}".lower() for k, v in task.settings)])
        minutes = f"{max(run['minutes'] for run in runs):.1f}"
        row = [
            f"`{spec}`",
            task.env.removeprefix(_TOYS) + scale,
            f"{task.steps:,}",
            target,
            best,
            last,
            minutes,
        ]
        rows.append(row[: len(header)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    print(lines[0], "|---" * len(rows[0]) + "|", *lines[1:], "", sep="\n")


def keep_to_one_core(cores: "multiprocessing.Queue[int]") -> None:
    """Runs that share cores slow each other down, since XLA's idle threads spin."""
    os.sched_setaffinity(0, {cores.get()})


def new_pool(jobs: int) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    if not hasattr(os, "sched_getaffinity") or jobs != len(os.sched_getaffinity(0)):
        return ProcessPoolExecutor(jobs, context)
    cores = context.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    return ProcessPoolExecutor(jobs, context, keep_to_one_core, (cores,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--envs", nargs="+", help="only these tasks")
    parser.add_argument("--algorithms", nargs="+", help="only these algorithms")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of each task's own")
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side")
    parser.add_argument("--out", type=Path, default=Path("runs", "returns"))
    arguments = parser.parse_args()
    with new_pool(arguments.jobs) as pool:
        for name in arguments.tables:
            futures = {
                task: [
                    pool.submit(measure, task, seed, arguments.out)
                    for seed in arguments.seeds or range(task.seeds)
                ]
                for task in TABLES[name]
                if task.env in (arguments.envs or [task.env])
                if task.algorithm in (arguments.algorithms or [task.algorithm])
            }
            print_table(name, {task: [f.result() for f in runs] for task, runs in futures.items()})


if __name__ == "__main__":
    main()
