"""Keeping other libraries' output away from ours."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator

from baconian.common.quick_import import import_tensorflow

STDOUT, STDERR = 1, 2
_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"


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


def import_tensorflow_quietly() -> None:
    """Hides TensorFlow's start-up messages, unless the user has chosen a log level."""
    if "tensorflow" in sys.modules or _LOG_LEVEL in os.environ:
        return
    os.environ[_LOG_LEVEL] = "3"
    try:
        # Some of the messages are written before TensorFlow has read the log level.
        with tempfile.TemporaryFile() as chatter, redirected(STDERR, chatter.fileno()):
            import_tensorflow()
    finally:
        del os.environ[_LOG_LEVEL]
