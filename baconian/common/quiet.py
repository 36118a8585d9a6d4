"""Keeping other libraries' output away from ours."""

import contextlib
import functools
import importlib
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator

from baconian.common.environ import variable_set
from baconian.common.garbage import without_garbage_collection
from baconian.common.lazy_keras import tensorflow_without_keras

STDOUT, STDERR = 1, 2
_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_USED_OF_TFP = ("distributions", "bijectors")


@contextlib.contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    """Sends what is written to a file descriptor, by native code too, to another."""

    def point_at(destination: int) -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os.dup2(destination, descriptor)

    original = os.dup(descriptor)
    point_at(target)
    try:
        yield
    finally:
        point_at(original)
        os.close(original)


@contextlib.contextmanager
def hushed() -> Iterator[None]:
    """For a call into a dependency that runs no code of the user's, and says nothing of use.

    Its warnings are dropped, and so is what it writes to standard error, unless it fails.
    """
    with tempfile.TemporaryFile() as chatter:
        try:
            with warnings.catch_warnings(action="ignore"), redirected(STDERR, chatter.fileno()):
                yield
        except Exception as error:
            chatter.seek(0)
            if said := chatter.read().decode(errors="replace").strip():
                error.add_note(said)
            raise


@functools.cache
def import_tensorflow_quietly() -> None:
    """With TFP. TensorFlow's own log is off, unless the user has chosen a level for it."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(without_garbage_collection())
        if _LOG_LEVEL in os.environ:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        else:
            stack.enter_context(variable_set(_LOG_LEVEL, "3"))
            stack.enter_context(hushed())  # Some messages come before the level is read.
        # Imported before TensorFlow, TFP loads only the packages that are then asked for.
        tfp = importlib.import_module("tensorflow_probability")
        with tensorflow_without_keras():
            for package in _USED_OF_TFP:
                dir(getattr(tfp, package))  # Each is loaded, with a warning, on its first use.
