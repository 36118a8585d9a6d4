"""Runs as pandas tables."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from baconian.common.files import PathLike
from baconian.core.run_folder import INFO
from baconian.study.records import RunRecord, find_runs
from baconian.study.statistics import Estimate, estimate

_LAST_INFO = f"last_{INFO}"
_GROUP = ["name", "task", "steps"]
_NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan)
_CUTS = ("cut_episodes", "last_cut_episodes")
_ESTIMATES = [f"{name}{end}" for name in ("mean", "iqm") for end in ("", "_low", "_high")]


def results(*folders: PathLike) -> "Results":
    """The tables of all the runs at or under `folders`, whether a suite made them or not."""
    return Results(find_runs(folders or ["."]))


class Results:
    """Tables of runs. Not built directly. `out` is the suite's folder, if one has just run."""

    def __init__(self, records: Sequence[RunRecord], out: Path | None = None) -> None:
        self.records, self.out = records, out

    @functools.cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run, with the mean returns of its `best` and its `last` checkpoint.

        Their metrics are `info/NAME` and `last_info/NAME`.
        """
        numbers = ("best", "last", "random", "target", "published", "seconds")
        return pd.DataFrame(map(_row_of, self.records)).astype(dict.fromkeys(numbers, float))

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each name, task and length, over the `best` returns of its finished runs."""
        rows = []
        for (name, task, steps), runs in self.runs.groupby(_GROUP, sort=False):
            finished, first = runs[runs["status"] == "finished"], runs.iloc[0]
            returns = finished["best"].dropna()  # A run may have made no evaluation.
            rows.append(
                {"name": name, "task": task, "steps": steps}
                | {"runs": len(runs), "finished": len(finished)}
                | _estimates([returns] if len(returns) else [])
                | {"last_mean": finished["last"].mean(), "seconds": finished["seconds"].mean()}
                | {key: int(finished[key].sum()) for key in _CUTS}
                | {key: first[key] for key in ("rule", "target", "published", "source")}
                | {key: finished[key].mean() for key in runs if str(key).startswith(INFO)}
            )
        return pd.DataFrame(rows)

    @functools.cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each of `summary` and each metric, over the finished runs that have it."""
        columns = [str(key) for key in self.runs if str(key).startswith((INFO, _LAST_INFO))]
        names = sorted({key.partition("/")[2] for key in columns})
        rows = []
        for group, runs in self.runs[self.runs["status"] == "finished"].groupby(_GROUP, sort=False):
            for name in names:
                both = runs.reindex(columns=[INFO + name, _LAST_INFO + name])
                best, last = (values.dropna() for _, values in both.items())
                if len(best) or len(last):
                    rows.append(
                        dict(zip(_GROUP, group, strict=True))
                        | {"metric": name, "runs": len(best), "last_mean": last.mean()}
                        | _estimates([best] if len(best) else [])
                        | {key: int(runs[key].sum()) for key in _CUTS}
                    )
        keys = [*_GROUP, "metric", "runs", *_ESTIMATES, "last_mean", *_CUTS]
        return pd.DataFrame(rows, columns=keys)

    @functools.cached_property
    def aggregate(self) -> pd.DataFrame:
        """A row for each name, over the scores of all its tasks.

        A score is 0 at a random policy's return, and 1 at the task's highest published return, or
        else its highest target, or else its best run. Only a suite's runs have one.
        """
        runs = self.runs[(self.runs["status"] == "finished") & self.runs["random"].notna()]
        by_task = runs.groupby("task")
        tops = [by_task[key].transform("max") for key in ("published", "target", "best")]
        floor = by_task["random"].transform("mean")
        span = tops[0].fillna(tops[1]).fillna(tops[2]) - floor
        scored = runs.assign(score=(runs["best"] - floor) / span)[span > 0]
        rows = [
            {"name": name, "tasks": own["task"].unique().tolist(), "runs": len(own)}
            | _estimates([scores for _, scores in own.groupby(["task", "steps"])["score"]])
            | {"cut_episodes": int((own["cut_episodes"] + own["random_cut_episodes"]).sum())}
            for name, own in scored.groupby("name", sort=False)
        ]
        return pd.DataFrame(rows, columns=["name", "tasks", "runs", *_ESTIMATES, "cut_episodes"])

    @functools.cached_property
    def progress(self) -> pd.DataFrame:
        """The rows of every `progress.csv`."""
        return self._joined([record.progress for record in self.records])

    @functools.cached_property
    def episodes(self) -> pd.DataFrame:
        """The rows of every `episodes.csv`."""
        return self._joined([record.episodes for record in self.records])

    def __repr__(self) -> str:
        return repr(self.summary.drop(columns="source"))

    def _joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        names = ["name", "task", "seed", "folder"]
        keys = list(self.runs[names].itertuples(index=False, name=None))
        joined = pd.concat(tables, keys=keys, names=names)
        return joined.drop(columns=names, errors="ignore").reset_index(names).reset_index(drop=True)


def _row_of(record: RunRecord) -> dict[str, Any]:
    label, outcome = record.label, record.outcome
    best, last = record.score("best"), record.score("last")
    error = record.notes.get("error") or record.status.get("error")
    return {
        "name": label.name,
        "task": label.task,
        "rule": record.spec.is_rule,
        "seed": record.spec.seed,
        "status": _status_of(record),
        "steps": record.status.get("steps") or record.spec.steps,
        "seconds": record.progress["seconds"].max(),
        "best": best.mean_return,
        "last": last.mean_return,
        "random": outcome and outcome["random_return"],
        "target": label.target,
        "published": label.published,
        "source": label.source,
        "cut_episodes": best.cut_episodes,
        "last_cut_episodes": last.cut_episodes,
        "random_cut_episodes": outcome.get("random_cut_episodes", 0) if outcome else 0,
        "warnings": record.warnings,
        "error": error,
        "folder": str(record.folder),
        **{INFO + name: mean for name, mean in best.metrics.items()},
        **{_LAST_INFO + name: mean for name, mean in last.metrics.items()},
    }


def _status_of(record: RunRecord) -> str:
    if record.notes.get("error"):
        return "failed"
    if record.spec.is_rule:
        return "finished" if record.outcome else "waiting"
    status = record.status.get("status", "waiting")
    is_unjudged = record.notes and not record.notes.get("outcome")
    return "stopped" if status == "finished" and is_unjudged else status


def _estimates(tasks: Sequence[ArrayLike]) -> dict[str, float]:
    mean, iqm = (estimate(tasks, "mean"), estimate(tasks, "iqm")) if tasks else [_NO_ESTIMATE] * 2
    return dict(zip(_ESTIMATES, (*mean, *iqm), strict=True))
