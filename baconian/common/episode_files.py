"""Writing episodes to a `.npz` file, and reading them from one or from a Minari data set."""

import contextlib
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.episode_arrays import MASK_NAMES, NAMES, arrays_of, steps_of
from baconian.common.error import DataError, FolderInUseError, LogPathOrFileNotExistedError
from baconian.common.files import PathLike, write_atomically
from baconian.common.importing import import_extra
from baconian.common.sample_data import HasSpaces, TrajectoryData, TransitionData
from baconian.common.samples import Samples, add_steps
from baconian.common.spaces import Box, Discrete, Space

_MINARI_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")
_UNREADABLE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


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

    `columns` is as the setting `data_columns`.
    """

    def __init__(self, source: Any, columns: Mapping[str, Any] | None = None) -> None:
        sources = [source] if isinstance(source, str | os.PathLike) else source
        self._parts = []
        self.notes: list[str] = []
        """Sentences on what was left out or assumed."""
        for each in sources:
            with _blamed_on(each):
                self._parts.append((each, _read(each)))

    def spaces(self, observations: Any = None, actions: Any = None) -> tuple[Space, Space, bool]:
        """Those of the observations and the actions, and whether there are masks.

        The arguments are as the settings `data_observations` and `data_actions`.
        """
        arrays = self._parts[0][1]
        seen, taken = arrays["observations"], arrays["actions"]
        low, high = taken.min(axis=0), taken.max(axis=0)
        is_whole = taken.dtype.kind in "iu"
        choices = Discrete(high - low + 1, start=low) if is_whole else Box(low, high)
        return Box(-np.inf, np.inf, seen.shape[1:]), choices, MASK_NAMES[0] in arrays

    def steps(self, env_spec: HasSpaces) -> TransitionData:
        """Checked against those spaces, with one whole episode after another."""
        steps = TransitionData(env_spec)
        for each, arrays in self._parts:
            with _blamed_on(each):
                steps.union(steps_of(arrays, env_spec))
        return steps


def load_episodes(
    source: Any, env_spec: HasSpaces, columns: Mapping[str, Any] | None = None
) -> TransitionData:
    """The checked steps of a file, of a local Minari data set by folder or id, or of several."""
    return Recording(source, columns).steps(env_spec)


@contextlib.contextmanager
def _blamed_on(source: PathLike) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{source} is refused: {error}.") from None


def _read(source: PathLike) -> dict[str, np.ndarray]:
    path = Path(source).expanduser()
    if path.is_file():
        return _read_npz(path)
    if path.is_dir():
        return _read_minari(path)
    if _MINARI_ID.fullmatch(str(source)):
        root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
        if (root / source).is_dir():
            return _read_minari(root / source)
        raise LogPathOrFileNotExistedError(
            f"There is no file {source}, and no such Minari data set in {root}. "
            f"To fetch one: minari download {source}"
        )
    raise LogPathOrFileNotExistedError(f"There is no data file {source}.")


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    if not zipfile.is_zipfile(path):
        raise DataError("it is not a whole .npz file")
    arrays, name = {}, "its list of arrays"
    try:
        with np.load(path, allow_pickle=False) as file:
            for name in file:  # Other arrays are only named, for they may be large or pickled.
                arrays[name] = np.asarray(file[name] if name in (*NAMES, *MASK_NAMES) else ())
    except _UNREADABLE as error:
        raise DataError(f"{name} cannot be read ({error})") from None
    return arrays


def _read_minari(folder: Path) -> dict[str, np.ndarray]:
    folder = folder / "data" if (folder / "data").is_dir() else folder
    if not (folder / "metadata.json").is_file():
        raise DataError("it is a folder, but no Minari data set")
    storage = import_extra("minari.dataset.minari_storage", "minari", "A Minari data set")
    try:
        # Minari would find missing spaces by running the entry point that the data set names.
        if not {"observation_space", "action_space"} <= set(
            storage.MinariStorage.read_raw_metadata(folder)
        ):
            raise ValueError("its metadata gives no spaces")
        data = storage.MinariStorage.read(folder)
        episodes = [_episode_arrays(e) for e in data.get_episodes(range(data.total_episodes))]
    except (*_UNREADABLE, KeyError, ImportError) as error:
        raise DataError(f"Minari cannot read it ({error})") from None
    if not episodes:
        raise DataError("it has no rows")
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in NAMES}


def _episode_arrays(episode: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays = {name: _as_array(episode[name]) for name in NAMES if name != "next_observations"}
    seen = arrays["observations"]  # They include the last one, which no action answers.
    return arrays | {"observations": seen[:-1], "next_observations": seen[1:]}


def _as_array(rows: Any) -> np.ndarray:
    """A dict or tuple of arrays as one structured array."""
    if not isinstance(rows, Mapping | tuple):
        return np.asarray(rows)
    items = rows.items() if isinstance(rows, Mapping) else enumerate(rows)
    parts = {str(key): _as_array(part) for key, part in items}
    fields = [(key, part.dtype, part.shape[1:]) for key, part in parts.items()]
    return np.asarray(np.rec.fromarrays(list(parts.values()), dtype=fields))
