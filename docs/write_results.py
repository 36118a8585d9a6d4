"""Writes the suites' tables in benchmarks.md from the summaries in benchmark/results.

Given the folders of finished suites, it first takes their summaries, and draws their plots.
"""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

import baconian
from baconian.common.files import write_json
from baconian.study.pages import as_markdown
from baconian.study.plots import draw, save_figure
from baconian.study.report import RESULTS, returns_table, source_notes
from baconian.study.suite import load_suite

PAGE = Path(__file__).with_name("benchmarks.md")
SUMMARIES = PAGE.parent.parent / "benchmark" / "results"
TABLE = re.compile(r"(<!-- suite (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
OUT_OPTION = re.compile(r" --out[ =]('[^']*'|\S+)")
PLOTTED_TASKS = {
    "classic": ["LunarLander-v3"],
    "dm-control": [],
    "exploration": ["SixRooms-v0", "CombinationLock-v0"],
    "far-rewards": [],
    "fixed-data": [],
    "goals": [],
    "images": [],
    "memory": ["PendulumAngle-v0"],
    "model-based": ["Pendulum-v1"],
    "mujoco": ["HalfCheetah-v5", "Hopper-v5"],
    "practical": ["Taxi-v4"],
}


def take(folder: Path) -> None:
    summary = json.loads((folder / RESULTS).read_bytes())
    suite = summary["suite"]
    if suite not in PLOTTED_TASKS:
        raise SystemExit(f"{folder} holds {suite}, not one of {', '.join(PLOTTED_TASKS)}.")
    results = baconian.results(folder)
    if len(results.summary) < len(load_suite(suite).entries):
        raise SystemExit(f"{folder} holds only a part of {suite}.")
    if tasks := PLOTTED_TASKS[suite]:
        save_figure(draw(results, tasks), SUMMARIES / f"{suite}.png")
    summary["command"] = OUT_OPTION.sub("", summary["command"])  # It names a private folder.
    write_json(SUMMARIES / f"{suite}.json", summary)


def table(suite: str) -> str:
    stored = json.loads((SUMMARIES / f"{suite}.json").read_bytes())
    results: Any = SimpleNamespace(**{k: pd.DataFrame(stored[k]) for k in ("runs", "summary")})
    return as_markdown([returns_table(results).without("IQM"), *source_notes(results)])


def page() -> str:
    text = PAGE.read_text(encoding="utf-8")
    return TABLE.sub(lambda found: f"{found[1]}\n{table(found[2])}\n{found[3]}", text)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        take(Path(name))
    PAGE.write_text(page(), encoding="utf-8")
