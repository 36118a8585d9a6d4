import functools
import gc
import os
import re
import signal
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle ones spin on the other worker's core.
# Compiling is most of a short run, and these take a third off it. The check of the wheel in CI
# compiles as a user does.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters",
)
# One compile cache for all workers and their children, which inherit it, and never the user's.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="baconian-cache-")
    os.environ["BACONIAN_CACHE"] = _cache.name

import pytest
import tensorflow as tf
from tensorflow.python.framework import ops

from baconian.common import garbage
from baconian.config import GlobalConfig
from baconian.tf import Workspace, threads

pytest.register_assert_rewrite("baconian.testing")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run those in thorough.txt")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        lines = Path(__file__).with_name("thorough.txt").read_text().splitlines()
        further = re.compile("|".join(line for line in lines if line and not line.startswith("#")))
        for item in items:
            if further.search(item.nodeid):
                item.add_marker(pytest.mark.skip(reason="needs --thorough"))


@pytest.fixture(autouse=True, scope="session")
def spare_the_collector():
    """Building a graph makes Python search TensorFlow's own million objects again and again."""
    garbage.own_the_process()
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True, scope="session")
def keep_tracebacks_whole():
    """Preparing to hide TensorFlow's frames from errors slows the tracing of every op."""
    tf.debugging.disable_traceback_filtering()


@pytest.fixture(autouse=True, scope="session")
def build_ops_without_their_stacks():
    """Under pytest, a stack is so deep that keeping one for each op takes a tenth of the time."""
    ops._create_c_op = functools.partial(ops._create_c_op, extract_traceback=False)


@pytest.fixture(autouse=True, scope="session")
def heed_ctrl_c():
    """A shell starts a background job with it ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def leave_the_other_cores_to_the_other_tests(monkeypatch):
    monkeypatch.setattr(threads, "core_allowance", lambda: 1)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(GlobalConfig, "_instance", None)


@pytest.fixture
def workspace():
    with Workspace(seed=0, device="cpu") as entered:
        yield entered
