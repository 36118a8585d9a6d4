"""Writing a policy's graph as one LiteRT file, and running that."""

import contextlib
import io
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from baconian.common.error import UsageError
from baconian.common.quiet import hushed
from baconian.experiment.exporting.acting import ActingGraph, Player
from baconian.experiment.exporting.saved_model import write_saved_model


def write_litert(graph: ActingGraph, file: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_saved_model(graph, saved_model := Path(scratch, "model"))
        file.write_bytes(_converted(saved_model))


@contextlib.contextmanager
def litert_player(_: ActingGraph, file: Path) -> Iterator[Player]:
    with hushed():
        run = tf.lite.Interpreter(model_content=file.read_bytes()).get_signature_runner()

    def play(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        with hushed():  # The interpreter announces its delegate.
            return run(**inputs)

    yield play


def _converted(saved_model: Path) -> bytes:
    try:
        with hushed(), contextlib.redirect_stdout(io.StringIO()):
            return tf.lite.TFLiteConverter.from_saved_model(str(saved_model)).convert()
    except Exception as error:
        operations = sorted(set(re.findall(r"'(tf\.\w+)' op", str(error))))
        reason = f"it lacks {', '.join(operations)}" if operations else str(error)[:300]
        raise UsageError(f"LiteRT cannot hold this policy: {reason}. Use savedmodel.") from error
