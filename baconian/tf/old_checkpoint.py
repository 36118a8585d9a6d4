"""Reading what Baconian 0.2 saved: for each part, a `Saver`'s files with JSON beside them."""

import functools
import math
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.array_json import read_last_document
from baconian.common.error import (
    CheckpointError,
    DamagedCheckpointError,
    LogPathOrFileNotExistedError,
    UsageError,
)
from baconian.common.state import is_blank
from baconian.core.parameters import Parameters
from baconian.tf.checkpoint import read_saver_files
from baconian.tf.optimizers import Adam
from baconian.tf.variables import assign
from baconian.tf.workspace import current_workspace

_INDEX = re.compile(r"(.+)-(\d+)\.index", re.DOTALL)
_SECOND_DECAY = 0.999
_STEPS_BEFORE_UNDERFLOW = 100_000


def holds_old_checkpoint(folder: Path) -> bool:
    """Dyna's has nothing in its top folder."""
    return any(_steps_by_stem(each) for each in (folder, *folder.glob("*")))


def load_old(model: Any, folder: Path, name: str, step: int | None) -> int:
    """Loads that step or the highest, and returns it. If any part does not fit, nothing changes."""
    loading = OldLoading(step)
    read_old(model, loading, folder, name)
    if loading.step is None:
        raise LogPathOrFileNotExistedError(f"{folder} holds no checkpoint named {name!r}.")
    if is_blank(model):
        (model if hasattr(model, "init") else model.parameters).init()
    loading.apply()
    return loading.step


@functools.singledispatch
def read_old(obj: Any, loading: "OldLoading", folder: Path, name: str) -> None:
    """Adds to `loading` what `obj` saved. A class with a layout of its own registers a reader.

    By default variables have the names that they had, and each part has a subfolder.
    """
    parameters = obj if isinstance(obj, Parameters) else obj.parameters
    part = loading.open(folder, name, parameters)
    part.take({variable.op.name: variable for variable in parameters("tf_var_list")})
    for role, inner in getattr(obj, "_parts", {}).items():
        read_old(inner, loading, folder / role, loading.stem_in(folder / role, inner.name))


class OldLoading:
    """All that a load will change, gathered before any of it does."""

    def __init__(self, step: int | None) -> None:
        self.step = step
        self.notes: list[str] = []
        """Warnings for a load that succeeds."""
        self.names: dict[str, str] = {}
        """The stored name of each variable that has been found, by its own."""
        self.values: list[tuple[tf.Variable, np.ndarray]] = []
        self.afterwards: list[Callable[[], None]] = []
        """Changes that depend on the loaded settings."""
        self._documents: list[tuple[Parameters, Mapping[str, Any]]] = []

    def stem_in(self, folder: Path, usual: str) -> str:
        """`usual`, unless the folder's only files have another name."""
        stems = list(_steps_by_stem(folder))
        return stems[0] if len(stems) == 1 else usual

    def open(self, folder: Path, stem: str, parameters: Parameters) -> "OldPart":
        """The files whose settings are for `parameters`. The first ones decide an open step."""
        stems = _steps_by_stem(folder)
        if stem not in stems:
            others = f", only {', '.join(map(repr, stems))}" if stems else ""
            raise LogPathOrFileNotExistedError(f"{folder} has no checkpoint {stem!r}{others}.")
        self.step = max(stems[stem]) if self.step is None else self.step
        if self.step not in stems[stem]:
            raise LogPathOrFileNotExistedError(
                f"{folder} holds {stem!r} at the steps {stems[stem]}, but not at {self.step}."
            )
        part = OldPart(self, folder / f"{stem}-{self.step}")
        self._documents.append((parameters, part.document))
        return part

    def apply(self) -> None:
        for parameters, document in self._documents:
            parameters._take_old(document)
        for graph in {variable.graph for variable, _ in self.values}:
            with graph.as_default():
                own = (pair for pair in self.values if pair[0].graph is graph)
                assign(current_workspace().session, *zip(*own, strict=True))
        for change in self.afterwards:
            change()
        for note in dict.fromkeys(self.notes):
            warnings.warn(note, stacklevel=1)


