"""Importing TensorFlow in less time than `import tensorflow` takes."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator


def import_tensorflow() -> None:
    if "tensorflow" in sys.modules:
        return
    with _without_garbage_collection():
        # Imported before TensorFlow, it loads only the packages that are then asked for.
        importlib.import_module("tensorflow_probability")
        importlib.import_module("tensorflow")
        importlib.import_module("tensorflow_probability.python.distributions")


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """For large imports, whose objects all live on and would be searched again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # Makes them old, where collections seldom look.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
