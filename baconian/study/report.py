"""A suite's report, as `results.json`, `report.md` and `report.html`."""

import base64
import datetime
import json
import math
import sys
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from baconian.common.files import write_atomically, write_json
from baconian.common.shell import command_line
from baconian.study.pages import Block, Code, Heading, Picture, Table, Text, as_html, as_markdown
from baconian.study.plots import column_to_draw, draw, metric_names, rendered
from baconian.study.statistics import CONFIDENCE, RESAMPLES
from baconian.study.suite import Suite
from baconian.study.tables import Results

RESULTS, MARKDOWN, HTML = "results.json", "report.md", "report.html"
_FORMAT_VERSION = 1
_INTERVAL = f"{CONFIDENCE:.0%} interval"
_METHOD = (
    "A return is the mean of greedy episodes on fresh environment seeds, from the checkpoint that "
    "the run's own evaluations chose as best, or else from its last. IQM is the mean of the middle "
    "half of the runs. "
    f"Intervals are percentiles of {RESAMPLES:,} bootstrap draws of the runs. With under ten runs "
    "they are too narrow, and one run has none. Runs that failed are left out."
)
_RULES = "A rule takes no steps of training, and plays the same episodes as a run of its seed."
_METRICS = (
    "A run's figure is the mean over those of the same episodes whose info had the metric. Runs "
    "without it are left out."
)
_MOST_METRIC_CURVES = 4  # for each task
_SCORES = (
    "A score is 0 at a random policy's return, and 1 at the task's highest published return, or "
    "else its highest target, or else its best run. Runs are drawn within each task, and tasks "
    "count equally. Compare only rows with the same tasks."
)
_CURVES = (
    f"The mean over runs, with its {_INTERVAL}. The line is dashed where it lacks some runs. "
    "Time starts with a run's first step, and includes compiling and evaluations."
)
_CUT_MARK = "*"
_CUT = (
    f"{_CUT_MARK} It rests on episodes that were cut at eval_episode_limit, and so are not whole."
)

Row = dict[Hashable, Any]


def write_report(results: Results, suite: Suite, out: Path) -> None:
    facts = _facts(results)
    runs = results.runs.assign(
        folder=[Path(folder).relative_to(out).as_posix() for folder in results.runs["folder"]]
    )
    tables = {"summary": results.summary, "aggregate": results.aggregate, "runs": runs}
    tables["metrics"] = results.metrics
    about = {
        "format_version": _FORMAT_VERSION,
        "suite": suite.name,
        "description": suite.description,
    }
    write_json(out / RESULTS, about | facts | {name: _rows(t) for name, t in tables.items()})

    title: list[Block] = [Heading(f"Benchmark: {suite.name}", 1), Text(suite.description)]
    figures = [*title, *_returns(results), *_metrics(results), *_scores(results)]
    figures += [*_failures(runs), *_warnings(runs)]
    markdown = as_markdown([*figures, *_set_up(facts)])
    html = as_html(suite.name, [*figures, *_curves(results), *_set_up(facts)])
    for name, text in ((MARKDOWN, markdown), (HTML, html)):
        write_atomically(out / name, text.encode(errors="backslashreplace"))


def returns_table(results: Results) -> Table:
    """Published figures are numbered by their sources, as in `source_notes`."""
    sources, rows = _sources(results), []
    finished = results.runs[results.runs["status"] == "finished"]
    for row in _rows(results.summary):
        own = finished[(finished["name"] == row["name"]) & (finished["task"] == row["task"])]
        shown = Figures([*own["best"], *own["last"]])
        target, published = row["target"], row["published"]
        is_missed = target is not None and not (len(own) and row["mean"] >= target)
        rows.append(
            [
                row["name"],
                row["task"],
                f"{row['steps']:,}",
                " / ".join(shown(run["best"]) + _mark(run) for run in _rows(own))
                + _not_finished(row),
                shown.with_interval(row, "mean"),
                shown.with_interval(row, "iqm"),
                shown(row["last_mean"]) + _mark(row, "last_cut_episodes"),
                "" if target is None else f"{target:,g}{', missed' if is_missed else ''}",
                "" if published is None else f"{published:,g} [{sources.index(row['source']) + 1}]",
                "" if row["seconds"] is None else f"{row['seconds'] / 60:.1f}",
            ]
        )
    header = ["Name", "Task", "Steps", "By seed", f"Mean ({_INTERVAL})", f"IQM ({_INTERVAL})"]
    header += ["Last checkpoint", "Target", "Published", "Minutes a run"]
    return Table(header, rows, text_columns=2)


def metrics_table(results: Results) -> Table:
    rows = []
    for row in _rows(results.metrics):
        shown = Figures(row[key] or 0 for key in ("mean", "last_mean"))
        rows.append(
            [
                *(row["name"], row["task"], row["metric"], str(row["runs"])),
                *(shown.with_interval(row, key) for key in ("mean", "iqm")),
                shown(row["last_mean"]) + _mark(row, "last_cut_episodes"),
            ]
        )
    header = ["Name", "Task", "Metric", "Runs", f"Mean ({_INTERVAL})", f"IQM ({_INTERVAL})"]
    return Table([*header, "Last checkpoint"], rows, text_columns=3)


def source_notes(results: Results) -> list[Text]:
    return [Text(f"[{number}] {source}") for number, source in enumerate(_sources(results), 1)]


def cut_notes(results: Results) -> list[Text]:
    """What the mark on a figure means, if any has it."""
    is_marked = results.runs.filter(regex=r"^\w*cut_episodes$").to_numpy().any()
    return [Text(_CUT)] if is_marked else []


