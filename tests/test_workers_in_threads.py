"""Runs on several workers, with threads in place of Ray's processes, which start far sooner."""

import contextlib
import functools
import json
import signal
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import baconian
from baconian.cluster import crew
from baconian.common import Role, error, save_episodes, stop_signals
from baconian.core import EnvSpec
from baconian.experiment.leader import Leader
from baconian.testing import MatchTarget
from baconian.testing.contract import differences
from baconian.tf import Exchange
from helpers import rows_of, steps_of

TASK = functools.partial(MatchTarget, discrete=True)
CONFIG = {"workers": 2, "rollout_steps": 60, "hidden_sizes": [4], "final_lr_fraction": 0.1}
CONFIG |= {"actor_train_iter": 6, "critic_train_iter": 2, "eval_every": 0, "eval_episodes": 1}


@pytest.fixture(autouse=True)
def gaps(monkeypatch):
    """After each update, the largest difference between a follower's weights and the leader's."""

    def actor(pool):
        host = crew._Host(sys.path, ".")
        methods = {name: getattr(host, name) for name in ("build", "perform", "go_on")}
        methods["__ray_ready__"] = list
        return SimpleNamespace(
            **{
                n: SimpleNamespace(remote=lambda *a, m=m: pool.submit(m, *a))
                for n, m in methods.items()
            }
        )

    @contextlib.contextmanager
    def started(make_member, count, address):
        errors = SimpleNamespace(RayError=ChildProcessError)
        ray = SimpleNamespace(get=Future.result, wait=lambda r, **_: (r, []), exceptions=errors)
        with ThreadPoolExecutor(count) as pool:
            members = crew.Crew(ray, [actor(pool) for _ in range(count)])
            members._build(make_member)
            yield members

    update, found = Leader.train, []

    def update_and_compare(leader):
        update(leader)
        theirs = leader._crew.each(lambda follower: follower.agent.algo.get_params()["actor"])
        found.append(np.abs(theirs - leader.algo.get_params()["actor"]).max())

    monkeypatch.setattr(crew.Crew, "started", started)
    monkeypatch.setattr(Leader, "train", update_and_compare)
    return found


def train(steps, out, env=TASK, **settings):
    return baconian.train("awr", env, steps, out=out, config=CONFIG | settings, quiet=True)


def test_a_stop_in_mid_sample_changes_nothing_and_an_old_checkpoint_keeps_workers_equal(gaps):
    with train(240, "whole", checkpoint_every=60) as whole, train(1, "parts") as parts:
        parts.algo.planned_steps = 240
        parts.learn(76)
        assert not differences(whole.algo, parts.learn(240 - parts.step).algo, [Role.MODEL])
    assert rows_of("whole/episodes.csv") == rows_of("parts/episodes.csv")
    with baconian.load("whole", 120, env=TASK) as old, pytest.warns(match="no longer holds"):
        old.learn(60)
    assert gaps == [0] * 9


def test_fixed_data_is_shared_by_episodes_and_learned_as_by_one_worker(gaps):
    made, rng = [], np.random.default_rng(0)

    def env():
        made.append(TASK())
        return made[-1]

    states = rng.uniform(-1, 1, 31)
    steps = [(states[t], rng.integers(2), states[t + 1], t == 22, rng.normal()) for t in range(30)]
    save_episodes(
        "data.npz", steps_of(EnvSpec(env().observation_space, env().action_space), *steps)
    )
    settings = {"data": Path("data.npz"), "batch_size": None, "xla": False, "num_envs": 8}
    with train(12, "one", env, workers=1, **settings) as one:
        assert len(made) == 2 + 1, "One gives the spaces and evaluates, and none trains."
        with train(12, "three", workers=3, **settings) as three:
            assert (len(three.algo.memory.steps), gaps) == (
                23,
                [0, 0],
            )  # The second worker has nothing.
            for name, weights in one.algo.get_params().items():
                np.testing.assert_allclose(three.algo.get_params()[name], weights, atol=1e-5)


def test_workers_with_no_environment_leave_out_the_same_held_out_steps(gaps):
    rows = np.random.default_rng(0).uniform(-1, 1, (40, 3))
    np.savetxt("log.csv", rows, delimiter=",", header="obs,action,reward", comments="")
    settings = {"data": "log.csv", "held_out": 0.3, "estimate_updates": 0}
    settings |= {"batch_size": None, "xla": False}
    with (
        train(12, "one", None, workers=1, **settings) as one,
        train(12, "two", None, workers=2, **settings) as two,
    ):
        for name, weights in one.algo.get_params().items():
            np.testing.assert_allclose(two.algo.get_params()[name], weights, atol=1e-5)


@pytest.mark.parametrize("kills_workers", [True, False], ids=["with the workers", "twice"])
def test_an_interrupt_during_an_update_is_a_stop_and_no_failure(kills_workers, monkeypatch):
    monkeypatch.setattr(stop_signals, "_SECONDS_OF_ECHO", -1)
    add_up = Exchange.sum

    def interrupting(exchange, values):
        if (
            not exchange.rank
            and np.size(values) > 8
            and Path("run/checkpoints/step-000000060").exists()
        ):
            signal.raise_signal(signal.SIGINT)
            if kills_workers:
                raise error.WorkerError("Worker 1 died.")
            signal.raise_signal(signal.SIGINT)
        return add_up(exchange, values)

    monkeypatch.setattr(Exchange, "sum", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train(240, "run", checkpoint_every=60)
    assert json.loads(Path("run/run.json").read_text())["status"] == "stopped"
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["step-000000060"]
