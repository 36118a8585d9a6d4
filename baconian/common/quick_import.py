"""Importing a large library in less time than a plain `import` takes."""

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
