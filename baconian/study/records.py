"""Reading run folders, and the file in which a suite notes each run's label and outcome."""

import dataclasses
import functools
import io
import itertools
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from baconian.common.error import LogPathOrFileNotExistedError, UsageError
from baconian.common.files import PathLike, make_folder, write_json
from baconian.common.json_input import read_json_object
from baconian.common.score import Aim, Score
from baconian.config.spec import Spec
from baconian.core.run_folder import EPISODES, EVAL_INFO, PROGRESS, STATUS, RunFolder
from baconian.core.run_warnings import read_warnings
from baconian.study.suite import Label, default_label

NOTES = "benchmark.json"
RULE = "rule.json"
"""The spec of a suite's rule, whose folder holds no run. What it names is never imported."""
CUTS = "eval_cut_episodes"
"""The column of `progress.csv` that a run has once an evaluation's episode is cut."""
_NOTES_VERSION = 1
_COLUMNS = {
    PROGRESS: ["step", "seconds", "train_return", "eval_return"],
    EPISODES: ["step", "return", "length"],
}
_LOGGING = ("eval_", "log_every", "checkpoint_", "keep_checkpoints")


class RunRecord:
    """What a folder says of its run, which may be unfinished or not yet begun."""

    def __init__(self, folder: Path, spec: Spec | None = None) -> None:
        self.folder = folder
        self.has_begun = RunFolder(folder).holds_a_run
        self.status = RunFolder(folder).read_status() if self.has_begun else {}
        self.spec = self._read_spec(spec)
        self.aim = Aim.of(self.spec.config)
        self.notes = self._read_notes()
        noted = self.notes.get("label")
        self.label = Label(**noted) if noted else default_label(self.spec, {})

    @functools.cached_property
    def progress(self) -> pd.DataFrame:
        return self._read_table(PROGRESS)

    @functools.cached_property
    def episodes(self) -> pd.DataFrame:
        return self._read_table(EPISODES)

    @functools.cached_property
    def evaluations(self) -> pd.DataFrame:
        """The step and the return of each of the run's own, with how many episodes were cut."""
        rows = self.progress.reindex(columns=["step", "eval_return", CUTS])
        return rows.dropna(subset="eval_return").fillna(0)

    def scores(self, after: float = -1) -> list[Score]:
        """Of the run's own evaluations that came `after` that step."""
        rows = self.evaluations[self.evaluations["step"] > after]
        metrics = [metrics_in_row(self.progress.loc[place], EVAL_INFO) for place in rows.index]
        return list(map(Score, rows["eval_return"], map(int, rows[CUTS]), metrics))

    @functools.cached_property
    def warnings(self) -> list[str]:
        return read_warnings(self.folder)

    @property
    def step(self) -> int:
        return int(self.progress["step"].max()) if len(self.progress) else 0

    @property
    def outcome(self) -> dict[str, Any] | None:
        """The suite's evaluation, unless the run has trained on since."""
        outcome = self.notes.get("outcome")
        return outcome if outcome and outcome["last"]["step"] == self.step else None

    def score(self, checkpoint: str) -> Score:
        """Of the "best" or the "last": the suite's evaluation, or else one of the run's own."""
        if self.outcome:
            result = self.outcome[checkpoint]
            # Release 1.0 did not count them.
            at_limit = result.get("lengths", []).count(self.spec.config["eval_episode_limit"])
            cuts = result.get("cut_episodes", at_limit)
            return Score(result["mean_return"], cuts, result.get("metrics", {}))
        newest_first = self.scores()[::-1] or [Score(math.nan)]  # Of equals, the later is the best.
        return max(newest_first, key=self.aim.standing) if checkpoint == "best" else newest_first[0]

    def note(self, label: Label, **fields: Any) -> None:
        """Changes the fields that are given, of `outcome`, `error` and `details`."""
        self.label = label
        self.notes |= {"format_version": _NOTES_VERSION, "label": vars(label), **fields}
        make_folder(self.folder)
        write_json(self.folder / NOTES, self.notes)

    def _read_spec(self, planned: Spec | None) -> Spec:
        if not self.has_begun and (path := self.folder / RULE).exists():
            try:
                return Spec.from_json(read_json_object(path))
            except (KeyError, TypeError) as error:
                raise UsageError(f"{path} is not as a suite writes it: {error!r}") from None
        return RunFolder(self.folder).read_spec() if self.has_begun or not planned else planned

    def _read_notes(self) -> dict[str, Any]:
        path = self.folder / NOTES
        try:
            notes = json.loads(path.read_bytes()) if path.exists() else {}
            is_newer = notes.get("format_version", _NOTES_VERSION) > _NOTES_VERSION
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise UsageError(f"Cannot read {path}: {error}. Remove it to make it again.") from None
        if is_newer:
            raise UsageError(f"{path} needs a newer release of baconian.")
        return notes

    def _read_table(self, name: str) -> pd.DataFrame:
        path, needed = self.folder / name, _COLUMNS[name]
        content = path.read_bytes() if path.exists() else b""
        content = content[: content.rfind(b"\n") + 1]  # A running run may be in mid-row.
        if not content:
            return pd.DataFrame(columns=needed, dtype=float).astype({"step": int})
        try:
            table = pd.read_csv(io.BytesIO(content), dtype=float)
            table[needed]
            return table.astype({"step": int})
        except (KeyError, ValueError) as error:
            raise UsageError(f"{path} is not as a run writes it: {error}") from None


