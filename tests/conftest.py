import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import pytest

from baconian.config import GlobalConfig
from baconian.tf import Workspace

pytest.register_assert_rewrite("baconian.testing")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(GlobalConfig, "_instance", None)


@pytest.fixture
def workspace():
    with Workspace(seed=0, device="cpu") as entered:
        yield entered
