"""The formats, and all in which they differ."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting
from baconian.experiment.exporting.acting import ActingGraph, Player
from baconian.experiment.exporting.guards import Guard, asserting, indexing
from baconian.experiment.exporting.litert import litert_player, write_litert
from baconian.experiment.exporting.onnx_model import onnx_player, write_onnx
from baconian.experiment.exporting.saved_model import saved_model_player, write_saved_model


class Format(NamedTuple):
    name: str
    write: Callable[[ActingGraph, Path], None]
    player: Callable[[ActingGraph, Path], AbstractContextManager[Player]]
    guard: Guard = indexing
    precision: tf.DType = tf.float64
    """The widest float that it computes in."""
    tolerance: float = 1e-3
    """How far an action may lie from the agent's, as a share of half its range."""
    is_folder: bool = False
    holds_memory: bool = True
    holds_planners: bool = False


_DEFAULT = Format(
    "savedmodel",
    write_saved_model,
    saved_model_player,
    asserting,
    is_folder=True,
    holds_planners=True,
)
_FILES = (
    Format("onnx", write_onnx, onnx_player),
    Format(
        "tflite",
        write_litert,
        litert_player,
        precision=tf.float32,
        tolerance=1e-2,  # Rounding alone may move an input by a thousandth of its spread.
        holds_memory=False,
    ),
)


def format_for(target: Path, name: str | None) -> Format:
    """The one of that `name`, or else the one that `target` ends in, or else a SavedModel."""
    if name is None:
        return next((x for x in _FILES if target.suffix.lower() == f".{x.name}"), _DEFAULT)
    formats = {each.name: each for each in (_DEFAULT, *_FILES)}
    if name not in formats:
        raise InappropriateParameterSetting(f"format is {' or '.join(formats)}, not {name!r}.")
    return formats[name]
