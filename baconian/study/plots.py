"""Learning curves as matplotlib figures: a row for each task, against steps and against time."""

import contextlib
import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting
from baconian.common.files import PathLike, make_folder, write_atomically
from baconian.common.shell import printable
from baconian.core.run_folder import EVAL_INFO, INFO
from baconian.study.curves import stretches
from baconian.study.records import CUTS
from baconian.study.tables import Results, results

_FORMATS = ("png", "svg", "pdf")
_AXIS_NAMES = {"eval_return": "Evaluation return", "train_return": "Training return"}
# Those of Okabe and Ito that show on white, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = ("", "o", "s", "^", "D")
_STYLE: Any = {
    "text.parse_math": False,  # A name with $ in it stays text.
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.axisbelow": True,
    "font.size": 9,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # The viewer has fonts for scripts that matplotlib's own lacks.
    "svg.hashsalt": "baconian",
}
_WIDTH, _ROW_HEIGHT, _LEGEND_LINE = 10, 3.0, 0.22  # inches
_LABEL_WIDTH = 36  # characters
_MOST_TASKS = 100


def plot(*folders: PathLike, out: PathLike | None = None, metric: str | None = None) -> Figure:
    """Draws the runs at or under `folders`, and writes the figure to `out` if that is given.

    `metric` is a column of `progress.csv` or a name in `info`, by default the return.
    """
    kind = Path(out or "any.png").suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise InappropriateParameterSetting(f"{out} must end in .{', .'.join(_FORMATS)}.")
    tables = results(*folders)
    columns = list(tables.progress.columns[4:])
    if metric is not None and not {metric, EVAL_INFO + metric, INFO + metric} & set(columns):
        names = [*columns, *metric_names(tables.progress)]
        hint = suggestion(metric, names) or f" They log {printable(', '.join(columns))}."
        raise InappropriateParameterSetting(f"No run logs {metric!r}.{hint}")
    if metric is not None and metric not in columns:
        metric = column_to_draw(tables.progress, metric)
    tasks = tables.runs["task"].unique().tolist()
    if len(tasks) > _MOST_TASKS:
        raise InappropriateParameterSetting(
            f"A figure holds {_MOST_TASKS} tasks, not {len(tasks)}."
        )
    figure = draw(tables, tasks, metric)
    if out is not None:
        save_figure(figure, out)
    return figure


def save_figure(figure: Figure, out: PathLike) -> None:
    path = Path(out).expanduser()
    content = rendered(figure, path.suffix.lower().removeprefix("."))
    make_folder(path.parent)
    write_atomically(path, content)


def draw(tables: Results, tasks: Sequence[str], metric: str | None = None) -> Figure:
    summaries = [tables.summary[tables.summary["task"] == task] for task in tasks]
    heights = [max(_ROW_HEIGHT, _LEGEND_LINE * (len(each) + 5)) for each in summaries]
    looks = itertools.cycle(itertools.product(_MARKERS, _COLOURS))
    styles = {
        name: {"color": colour, "marker": marker, "markersize": 4}
        for name, (marker, colour) in zip(tables.summary["name"].unique(), looks, strict=False)
    }
    with styled():
        figure = Figure(figsize=(_WIDTH, sum(heights)), layout="constrained")
        rows = figure.subplots(len(tasks), 2, squeeze=False, sharey="row", height_ratios=heights)
        for axes, task, summary in zip(rows, tasks, summaries, strict=True):
            progress = tables.progress[tables.progress["task"] == task]
            _draw_task(axes, progress, summary, metric or column_to_draw(progress), styles)
    return figure


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=kind, dpi=150)
    return buffer.getvalue()


def metric_names(progress: pd.DataFrame) -> list[str]:
    """The names in `info` for which these rows have a figure."""
    columns = progress.dropna(axis=1, how="all").columns
    return sorted({key.partition("/")[2] for key in columns if key.startswith((INFO, EVAL_INFO))})


def column_to_draw(progress: pd.DataFrame, name: str | None = None) -> str:
    """Of a metric or the return: evaluations, unless they make no curve and training does."""
    pair = ["eval_return", "train_return"] if name is None else [EVAL_INFO + name, INFO + name]
    rows = progress.reindex(columns=["folder", *pair])
    evaluated, trained = rows.groupby("folder")[pair].count().max()
    return pair[evaluated < 2 and trained > evaluated]


