"""Sparing Python's garbage collector the million objects that TensorFlow is made of."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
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


@contextlib.contextmanager
def collecting_only_new_objects() -> Iterator[None]:
    """For training, which each search of all the older ones would halt for most of a second."""
    if gc.get_freeze_count():  # Somebody else has frozen them, and will know when to stop.
        yield
        return
    gc.collect(1)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