class OldPart:
    """One `Saver`'s variables, and the `document` beside them."""

    def __init__(self, loading: OldLoading, prefix: Path) -> None:
        self._loading, self._prefix = loading, prefix
        try:
            self._arrays = read_saver_files(prefix)
        except OSError as error:
            raise DamagedCheckpointError(f"{error.filename}: {error.strerror}.") from None
        except (tf.errors.OpError, ValueError, IndexError, RuntimeError):
            raise DamagedCheckpointError(f"{prefix}.index or its data is damaged.") from None
        try:
            self.document = read_last_document(Path(f"{prefix}.json"))
        except UsageError as error:
            raise DamagedCheckpointError(str(error)) from None
        if not all(isinstance(value, dict | None) for value in self.document.values()):
            raise DamagedCheckpointError(f"{prefix}.json is not as Baconian 0.2 wrote it.")

    def take(self, variables: Mapping[str, tf.Variable]) -> None:
        """Finds each variable by the ending of its name. Scopes differ, as a target's does."""
        for ending, variable in variables.items():
            name = self._find(ending, variable.op.name)
            self._loading.values.append((variable, self._checked(name, variable)))
            self._loading.names[variable.op.name] = name

    def check_no_layer_is_left(self, owner: str) -> None:
        layers = (name for name in self._arrays if name.endswith(("/kernel", "/bias")))
        if left := sorted(set(layers) - set(self._loading.names.values())):
            raise CheckpointError(f"{self._prefix} has {', '.join(left)}, which {owner} lacks.")

    def take_adam(self, adam: Adam, is_second: bool = False) -> None:
        """Its weights must have been found. Of an owner's two, the second has numbered powers."""
        moments = []
        for slot in ("Adam", "Adam_1"):
            endings = (f"/{self._stored_name(weight)}/{slot}" for weight in adam.weights)
            names = [self._find(ending, ending[1:]) for ending in endings]
            moments.append(list(map(self._checked, names, adam.weights)))
        ending = "beta2_power_1" if is_second else "beta2_power"
        power = float(self._arrays[self._find(ending, ending)])  # of one more than the steps
        count = round(math.log(power, _SECOND_DECAY)) - 1 if power > 0 else _STEPS_BEFORE_UNDERFLOW
        values = adam.values_for(max(count, 0), *moments)
        self._loading.values += zip(adam.variables, values, strict=True)

    def _stored_name(self, weight: tf.Variable) -> str:
        if weight.op.name not in self._loading.names:
            raise CheckpointError(f"Baconian 0.2 had nothing like {weight.op.name}.")
        return self._loading.names[weight.op.name]

    def _find(self, ending: str, wanted: str) -> str:
        """Of layers named `1` and `a_1`, both end in `_1`, and the shorter is meant."""
        found = [name for name in self._arrays if name.endswith(ending)]
        if not found:
            stored = sorted(name for name in self._arrays if "/Adam" not in name)
            raise CheckpointError(f"{self._prefix} lacks {wanted}. It has {', '.join(stored)}.")
        return min(found, key=len)

    def _checked(self, name: str, variable: tf.Variable) -> np.ndarray:
        if (shape := self._arrays[name].shape) != tuple(variable.shape):
            raise CheckpointError(
                f"In {self._prefix}, {name} has shape {shape}, where {variable.op.name} has "
                f"{tuple(variable.shape)}."
            )
        return self._arrays[name]


def _steps_by_stem(folder: Path) -> dict[str, list[int]]:
    """The `checkpoint` file is not asked, since a move leaves its paths stale."""
    steps: dict[str, list[int]] = {}
    for found in filter(None, (_INDEX.fullmatch(path.name) for path in folder.glob("*.index"))):
        steps.setdefault(found[1], []).append(int(found[2]))
    return {stem: sorted(steps[stem]) for stem in sorted(steps)}
