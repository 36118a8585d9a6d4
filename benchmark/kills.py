"""Kills a run with SIGKILL at random times, resumes it each time, and compares it with a whole one.

Every other kill waits for a checkpoint that is being written. Needs Linux or macOS.
"""

import argparse
import csv
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from baconian.cli import main as main_of_cli

STEPS_FOR_A_KILL = 500


def run_command(arguments: list[str]) -> None:
    sys.exit(main_of_cli([*arguments, "--quiet"]))


def start(*arguments: object) -> BaseProcess:
    """A `baconian` command, forked from a process that has imported TensorFlow, to save time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["baconian.experiment"])
    process = context.Process(target=run_command, args=(list(map(str, arguments)),))
    process.start()
    return process


def write_spec(folder: Path, kills: int, is_tiny: bool) -> Path:
    """Prioritised replay that wraps, in two environments that are often in mid-episode."""
    config = {"prioritised": True, "replay_size": 1000, "warm_up_steps": 100, "num_envs": 2}
    config |= {"eval_every": 500, "eval_episodes": 1, "checkpoint_every": 100, "log_every": 64}
    config |= {"train_every": 4, "train_iter": 1 if is_tiny else 8, "xla": not is_tiny}
    env, steps = "CartPole-v1" if is_tiny else "LunarLander-v3", STEPS_FOR_A_KILL * (kills + 2)
    spec = {"algorithm": "dqn", "env": env, "steps": steps, "config": config}
    (folder / "spec.json").write_text(json.dumps(spec))
    return folder / "spec.json"


def wait_for(condition: Callable[[], object], process: BaseProcess) -> None:
    while not condition():
        if process.exitcode is not None:
            raise SystemExit(f"The run ended before its kill, with status {process.exitcode}.")
        time.sleep(0.001)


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
        deadline, goal = time.monotonic() + rng.uniform(0, 8), saved() + rng.randrange(1, 300)
        wait_for(lambda: time.monotonic() > deadline or saved() >= goal, process)
        if in_a_save:
            wait_for(is_saving, process)
        time.sleep(rng.uniform(0, 0.03))
    finally:
        process.kill()
        process.join()
    return is_saving()


def outcome(run: Path) -> dict[str, Any]:
    """The checksums of the last checkpoint's weights, scalers and replay, and both logs."""
    files = json.loads((max(run.glob("checkpoints/step-*")) / "manifest.json").read_text())["files"]
    with (run / "progress.csv").open() as file:
        progress = [row | {"seconds": ""} for row in csv.DictReader(file)]
    return files | {"episodes.csv": (run / "episodes.csv").read_text(), "progress.csv": progress}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="of the times")
    parser.add_argument("--tiny", action="store_true", help="a quicker run, without XLA or Box2D")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as name:
        spec = write_spec(Path(name), arguments.kills, arguments.tiny)
        whole, killed = Path(name, "whole"), Path(name, "killed")
        commands = [("train", spec, "--out", killed), *[("resume", killed)] * arguments.kills]
        saves_hit = sum(
            kill(start(*command), killed, number % 2 == 1, rng)
            for number, command in enumerate(commands[:-1])
        )
        for command in (commands[-1], ("train", spec, "--out", whole)):
            (process := start(*command)).join()
            if process.exitcode:
                raise SystemExit(f"{command[0]} failed with status {process.exitcode}.")
        ours, theirs = outcome(killed), outcome(whole)
    print(f"{arguments.kills} kills, of which {saves_hit} left a checkpoint half written.")
    if different := [key for key in theirs if ours.get(key) != theirs[key]]:
        raise SystemExit(f"The runs differ in {', '.join(different)}.")
    print(f"The runs are equal in {', '.join(theirs)}.")


if __name__ == "__main__":
    main()
