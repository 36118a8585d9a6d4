"""What our dependencies say, and a user cannot act on, is not shown."""

import os
import warnings

import pytest

from baconian.common.quiet import STDERR, hushed
from helpers import run_python


def test_a_script_that_shows_every_warning_hears_nothing_and_keeps_its_filters():
    script = """
import os, warnings
import baconian.envs
filters = list(warnings.filters)
from baconian.testing import MatchTarget
assert warnings.filters == filters and "TF_CPP_MIN_LOG_LEVEL" not in os.environ
small = {"xla": False, "hidden_sizes": [2], "rollout_steps": 8, "num_envs": 1, "eval_episodes": 1}
baconian.train("ppo", MatchTarget, 8, config=small, quiet=True).close()
"""
    result = run_python("-W", "default", "-c", script)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_dependency_is_heard_only_when_it_fails(capfd, recwarn):
    with pytest.raises(ImportError) as failure, hushed():
        warnings.warn("old", DeprecationWarning, stacklevel=1)
        os.write(STDERR, b"no such library")
        raise ImportError
    assert (failure.value.__notes__, capfd.readouterr().err) == (["no such library"], "")
    assert not recwarn
