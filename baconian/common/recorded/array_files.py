"""Reading recorded steps from a `.npz` file or a Minari data set."""

import math
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.error import DataError, LogPathOrFileNotExistedError
from baconian.common.files import PathLike
from baconian.common.importing import import_extra
from baconian.common.recorded.data_spaces import Evidence
from baconian.common.recorded.episode_arrays import MASK_NAMES, NAMES, check_arrays, steps_of
from baconian.common.sample_data import HasSpaces, TransitionData
from baconian.common.spaces import from_gymnasium

_MINARI_ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")
_UNREADABLE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


class ArrayFile:
    """Named arrays, and the two gymnasium spaces that their source states, if it does."""

    def __init__(
        self, arrays: dict[str, np.ndarray], spaces: tuple[Any, Any] | None = None
    ) -> None:
        self._arrays, self._spaces = arrays, spaces
        self.notes: list[str] = []

    def evidence(self) -> Evidence:
        arrays, spaces = self._arrays, self._spaces
        check_arrays(arrays)
        masks = arrays.get(MASK_NAMES[0])
        return Evidence(
            [arrays["observations"], arrays["next_observations"]],
            arrays["actions"],
            mask_size=0 if masks is None else math.prod(masks.shape[1:]),
            stated=(from_gymnasium(spaces[0]), from_gymnasium(spaces[1])) if spaces else None,
        )

    def steps(self, env_spec: HasSpaces) -> TransitionData:
        return steps_of(self._arrays, env_spec)


def read_arrays(source: PathLike) -> ArrayFile:
    """`source` is a file, or a Minari data set's folder or id."""
    path = Path(source).expanduser()
    if path.is_file():
        return ArrayFile(_read_npz(path))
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


def _read_minari(folder: Path) -> ArrayFile:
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
    arrays = {name: np.concatenate([episode[name] for episode in episodes]) for name in NAMES}
    return ArrayFile(arrays, (data.observation_space, data.action_space))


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