def _draw_task(
    axes: Sequence[Axes],
    progress: pd.DataFrame,
    summary: pd.DataFrame,
    metric: str,
    styles: dict[str, dict[str, Any]],
) -> None:
    task = summary["task"].iloc[0]
    rows = progress[progress[metric].abs() < float("inf")]
    in_minutes = rows["seconds"].max() > 300
    rows = rows.assign(time=rows["seconds"] / (60 if in_minutes else 1))
    handles = []
    for name in summary["name"][~summary["rule"]].unique():
        runs = _on_one_clock([run for _, run in rows[rows["name"] == name].groupby("folder")])
        style = styles[name]
        for panel, x in zip(axes, ("step", "time"), strict=True):
            _draw_group(panel, runs, x, metric, style)
        count = {0: "no data", 1: "1 run"}.get(len(runs), f"{len(runs)} runs")
        if metric == "eval_return" and any(CUTS in run and run[CUTS].any() for run in runs):
            count += ", with cut episodes"
        handles.append(Line2D([], [], label=_wrapped(f"{name} ({count})", _LABEL_WIDTH), **style))
    handles += _draw_rules(axes, summary[summary["rule"]], metric, styles)
    if metric in _AXIS_NAMES:
        handles += _draw_references(axes, summary, styles)

    axes[0].set_title(_wrapped(task, 2 * _LABEL_WIDTH), loc="left", fontweight="bold")
    axes[0].set(xlabel="Steps", ylabel=_AXIS_NAMES.get(metric) or _wrapped(metric, _LABEL_WIDTH))
    axes[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    axes[1].set_xlabel("Minutes" if in_minutes else "Seconds")
    axes[1].legend(handles=handles, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    for panel in axes:
        panel.set_xlim(left=0)
        if rows.empty and not summary["rule"].all():
            panel.text(0.5, 0.5, "Nothing logged yet", ha="center", transform=panel.transAxes)


def _on_one_clock(runs: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Time passes at the mean pace of the runs, or the slowest would end the curve alone.

    They need not have logged at the same steps, nor have ended at the same one.
    """
    if not runs:
        return []
    steps = np.unique(np.concatenate([[0], *(run["step"] for run in runs)]))
    times = [np.interp(steps, [0, *run["step"]], [0, *run["time"]], right=np.nan) for run in runs]
    clock = np.cumsum([0, *np.nanmean(np.diff(times), axis=0)])
    return [run.assign(time=np.interp(run["step"], steps, clock)) for run in runs]


def _draw_group(
    panel: Axes, runs: Sequence[pd.DataFrame], x: str, metric: str, style: dict[str, Any]
) -> None:
    """The line is dashed where it lacks some of the runs."""
    curves = [(run[x].to_numpy(float), run[metric].to_numpy(float)) for run in runs]
    for part in stretches(curves) if curves else ():
        is_point, is_whole = len(part.x) == 1, part.runs == len(runs)
        marks = {"marker": style["marker"] or "o"} if is_point else {"markevery": 0.15}
        panel.plot(part.x, part.mean, linestyle="-" if is_whole else "--", **(style | marks))
        if part.band is not None:
            shade = panel.vlines if is_point else panel.fill_between
            shade(part.x, *part.band, color=style["color"], alpha=0.18, linewidth=5 * is_point)


def _draw_rules(
    axes: Sequence[Axes], rules: pd.DataFrame, metric: str, styles: dict[str, dict[str, Any]]
) -> list[Line2D]:
    """Each as a level line, since it does not learn."""
    column = "mean" if metric in _AXIS_NAMES else metric.removeprefix("eval_")
    if not (metric in _AXIS_NAMES or column.startswith(INFO)):
        return []
    keys = []
    for name, level in rules.reindex(columns=["name", column]).dropna().to_numpy():
        style = {"color": styles[name]["color"], "linestyle": "-.", "linewidth": 1.2}
        for panel in axes:
            panel.axhline(level, **style)
        keys.append(Line2D([], [], label=_wrapped(f"{name} (rule)", _LABEL_WIDTH), **style))
    return keys


def _draw_references(
    axes: Sequence[Axes], summary: pd.DataFrame, styles: dict[str, dict[str, Any]]
) -> list[Line2D]:
    """Each name's published return, as a dotted line in its colour."""
    for figure, name in zip(summary["published"], summary["name"], strict=True):
        for panel in axes if pd.notna(figure) else ():
            panel.axhline(figure, color=styles[name]["color"], linestyle=":", linewidth=1)
    key = Line2D([], [], color="0.3", linestyle=":", linewidth=1, label="Published")
    return [key] if summary["published"].notna().any() else []


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" …")


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
