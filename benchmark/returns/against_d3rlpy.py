"""Trains `iql` and `td3-bc` in both libraries, on the HalfCheetah replay of record_data.py.

Speed counts from the thousandth update. Ours runs with its defaults, and with d3rlpy's networks.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

import baconian
from baconian.common.machine import core_allowance
from benchmark.shared.peers import PEERS, PROGRAMS, peers_python

ENV, DATA, UPDATES, EPISODES = "HalfCheetah-v5", "runs/data/HalfCheetah-v5-replay.npz", 20_000, 10


def ours(algorithm: str, **settings: object) -> tuple[float, float]:
    config = {"data": DATA, "eval_episodes": 0, **settings}
    with (
        tempfile.TemporaryDirectory() as out,
        baconian.train(algorithm, ENV, UPDATES, 0, out, config, quiet=True) as agent,
    ):
        first, *_, last = pd.read_csv(Path(out, "progress.csv")).to_dict("records")
        pace = (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
        return agent.evaluate(EPISODES).mean_return, pace


def theirs(algorithm: str, python: Path) -> tuple[float, float]:
    run = (algorithm, ENV, DATA, UPDATES, EPISODES, core_allowance())
    command = [str(part) for part in (python, PROGRAMS / "peer_d3rlpy.py", *run)]
    mean, pace = subprocess.check_output(command, text=True).split()[-2:]
    return float(mean), float(pace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=PEERS)
    python = peers_python(parser.parse_args().peers)
    print("| Algorithm | Library | Return | Updates/s | Times d3rlpy |\n|---|---|--:|--:|--:|")
    for algorithm in ("iql", "td3-bc"):
        rows = {
            "baconian, 256x256": ours(algorithm, hidden_sizes=[256, 256]),
            "baconian": ours(algorithm),
            "d3rlpy, 256x256": (peer := theirs(algorithm, python)),
        }
        for name, (mean, pace) in rows.items():
            print(f"| `{algorithm}` | {name} | {mean:,.0f} | {pace:,.0f} | {pace / peer[1]:.2f} |")


if __name__ == "__main__":
    main()
