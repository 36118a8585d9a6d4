"""What is too large is refused at once, and what is closed is freed."""

import functools
import gc
import sys
import threading

import psutil
import pytest

import baconian
from baconian.common import error, memory
from baconian.config import algorithm_names
from baconian.config.template import load_template
from helpers import quick_train
from toy_envs import Bandit, spaces


@pytest.fixture
def a_gigabyte_free(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**9)


@pytest.mark.parametrize(
    ("algorithm", "config", "words"),
    [
        ("ppo", {"hidden_sizes": [1e6, 1e6]}, "weights, is over the limit of 100,000,000"),
        ("ppo", {"hidden_sizes": [4] * 200}, "at most 100"),
        ("sac", {"hidden_sizes": [5000, 5000]}, "needs 1.20 GB, and 1.00 GB are free"),
        ("rdpg", {"recurrent_size": 1e5}, "is over the limit"),
        ("pets", {"ensemble_size": 100, "model_hidden_sizes": [2000] * 2}, "is over the limit"),
        ("ddpg", {"batch_size": 1e6}, "An update needs .* Lower batch_size"),
        ("mpo", {"action_samples": 1e6}, "Lower batch_size or action_samples"),
        ("rsvg", {"batch_size": 1e4, "sequence_length": 1e4}, "or sequence_length"),
        ("ppo", {"batch_size": 1e9, "xla": False}, "Lower rollout_steps or batch_size"),
        ("awr", {"replay_size": 1e8, "xla": False}, "Lower replay_size or batch_size"),
        ("mpc", {"paths": 1e8}, "A search needs .* Lower paths"),
        ("pets", {"particles": 1e7}, "A search needs"),
        ("ilqr", {"random_starts": 1e5, "horizon": 1000}, "Lower horizon or random_starts"),
        ("mbpo", {"rollouts": 1e8, "model": "linear"}, "Imagining needs"),
        ("mpc", {"horizon": 1e6}, "at most 1000"),
        ("ppo", {"num_envs": 1e6}, "at most 4096"),
        ("ppo", {"policy_train_iter": 1e30}, "at most 2,147,483,647"),
        ("ppo", {"env_kwargs": functools.reduce(lambda x, _: {"a": x}, range(99), 0)}, "nested"),
    ],
)
def test_what_would_not_fit_is_refused_before_a_folder_is_made(
    a_gigabyte_free, algorithm, config, words, tmp_path
):
    with pytest.raises(error.UsageError, match=words):
        baconian.train(algorithm, "Pendulum-v1", 1e9, out="run", config=config)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_cap_on_the_address_space_counts():
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2 * 10**8, limits[1]))
    try:
        free = memory.free_bytes()
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)
    assert free == pytest.approx(2e8, rel=0.1)


ACTIONS = {
    "unbounded": spaces.Box(0, float("inf"), (1,)),
    "bounded": spaces.Box(0, 1, (1,)),
    "discrete": spaces.Discrete(2),
    "multiple": spaces.MultiBinary((2, 2)),
    "mixed": spaces.Tuple([spaces.Discrete(2)]),
    None: spaces.Box(0, 9, (1,), int),
}


@pytest.mark.parametrize("algorithm", algorithm_names())
def test_each_algorithm_refuses_the_actions_that_it_does_not_list(algorithm):
    for kind, actions in ACTIONS.items():
        if kind not in load_template(algorithm).actions:
            with pytest.raises(error.UnsupportedSpaceError, match="does not support the action"):
                baconian.train(algorithm, Bandit(ACTIONS["bounded"], actions), 1)


@pytest.mark.skipif(sys.platform == "win32", reason="counts file descriptors")
def test_closed_agents_leave_no_thread_or_file():
    def in_use(name):
        quick_train(steps=70, out=name).close()
        gc.collect()
        return psutil.Process().num_threads(), psutil.Process().num_fds(), threading.active_count()

    first, _, third = map(in_use, "abc")
    assert all(now <= then for now, then in zip(third, first, strict=True))