class Figures:
    """Writes numbers with the decimals that give the largest of `values` three digits."""

    def __init__(self, values: Iterable[float]) -> None:
        largest = max(map(abs, values), default=0) or 100
        self._decimals = min(max(2 - math.floor(math.log10(largest)), 0), 6)

    def __call__(self, value: float | None) -> str:
        return "" if value is None else f"{value:z,.{self._decimals}f}"

    def with_interval(self, row: Row, key: str) -> str:
        low, high = row[f"{key}_low"], row[f"{key}_high"]
        interval = "" if low is None else f" ({self(low)} to {self(high)})"
        return self(row[key]) + _mark(row) + interval


def _mark(row: Row, count: str = "cut_episodes") -> str:
    return _CUT_MARK if row.get(count, 0) else ""


def _not_finished(row: Row) -> str:
    count = row["runs"] - row["finished"]
    return f"{', ' if row['finished'] else ''}{count} failed" if count else ""


def _sources(results: Results) -> list[str]:
    return results.summary["source"].dropna().unique().tolist()


def _returns(results: Results) -> list[Block]:
    notes = [*cut_notes(results), *source_notes(results)]
    rules = [Text(_RULES)] if results.runs["rule"].any() else []
    return [Heading("Returns"), Text(_METHOD), *rules, returns_table(results), *notes]


def _metrics(results: Results) -> list[Block]:
    table = metrics_table(results)
    aims = dict.fromkeys(
        f"For {record.label}, the best checkpoint is that with the "
        f"{'lowest' if record.aim.is_low_good else 'highest'} {record.aim.metric}."
        for record in results.records
        if record.aim.metric is not None and not record.spec.is_rule
    )
    return [Heading("Metrics"), Text(_METRICS), table, *map(Text, aims)] if table.rows else []


def _scores(results: Results) -> list[Block]:
    shown = Figures([1])
    rows = [
        [
            *(row["name"], ", ".join(row["tasks"]), str(row["runs"])),
            *(shown.with_interval(row, key) for key in ("mean", "iqm")),
        ]
        for row in _rows(results.aggregate)
        if len(row["tasks"]) > 1
    ]
    header = ["Name", "Tasks", "Runs", f"Mean score ({_INTERVAL})", f"IQM score ({_INTERVAL})"]
    return [Heading("Across tasks"), Text(_SCORES), Table(header, rows, 2)] if rows else []


def _failures(runs: pd.DataFrame) -> list[Block]:
    keys = ("name", "task", "seed", "error", "folder")
    rows = [[str(row[key]) for key in keys] for row in _rows(runs[runs["status"] == "failed"])]
    header = [key.capitalize() for key in keys]
    return [Heading("Failed runs"), Table(header, rows, len(keys))] if rows else []


def _warnings(runs: pd.DataFrame) -> list[Block]:
    seeds: dict[tuple[str, str, str], list[str]] = {}
    for run in _rows(runs):
        for message in run["warnings"]:
            seeds.setdefault((run["name"], run["task"], message), []).append(str(run["seed"]))
    rows = [[name, task, ", ".join(own), message] for (name, task, message), own in seeds.items()]
    header = ["Name", "Task", "Seeds", "Warning"]
    return [Heading("Warnings"), Table(header, rows, len(header))] if rows else []


def _curves(results: Results) -> list[Block]:
    blocks: list[Block] = [Heading("Learning curves"), Text(_CURVES)]
    for task in results.runs["task"].unique():
        for column in (None, *_metric_columns(results, task)):
            image = base64.b64encode(rendered(draw(results, [task], column), "svg")).decode()
            description = f"{column or 'Learning curves'} on {task}"
            blocks.append(Picture(f"data:image/svg+xml;base64,{image}", description))
    return blocks


def _metric_columns(results: Results, task: str) -> list[str]:
    """A few to draw, and first those that a setting names."""
    progress = results.progress[results.progress["task"] == task]
    records = [record for record in results.records if record.label.task == task]
    chosen = {record.aim.metric for record in records}
    summed = {name for record in records for name in record.spec.config["sum_info"]}
    names = sorted(metric_names(progress), key=lambda x: (x not in chosen, x not in summed))
    return [column_to_draw(progress, name) for name in names[:_MOST_METRIC_CURVES]]


def _facts(results: Results) -> dict[str, Any]:
    """Versions and hardware are those of the runs, which may have been made elsewhere."""
    records = [record for record in results.records if record.outcome]
    versions = {json.dumps(record.status.get("versions", {})) for record in records}
    hardware = {f"{r.notes['outcome']['machine']}, on {r.status.get('device')}" for r in records}
    program = Path(sys.argv[0])
    is_ours = program.stem == "baconian" or program.parts[-2:] == ("baconian", "__main__.py")
    return {
        "command": command_line("baconian" if is_ours else program.name, *sys.argv[1:]),
        "date": datetime.date.today().isoformat(),
        "episodes": sorted({len(r.notes["outcome"]["last"]["returns"]) for r in records}),
        "hardware": sorted(hardware),
        "versions": [json.loads(each) for each in sorted(versions)],
    }


def _set_up(facts: dict[str, Any]) -> list[Block]:
    versions = [", ".join(map(" ".join, each.items())) for each in facts["versions"]]
    rows = [
        ["Date", facts["date"]],
        ["Episodes in a return", " or ".join(map(str, facts["episodes"]))],
        *(["Hardware", each] for each in facts["hardware"]),
        *(["Versions", each] for each in versions),
    ]
    return [Heading("Set-up"), Code(facts["command"]), Table(["What", "Value"], rows, 2)]


def _rows(table: pd.DataFrame) -> list[Row]:
    """With None for what is missing, since JSON has no NaN."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
