"""Kills runs at random times, resumes them each time, and compares each with an unbroken one.

Every other SIGKILL waits for a checkpoint that is being written. Needs Linux or macOS.
"""

import argparse
import csv
import json
import math
import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np

import baconian
from baconian.cli import main as main_of_cli

STEPS_FOR_A_KILL = 400
COMMON = {"eval_every": 2000, "eval_episodes": 1, "checkpoint_every": 100, "log_every": 256}
SMALL = {"hidden_sizes": [16], "batch_size": 32}
REPLAY = SMALL | {"warm_up_steps": 100, "num_envs": 2, "train_every": 8, "train_iter": 1}
ROLLOUT = SMALL | {"rollout_steps": 128, "num_envs": 2, "policy_train_iter": 2}
# With these, the table is large enough to be saved in pieces, and still turns over.
WIDE_ROWS = {"wrappers": [{"frame_stack": {"stack_size": 128}}], "replay_size": 3000}
MODEL = {"model_hidden_sizes": [16], "dynamics_model_train_iter": 8, "memory_size": 2000}
PLANS = {"paths": 16, "horizon": 3, "warm_up_steps": 100, "model_train_every": 150}
KINDS: dict[str, tuple[str, str | None, dict[str, Any]]] = {
    "rollout": ("ppo", "CartPole-v1", ROLLOUT | {"value_func_train_iter": 2}),
    "replay": ("dqn", "CartPole-v1", REPLAY | WIDE_ROWS | {"prioritised": True, "n_step": 3}),
    "recurrent": (
        "rdpg",
        "Pendulum-v1",
        REPLAY | {"recurrent_size": 8, "sequence_length": 4, "burn_in": 1, "replay_size": 3000},
    ),
    "model-based": ("mpc", "Pendulum-v1", MODEL | PLANS),
    "fixed-data": ("bc", None, SMALL | {"train_iter": 20, "eval_episodes": 0}),
    "in-graph": ("dqn", "baconian/CartPole-v1", REPLAY | {"replay_size": 3000}),
}


def run_command(arguments: list[str]) -> None:
    sys.exit(main_of_cli([*arguments, "--quiet"]))


def start(*arguments: object) -> BaseProcess:
    """A `baconian` command, forked from a process that has imported TensorFlow, to save time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["baconian.experiment", "baconian.algo.ppo"])
    process = context.Process(target=run_command, args=(list(map(str, arguments)),))
    process.start()
    return process


def write_spec(folder: Path, kind: str, kills: int, xla: bool) -> Path:
    algorithm, env, config = KINDS[kind]
    config = COMMON | config | {"xla": xla}
    if env is None:
        rows, config["data"] = np.random.default_rng(0).normal(size=(500, 3)), f"{folder}/log.csv"
        np.savetxt(config["data"], rows, delimiter=",", header="obs,action,reward", comments="")
    steps = STEPS_FOR_A_KILL * (kills + 3)
    spec = {"algorithm": algorithm, "env": env, "steps": steps, "config": config}
    (folder / "spec.json").write_text(json.dumps(spec))
    return folder / "spec.json"


def wait_for(condition: Callable[[], object], process: BaseProcess) -> None:
    while not condition():
        if process.exitcode is not None:
            raise SystemExit(f"The run ended before its kill, with status {process.exitcode}.")
        time.sleep(0.004)


def kill(process: BaseProcess, run: Path, in_a_save: bool, rng: random.Random) -> bool:
    """Gives whether a checkpoint was being written."""

    def status_written() -> int:
        return (run / "run.json").stat().st_mtime_ns if (run / "run.json").exists() else 0

    def saved() -> int:
        return max((int(path.name[5:]) for path in run.glob("checkpoints/step-*")), default=0)

    def is_saving() -> bool:
        return any(run.glob("checkpoints/.saving-*"))

    try:
        earlier = status_written()
        wait_for(lambda: status_written() != earlier, process)  # It has built its graph.
        # By the run's own progress too, so that a fast machine does not finish it early.
        deadline, goal = time.monotonic() + rng.uniform(0, 8), saved() + rng.randrange(1, 200)
        wait_for(lambda: time.monotonic() > deadline or saved() >= goal, process)
        if in_a_save:
            wait_for(is_saving, process)
        time.sleep(rng.uniform(0, 0.03))
    finally:
        process.kill()
        process.join()
    return is_saving()


def logs_of(run: Path) -> dict[str, Any]:
    with (run / "progress.csv").open() as file:
        progress = [row | {"seconds": ""} for row in csv.DictReader(file)]
    return {"episodes.csv": (run / "episodes.csv").read_text(), "progress.csv": progress}


def what_differs(killed: Path, whole: Path) -> list[str]:
    """In both logs, and in the weights, optimisers, scalers, streams and stored steps."""
    from baconian.testing.contract import differences

    ours, theirs = logs_of(killed), logs_of(whole)
    with baconian.load(killed) as first, baconian.load(whole) as second:
        state = [path for path in differences(first.algo, second.algo) if "status" not in path]
    return [name for name in ours if ours[name] != theirs[name]] + state


def try_kind(kind: str, kills: int, xla: bool, rng: random.Random) -> tuple[int, list[str]]:
    """Gives how many of the kills came inside a save, and what differs in the end."""

    def finish(*command: object) -> None:
        (process := start(*command)).join()
        if process.exitcode:
            raise SystemExit(f"{command[0]} failed with status {process.exitcode}.")

    with tempfile.TemporaryDirectory() as name:
        spec = write_spec(Path(name), kind, kills, xla)
        whole, killed = Path(name, "whole"), Path(name, "killed")
        finish("train", spec, "--out", whole)
        commands = [("train", spec, "--out", killed), *[("resume", killed)] * (kills - 1)]
        saves_hit = sum(
            kill(start(*command), killed, number % 2 == 1, rng)
            for number, command in enumerate(commands)
        )
        finish("resume", killed)
        return saves_hit, what_differs(killed, whole)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=60, help="in all")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seed", type=int, default=0, help="of the times")
    parser.add_argument("--plain", action="store_true", help="without XLA, which starts sooner")
    arguments = parser.parse_args()
    rng, kinds, are_equal = random.Random(arguments.seed), arguments.only, True
    kills = math.ceil(arguments.kills / len(kinds))
    print("| Training | Algorithm | Kills | Inside a save | Differs in |\n|---|---|--:|--:|---|")
    for kind in kinds:
        saves_hit, different = try_kind(kind, kills, not arguments.plain, rng)
        found, are_equal = ", ".join(different) or "nothing", are_equal and not different
        print(f"| {kind} | `{KINDS[kind][0]}` | {kills} | {saves_hit} | {found} |", flush=True)
    sys.exit(not are_equal)


if __name__ == "__main__":
    main()
