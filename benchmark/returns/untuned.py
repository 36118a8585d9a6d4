"""Runs Stable-Baselines3's defaults on the suite `untuned`, and compares them with our runs of it.

Both libraries' returns go to `results/untuned/`. A run of theirs that is there is not made again.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

import baconian
from baconian.common.files import write_json
from baconian.study.report import Figures
from baconian.study.statistics import estimate
from baconian.study.suite import Entry, load_suite
from benchmark.shared.peers import BENCHMARK, PEERS, PROGRAMS, peers_python

OURS, THEIRS = (BENCHMARK / "results" / "untuned" / f"{name}.json" for name in ("baconian", "sb3"))
SOLVED = {
    "CartPole-v1": 475,
    "Acrobot-v1": -100,
    "LunarLander-v3": 200,
    "Taxi-v4": 7,
    "FrozenLake-v1": 0.7,
    "Blackjack-v1": -0.1,
    "Pendulum-v1": -200,
    "InvertedPendulum-v5": 950,
    "InvertedDoublePendulum-v5": 9100,
    "Reacher-v5": -5,
    "Pusher-v5": -30,
    "LunarLanderContinuous-v3": 200,
}
_RANDOM_EPISODES = 200


def their_returns(
    entries: list[Entry], seeds: dict[str, int], python: Path
) -> dict[str, list[float]]:
    """As many as `seeds` gives for each entry's label."""
    returns = json.loads(THEIRS.read_bytes()) if THEIRS.exists() else {}
    for entry in entries:
        done = returns.setdefault(str(entry.label), [])
        for seed in range(len(done), seeds[str(entry.label)]):
            run = (entry.spec.algorithm, entry.spec.env, entry.spec.steps, entry.episodes, seed)
            command = [str(part) for part in (python, PROGRAMS / "peer_untuned.py", *run)]
            done.append(float(subprocess.check_output(command, text=True).split()[-1]))
            write_json(THEIRS, returns)
    return {label: returns[label][:count] for label, count in seeds.items()}


def our_returns(folder: Path) -> dict[str, list[float]]:
    runs = baconian.results(folder).runs.sort_values("seed").groupby(["name", "task"], sort=False)
    returns = {f"{name} on {task}": own["last"].tolist() for (name, task), own in runs}
    write_json(OURS, returns)
    return returns


def print_tables(entries: list[Entry], libraries: list[dict[str, list[float]]]) -> None:
    print("| Name | Task | Steps | Solved at | baconian | SB3 |\n|---|---|--:|--:|--:|--:|")
    for entry in entries:
        label, steps = entry.label, entry.spec.steps
        means = [statistics.mean(each[str(label)]) for each in libraries]
        shown = " | ".join(map(Figures(means), means))
        print(f"| `{label.name}` | {label.task} | {steps:,} | {SOLVED[label.task]:,} | {shown} |")

    floors = {task: random_return(task) for task in SOLVED}

    def scores(entry: Entry, returns: dict[str, list[float]]) -> list[float]:
        floor, mark = floors[entry.label.task], SOLVED[entry.label.task]
        return [(value - floor) / (mark - floor) for value in returns[str(entry.label)]]

    print("\n| Interquartile mean score | baconian | SB3 |\n|---|--:|--:|")
    groups = {
        f"`{e.label.name}`": [x for x in entries if x.label.name == e.label.name] for e in entries
    }
    for name, group in (groups | {"All": entries}).items():
        ours, theirs = (estimate([scores(e, each) for e in group], "iqm") for each in libraries)
        print(f"| {name} | {ours.value:.2f} | {theirs.value:.2f} |")


def random_return(task: str) -> float:
    return baconian.evaluate("random", task, episodes=_RANDOM_EPISODES, seed=0).mean_return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of the finished suite")
    parser.add_argument("--peers", type=Path, default=PEERS)
    arguments = parser.parse_args()
    entries = list(load_suite("untuned").entries)
    ours = our_returns(arguments.folder)
    seeds = {label: len(returns) for label, returns in ours.items()}
    print_tables(entries, [ours, their_returns(entries, seeds, peers_python(arguments.peers))])


if __name__ == "__main__":
    main()
