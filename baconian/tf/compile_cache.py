"""Keeping what XLA compiles for the CPU, so that a later process need not compile it again.

TensorFlow fails a call whose entry it cannot parse or write, and runs damaged machine code
unchecked. So its folder is one in memory, which we fill from the user's cache and save to it.
"""

import atexit
import functools
import hashlib
import os
import threading

import tensorflow as tf

from baconian._version import __version__
from baconian.common.environ import variable_set
from baconian.common.machine import processor_identity, usable_cores
from baconian.common.user_cache import UserCache, user_cache

_IN_MEMORY = "ram://baconian-compiled"
_OUR_FLAGS = (
    f"--tf_xla_persistent_cache_directory={_IN_MEMORY} --tf_xla_persistent_cache_device_types=CPU"
)
_FLAGS = ("TF_XLA_FLAGS", "XLA_FLAGS")
_SHAPE_THE_CODE = (*_FLAGS, "TF_ENABLE_ONEDNN_OPTS", "ONEDNN_MAX_CPU_ISA")


class CompileCache:
    """What is compiled between the opening of one session and the next is kept as one group.

    TensorFlow knows an entry by its computation alone. The group's name covers all else.
    """

    def __init__(self, store: UserCache | None) -> None:
        self._store = store
        self._group: str | None = None
        self._stored: set[str] = set()
        self._thread_counts: dict[int, None] = {}
        self._lock = threading.RLock()

    def load(self, graph: tf.Graph, threads: int) -> None:
        """For a session that is about to open."""
        if self._store is None:
            return
        with self._lock:
            self.save()
            for name in _names_in_memory():
                tf.io.gfile.remove(f"{_IN_MEMORY}/{name}")
            # XLA divides all its loops for the threads of the first session that compiles.
            self._thread_counts[threads] = None
            # The number of ops only spares us reading the entries of other algorithms.
            key = repr([_circumstances(), list(self._thread_counts), graph.version])
            self._group, self._stored = hashlib.sha256(key.encode()).hexdigest()[:32], set()
            for name, content in self._store.read(self._group):
                # Another thread may be compiling, and must not find half an entry.
                tf.io.gfile.makedirs(_IN_MEMORY)
                with tf.io.gfile.GFile(f"{_IN_MEMORY}/draft", "wb") as file:
                    file.write(content)
                tf.io.gfile.rename(f"{_IN_MEMORY}/draft", f"{_IN_MEMORY}/{name}", overwrite=True)
                self._stored.add(name)

    def save(self) -> None:
        if self._store is None or self._group is None:
            return
        with self._lock:
            for name in _names_in_memory() - self._stored:
                with tf.io.gfile.GFile(f"{_IN_MEMORY}/{name}", "rb") as file:
                    self._store.write(self._group, name, file.read())
                self._stored.add(name)


@functools.cache
def compile_cache() -> CompileCache:
    """The process's own. It stays empty if TensorFlow has looked for its devices already."""
    store = None if any(map(_forbids_caching, _FLAGS)) else user_cache("compiled")
    cache = CompileCache(store)
    if store is not None:
        with variable_set("TF_XLA_FLAGS", f"{_OUR_FLAGS} {os.environ.get('TF_XLA_FLAGS', '')}"):
            tf.config.list_physical_devices()  # This reads the flags, once and for all.
        atexit.register(cache.save)
    return cache


def _forbids_caching(variable: str) -> bool:
    """Whether it sets up the user's own cache, wants to watch compiling, or names a file."""
    flags = os.environ.get(variable, "").strip() or "--"
    return "persistent_cache" in flags or "--xla_dump" in flags or not flags.startswith("--")


def _circumstances() -> list[object]:
    versions = [__version__, tf.version.VERSION, tf.version.GIT_VERSION]
    variables = [os.environ.get(name) for name in _SHAPE_THE_CODE]
    return [processor_identity(), len(usable_cores()), *versions, *variables]


def _names_in_memory() -> set[str]:
    return {path.rpartition("/")[2] for path in tf.io.gfile.glob(f"{_IN_MEMORY}/*.pb")}
