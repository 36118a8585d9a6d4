"""Times PPO in baconian and Stable-Baselines3, from the command's start to a solved task.

Imports, compiling and evaluations all count. The libraries take turns, on an idle machine.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from baconian.study.plots import save_figure, styled
from benchmark.peers.racer import COURSES
from benchmark.shared.peers import PEERS, PROGRAMS, peers_python

LOOKS = {"baconian": ("baconian", "#0072b2"), "sb3": ("Stable-Baselines3", "#d55e00")}


class Mark(NamedTuple):
    seconds: float
    step: int
    mean_return: float


Runs = dict[str, list[list[Mark]]]


def run(python: Path, library: str, task: str, seed: int) -> list[Mark]:
    command = [str(python), str(PROGRAMS / "racer.py"), library, task, str(seed)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = process.stdout or ()
        marks = [Mark(time.perf_counter() - started, *json.loads(line)) for line in lines]
    if process.returncode:
        raise SystemExit(f"{command} failed.")
    return marks


def finish(marks: list[Mark], task: str) -> tuple[float, float]:
    """The seconds and the steps that solving took, or infinities."""
    solved = (mark[:2] for mark in marks if mark.mean_return >= COURSES[task].solved)
    return next(solved, (math.inf, math.inf))


def print_table(runs: Runs, task: str) -> None:
    print("| Library | Seconds, median (by seed) | Steps, median |", "|---|---|---|", sep="\n")
    for library, seeds in runs.items():
        seconds, steps = zip(*(finish(marks, task) for marks in seeds), strict=True)
        by_seed = " / ".join(f"{each:.1f}" for each in seconds)
        median_seconds, median_steps = statistics.median(seconds), statistics.median(steps)
        print(f"| {library} | {median_seconds:.1f} ({by_seed}) | {median_steps:,.0f} |")


def draw(runs: Runs, task: str) -> Figure:
    with styled():
        figure = Figure(figsize=(6, 3), layout="constrained")
        axes = figure.subplots()
        for library, seeds in runs.items():
            label, colour = LOOKS[library]
            for marks in seeds:
                seconds, _, returns = zip(*marks, strict=True)
                (line,) = axes.plot(seconds, returns, color=colour, marker="o", markevery=[-1])
            line.set_label(label)
        axes.axhline(COURSES[task].solved, color="0.3", linestyle=":", linewidth=1, label="Solved")
        axes.set_title(f"PPO on {task}, a line for each seed", loc="left", fontweight="bold")
        axes.set(xlabel="Seconds from the command's start", ylabel="Evaluation return")
        axes.set_xlim(left=0)
        axes.legend(frameon=False, loc="lower right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=COURSES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--peers", type=Path, default=PEERS)
    parser.add_argument("--plot", type=Path, help="a .png, .svg or .pdf file for the curves")
    arguments = parser.parse_args()
    pythons = {"baconian": Path(sys.executable), "sb3": peers_python(arguments.peers)}

    runs: Runs = {library: [] for library in pythons}
    for seed in arguments.seeds:
        for library, python in pythons.items():
            runs[library].append(run(python, library, arguments.task, seed))
            print(library, f"{seed=}", runs[library][-1][-1], file=sys.stderr)
    print_table(runs, arguments.task)
    if arguments.plot:
        save_figure(draw(runs, arguments.task), arguments.plot)


if __name__ == "__main__":
    main()
