"""Writing episodes to a `.npz` file, and reading them from one, from tables or from Minari."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from baconian.common.error import DataError, FolderInUseError, WrongTypeError
from baconian.common.files import PathLike, write_atomically
from baconian.common.recorded.array_files import ArrayFile, read_arrays
from baconian.common.recorded.data_spaces import spaces_of
from baconian.common.recorded.episode_arrays import arrays_of
from baconian.common.sample_data import HasSpaces, TrajectoryData, TransitionData
from baconian.common.samples import Samples, add_steps
from baconian.common.shell import printable
from baconian.common.spaces import Space

if TYPE_CHECKING:
    from baconian.common.recorded.tables.table import Table

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def save_episodes(path: PathLike, samples: Samples) -> None:
    """Writes a new file, with one episode after another. An unfinished one is marked truncated."""
    joined = TransitionData(samples.env_spec, samples.obs_shape, samples.action_shape)
    for run in samples.trajectories if isinstance(samples, TrajectoryData) else [samples]:
        for episode in run.split_episodes():
            episode.cut_ends()
            add_steps(joined, episode)
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays_of(joined))
    write_atomically(reserve_file(path), content.getvalue())


def reserve_file(path: PathLike) -> Path:
    """Makes the folder for a new file, and raises if the file exists."""
    file = Path(path).expanduser()
    if file.exists():
        raise FolderInUseError(f"{path} already exists. Choose another name.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FolderInUseError(f"Cannot write to {path}: {error.strerror}.") from None
    return file


class Recording:
    """Steps that have been read from a `source` or several, and are not yet fitted to any spaces.

    A source is a DataFrame, the path of a table or a `.npz` file, or a local Minari data set by
    folder or id. `columns` is as the setting `data_columns`.
    """

    def __init__(self, source: Any, columns: Mapping[str, Any] | None = None) -> None:
        sources = list(source) if isinstance(source, list | tuple) else [source]
        if not sources:
            raise DataError("The list of data is empty.")
        self._columns = columns or {}
        self._first_table: Table | None = None
        self._parts: list[tuple[str, Table | ArrayFile]] = []
        for place, each in enumerate(sources):
            name = _name_of(each, place if len(sources) > 1 else None)
            with _blamed_on(name):
                self._parts.append((name, self._read(each)))

    @property
    def notes(self) -> list[str]:
        """Sentences on what was left out or assumed. `steps` may add one."""
        by_source = [dict.fromkeys(part.notes) for _, part in self._parts]
        notes = (
            note if all(note in other for other in by_source) else f"{name}: {note}"
            for name, part in self._parts
            for note in part.notes
        )
        return list(dict.fromkeys(notes))

    def spaces(self, observations: Any = None, actions: Any = None) -> tuple[Space, Space, bool]:
        """Those of the observations and the actions, and whether there are masks.

        The arguments are as the settings `data_observations` and `data_actions`.
        """
        evidence = []
        for name, part in self._parts:
            with _blamed_on(name):
                evidence.append(part.evidence())
        return spaces_of(evidence, observations, actions)

    def steps(self, env_spec: HasSpaces) -> TransitionData:
        """Checked against those spaces, with one whole episode after another."""
        blocks = []
        for name, part in self._parts:
            with _blamed_on(name):
                blocks.append(part.steps(env_spec).as_dict())
        return TransitionData(env_spec).followed_by(blocks)

    def _read(self, source: Any) -> "Table | ArrayFile":
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            if path.is_file() and path.suffix.lower() in _WORKBOOK_SUFFIXES:
                raise DataError("it is a workbook. Save its sheet as CSV")
            if not (path.is_file() and path.suffix.lower() in _TABLE_SUFFIXES):
                return read_arrays(source)
            source = path
        from baconian.common.recorded.tables.table import Table  # pyarrow would slow every start

        table = Table(source, self._columns, like=self._first_table)
        self._first_table = self._first_table or table
        return table


def load_episodes(
    source: Any, env_spec: HasSpaces, columns: Mapping[str, Any] | None = None
) -> TransitionData:
    """The checked steps of a file, a DataFrame or a local Minari data set, or of several."""
    return Recording(source, columns).steps(env_spec)


def _name_of(source: Any, place: int | None) -> str:
    if isinstance(source, str | os.PathLike):
        return printable(str(source))
    pandas = sys.modules.get("pandas")  # Whoever has a DataFrame has imported it.
    if pandas is None or not isinstance(source, pandas.DataFrame):
        raise WrongTypeError(
            f"Data is a path, a pandas DataFrame or a list of those, not {type(source).__name__}."
        )
    return "The DataFrame" if place is None else f"The DataFrame data[{place}]"


@contextlib.contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{name} is refused: {error}.") from None
