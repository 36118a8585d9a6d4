"""Sparing Python's garbage collector the million objects that TensorFlow is made of."""

import contextlib
import gc
from collections.abc import Iterator

_owns_process = False


def own_the_process() -> None:
    """Has large imports stay frozen, which spares the process two seconds as it ends.

    Not for a script: what it had made by then would never be finalised.
    """
    global _owns_process
    _owns_process = True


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
            if not _owns_process:
                gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def collecting_only_new_objects() -> Iterator[None]:
    """For training, which each search of all the older ones would halt for most of a second."""
    # Somebody else has frozen them, and will know when to stop. Counting them is slow.
    if _owns_process or gc.get_freeze_count():
        yield
        return
    gc.collect(1)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
