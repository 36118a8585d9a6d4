"""Putting off the import of Keras, a third of TensorFlow's, until somebody uses it."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

_IMPORTED_EAGERLY = "keras.src.optimizers"  # TensorFlow goes on without it, if it fails.


@contextlib.contextmanager
def tensorflow_without_keras() -> Iterator[None]:
    """Imports TensorFlow, for a block that loads TFP. Afterwards `tf.keras` loads on first use."""
    if "keras" in sys.modules or "TF_USE_LEGACY_KERAS" in os.environ:
        importlib.import_module("tensorflow")
        yield
        return
    # Keras itself must stay visible, or TensorFlow would not provide `tensorflow.keras`.
    modules: dict[str, Any] = sys.modules
    modules[_IMPORTED_EAGERLY] = None
    try:
        names = vars(importlib.import_module("tensorflow.compat.v2"))
    finally:
        del modules[_IMPORTED_EAGERLY]
    # TFP would load Keras only to ask for its version, and then use `tf_keras` instead.
    lazy_keras, names["keras"] = names["keras"], SimpleNamespace(version=lambda: "3.")
    try:
        yield
    finally:
        names["keras"] = lazy_keras
