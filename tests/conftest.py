import gc
import os
import signal

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import pytest
import tensorflow as tf

from baconian.config import GlobalConfig
from baconian.tf import Workspace

pytest.register_assert_rewrite("baconian.testing")


@pytest.fixture(autouse=True, scope="session")
def spare_the_collector():
    """Building a graph makes Python search TensorFlow's own million objects again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def keep_tracebacks_whole():
    """Preparing to hide TensorFlow's frames from errors slows the tracing of every op."""
    tf.debugging.disable_traceback_filtering()


@pytest.fixture(autouse=True, scope="session")
def heed_ctrl_c():
    """A shell starts a background job with it ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(GlobalConfig, "_instance", None)


@pytest.fixture
def workspace():
    with Workspace(seed=0, device="cpu") as entered:
        yield entered