def find_runs(paths: Iterable[PathLike]) -> list[RunRecord]:
    """The runs at or under `paths`. Other settings get another label, and repeats are left out."""
    folders: dict[Path, Path] = {}
    for path in paths:
        found = _run_folders(Path(path).expanduser())
        if not found:
            raise LogPathOrFileNotExistedError(f"{path} is no run folder, and holds none.")
        folders |= {folder.resolve(): folder for folder in found}
    runs = [RunRecord(folder) for folder in folders.values()]
    groups: dict[tuple[str, str], list[RunRecord]] = {}
    for run in runs:
        groups.setdefault((run.label.name, run.label.task), []).append(run)
    for group in groups.values():
        _tell_apart(group)
    return _without_repeats(runs)


def metrics_in_row(row: pd.Series, prefix: str) -> dict[str, float]:
    """By name, the figures that it has in the columns which begin with `prefix`."""
    cells = ((str(column), value) for column, value in row.dropna().items())
    return {key.removeprefix(prefix): value for key, value in cells if key.startswith(prefix)}


def _run_folders(top: Path) -> list[Path]:
    found = []
    for folder, inner, files in os.walk(top):
        if STATUS in files or {RULE, NOTES} <= set(files):
            found.append(Path(folder))
        inner[:] = [] if STATUS in files else sorted(n for n in inner if not n.startswith("."))
    return found


def _tell_apart(runs: list[RunRecord]) -> None:
    """Adds to each name the settings that the runs do not share."""
    configs = [_learning_settings(run.spec) for run in runs]
    keys = [k for k in configs[0] if any(each.get(k) != configs[0][k] for each in configs)]
    for run, config in zip(runs, configs, strict=True):
        named = dataclasses.replace(run.spec, algorithm=run.label.name)
        name = default_label(named, {key: config.get(key) for key in keys}).name
        run.label = dataclasses.replace(run.label, name=name)


def _learning_settings(spec: Spec) -> dict[str, Any]:
    settings = {key: value for key, value in spec.config.items() if not key.startswith(_LOGGING)}
    return settings | {"origin": spec.origin}


def _without_repeats(runs: list[RunRecord]) -> list[RunRecord]:
    """A copied or a repeated run is no new sample. The one that has come furthest is kept."""
    groups: dict[tuple[Any, ...], list[RunRecord]] = {}
    for run in runs:
        key = (run.label.name, run.label.task, run.spec.seed, run.status.get("steps"))
        groups.setdefault(key, []).append(run)
    repeats = set()
    for group in (group for group in groups.values() if len(group) > 1):
        group.sort(
            key=lambda run: (run.step, bool(run.outcome), len(run.evaluations)), reverse=True
        )
        repeats |= {b for a, b in itertools.combinations(group, 2) if _went_alike(a, b)}
    return [run for run in runs if run not in repeats]


def _went_alike(first: RunRecord, second: RunRecord) -> bool:
    """One seed still gives two samples on a GPU, or in an environment that it does not decide."""
    if first.spec.is_rule:
        return first.score("last") == second.score("last")
    if shared := min(len(first.episodes), len(second.episodes)):
        columns = _COLUMNS[EPISODES]
        return first.episodes[columns][:shared].equals(second.episodes[columns][:shared])
    both = first.evaluations.merge(second.evaluations, on="step")
    return both["eval_return_x"].equals(both["eval_return_y"])
