"""Reading run folders, and the file in which a suite notes each run's label and outcome."""

import dataclasses
import functools
import io
import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from baconian.common.error import LogPathOrFileNotExistedError, UsageError
from baconian.common.files import PathLike, write_json, writing
from baconian.config.spec import Spec
from baconian.core.run_folder import EPISODES, PROGRESS, STATUS, RunFolder
from baconian.study.suite import Label, default_label

NOTES = "benchmark.json"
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
        self.spec = RunFolder(folder).read_spec() if self.has_begun or not spec else spec
        self.notes = self._read_notes()
        noted = self.notes.get("label")
        self.label = Label(**noted) if noted else default_label(self.spec, {})

    @functools.cached_property
    def progress(self) -> pd.DataFrame:
        return self._read_table(PROGRESS)

    @functools.cached_property
    def episodes(self) -> pd.DataFrame:
        return self._read_table(EPISODES)

    @property
    def step(self) -> int:
        return int(self.progress["step"].max()) if len(self.progress) else 0

    @property
    def outcome(self) -> dict[str, Any] | None:
        """The suite's evaluation, unless the run has trained on since."""
        outcome = self.notes.get("outcome")
        return outcome if outcome and outcome["last"]["step"] == self.step else None

    def note(self, label: Label, **fields: Any) -> None:
        """Changes the fields that are given, of `outcome`, `error` and `details`."""
        self.label = label
        self.notes |= {"format_version": _NOTES_VERSION, "label": vars(label), **fields}
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / NOTES, self.notes)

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
            return pd.DataFrame(columns=needed, dtype=float)
        try:
            table = pd.read_csv(io.BytesIO(content), dtype=float)
            table[needed]
            return table.astype({"step": int})
        except (KeyError, ValueError) as error:
            raise UsageError(f"{path} is not as a run writes it: {error}") from None


def find_runs(paths: Iterable[PathLike]) -> list[RunRecord]:
    """The runs at or under `paths`. Those with different settings get different labels."""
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
    _warn_of_repeats(runs)
    return runs


def _run_folders(top: Path) -> list[Path]:
    found = []
    for folder, inner, files in os.walk(top):
        if STATUS in files:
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


def _warn_of_repeats(runs: list[RunRecord]) -> None:
    seen: dict[tuple[Any, ...], RunRecord] = {}
    for run in runs:
        key = (run.label.name, run.label.task, run.spec.seed, run.status.get("steps"))
        if (first := seen.setdefault(key, run)) is not run:
            warnings.warn(
                f"{run.folder} has the settings and the seed of {first.folder}. Both are counted, "
                "so their interval is too narrow.",
                stacklevel=1,
            )
