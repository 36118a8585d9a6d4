"""Writes the benchmark pages' tables of suites and of speed from benchmark/results.

Given the folders of finished suites, it first takes their summaries, and draws their plots. A
folder that holds a part of a suite replaces those rows alone.
"""

import json
import operator
import re
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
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

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs" / "background" / "benchmarks"
SUMMARIES = ROOT / "benchmark" / "results"
TABLE = re.compile(r"(<!-- suite (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
SPEED_TABLE = re.compile(r"(<!-- speed -->\n).*?(<!-- end -->)", re.DOTALL)
OUT_OPTION = re.compile(r" --out[ =]('[^']*'|\S+)")
PLOTTED_TASKS = {
    "atari": ["Pong"],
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

Timings = list[dict[str, Any]]


def take(folder: Path) -> None:
    summary = json.loads((folder / RESULTS).read_bytes())
    suite = summary["suite"]
    if suite not in PLOTTED_TASKS:
        raise SystemExit(f"{folder} holds {suite}, not one of {', '.join(PLOTTED_TASKS)}.")
    results, path = baconian.results(folder), SUMMARIES / f"{suite}.json"
    held = Counter(results.summary["task"])
    lacking = Counter(entry.label.task for entry in load_suite(suite).entries) - held
    if not lacking or not path.exists():
        summary["command"] = OUT_OPTION.sub("", summary["command"])  # It names a private folder.
    else:
        summary = with_rows_of(summary, json.loads(path.read_bytes()))
    plotted = PLOTTED_TASKS[suite]
    if plotted and lacking.keys().isdisjoint(plotted):
        save_figure(draw(results, plotted), SUMMARIES / f"{suite}.png")
    elif not held.keys().isdisjoint(plotted):
        print(f"The plot is drawn only from a folder with every entry on {' and '.join(plotted)}.")
    write_json(path, summary)


def with_rows_of(part: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """The rows that `part` replaces carry its date. Scores over all the tasks no longer hold."""
    entry_of = operator.itemgetter("name", "task", "steps")
    order = [entry_of(row) for row in stored["summary"] + part["summary"]]
    again = {entry_of(row) for row in part["summary"]}
    merged: dict[str, Any] = stored | {"aggregate": []}
    for table in ("summary", "runs", "metrics"):
        kept = [row for row in stored.get(table, []) if entry_of(row) not in again]
        new = [row | {"date": part["date"]} for row in part[table]]
        merged[table] = sorted(kept + new, key=lambda row: order.index(entry_of(row)))
    return merged


def table(suite: str) -> str:
    stored = json.loads((SUMMARIES / f"{suite}.json").read_bytes())
    results: Any = SimpleNamespace(**{k: pd.DataFrame(stored[k]) for k in ("runs", "summary")})
    unwanted = ["IQM", "Target"]
    if results.summary["published"].isna().all():
        unwanted.append("Published")
    return as_markdown([returns_table(results).without(*unwanted), *source_notes(results)])


def median(timings: Timings, key: str = "steps_per_second") -> float:
    return statistics.median(timing[key] for timing in timings)


def best_of_each_library(timings: Timings) -> dict[str, Timings]:
    """Each library's rounds at the count of threads that gave its highest median."""
    rounds: dict[str, dict[int, Timings]] = {}
    for timing in timings:
        rounds.setdefault(timing["library"], {}).setdefault(timing["threads"], []).append(timing)
    return {library: max(own.values(), key=median) for library, own in rounds.items()}


def speed_rows(path: Path) -> Iterator[list[str]]:
    best = best_of_each_library(json.loads(path.read_bytes())["timings"])
    yardstick = next(median(best[library]) for library in best if library.startswith("sb3"))
    for library, timings in best.items():
        speeds = [timing["steps_per_second"] for timing in timings]
        spread = f" ({min(speeds):,.0f} to {max(speeds):,.0f})" if len(speeds) > 1 else ""
        is_ours = library == "baconian"
        yield [
            f"`{path.stem}`" if is_ours else "",
            library if is_ours else f"{library} {timings[0]['version']}",
            str(timings[0]["threads"]),
            f"{median(timings):,.0f}{spread}",
            f"{median(timings) / yardstick:.2f}",
            f"{median(timings, 'start_up_seconds'):.0f} s",
            f"{max(timing['peak_megabytes'] for timing in timings):,.0f} MB",
        ]


def speed_table() -> str:
    header = ["Workload", "Library", "Threads", "Steps/s, median (range)", "Times SB3"]
    rows = [[*header, "Start-up", "Peak memory"], ["---"] * 2 + ["--:"] * 5]
    for path in sorted((SUMMARIES / "speed").glob("*.json"), key=lambda path: path.stem):
        rows += speed_rows(path)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def with_tables(text: str) -> str:
    text = TABLE.sub(lambda found: f"{found[1]}\n{table(found[2])}\n{found[3]}", text)
    return SPEED_TABLE.sub(lambda found: f"{found[1]}\n{speed_table()}\n{found[2]}", text)


def pages() -> dict[Path, str]:
    return {path: with_tables(path.read_text(encoding="utf-8")) for path in FOLDER.glob("*.md")}


if __name__ == "__main__":
    for name in sys.argv[1:]:
        take(Path(name))
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
