"""Runs on several workers, with threads in place of Ray's processes, which start far sooner."""

import contextlib
import functools
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import baconian
from baconian.algo import PPO
from baconian.cluster import crew
from baconian.common import Role, error, save_episodes, stop_signals
from baconian.common.state import walk
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.experiment.follower import Follower
from baconian.experiment.leader import Leader
from baconian.testing import FlipBits, MatchTarget, SeekGoal
from baconian.testing.contract import differences
from baconian.tf import Exchange, Workspace
from baconian.tf.variables import VariablesSlot
from helpers import QUICK, QUICK_REPLAY, ThreadLine, rows_of, steps_of

TASK = functools.partial(MatchTarget, discrete=True)
CONFIG = {"workers": 2, "rollout_steps": 60, "hidden_sizes": [4], "final_lr_fraction": 0.1}
CONFIG |= {"actor_train_iter": 6, "critic_train_iter": 2, "eval_every": 0, "eval_episodes": 1}


def all_weights(algo):
    slots = [x for _, x in walk(algo.declare_state(), [Role.MODEL]) if isinstance(x, VariablesSlot)]
    return np.concatenate([np.ravel(x) for slot in slots for x in slot.read().values()])


@pytest.fixture(autouse=True)
def gaps(monkeypatch):
    """After each update, the largest difference between a follower's weights and the leader's."""

    monkeypatch.setattr(crew, "connected_to_ray", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(crew, "open_lines", lambda _, jobs, reserving: list(map(ThreadLine, jobs)))
    update, found = Leader.train, []

    def update_and_compare(leader):
        update(leader)
        theirs = leader._crew.each(lambda follower: all_weights(follower.agent.algo))
        found.append(np.abs(theirs - all_weights(leader.algo)).max())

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


@pytest.mark.parametrize(
    ("algorithm", "config"),
    [
        ("ppo-kl", QUICK),
        ("dqn", {**QUICK_REPLAY, "prioritised": True, "n_step": 2, "train_every": 8}),
        ("ppo-recurrent", QUICK | {"recurrent_size": 4, "sequence_length": 4}),
        ("td3", QUICK_REPLAY),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_learner_keeps_its_workers_equal_and_resumes_bit_for_bit(algorithm, config, gaps):
    env = functools.partial(MatchTarget, discrete=algorithm != "td3")
    config = config | {"workers": 2, "checkpoint_every": 64, "eval_episodes": 0}
    with baconian.train(algorithm, env, 128, 0, "run", config, quiet=True) as whole:
        shutil.rmtree("run/checkpoints/step-000000128")
        with baconian.resume("run", env=env, quiet=True) as resumed:
            assert not differences(whole.algo, resumed.algo, [Role.MODEL, Role.LEARNER, Role.BULK])
        assert whole.algo.steps_stored == 128
        assert whole.algo.scaler.data_count >= 64 + 2, "More than one worker's steps."
    assert len(gaps) > 2
    assert not any(gaps)


def test_ppo_on_two_workers_makes_the_update_of_one_on_all_their_steps():
    rng, spec = np.random.default_rng(0), EnvSpec(TASK().observation_space, TASK().action_space)
    states, rewards = rng.uniform(-1, 1, 21), rng.normal(np.arange(20))
    steps = [(states[t], t % 2, states[t + 1], t % 5 == 4, rewards[t]) for t in range(20)]
    settings = {"hidden_sizes": [4], "batch_size": None, "xla": False, "policy_lr": 0.01}
    settings |= {"scale_observations": False, "adam_epsilon": 1.0}  # so that sizes count too

    def updated(some, workers=1, add_up=None):
        with Workspace(seed=0, device="cpu"):
            ppo = PPO.from_config(
                spec, DictConfig.from_template("ppo", workers=workers, **settings)
            )
            ppo.init()
            before = all_weights(ppo)
            with ppo.exchange.connected(add_up):
                kl = ppo.train(steps_of(spec, *some))["policy_average_kl"]
            return all_weights(ppo) - before, kl

    with crew.Crew.started(lambda rank, add_up: add_up, 1, None) as others:
        own = []
        others.each(
            lambda add_up: updated(steps[10:], 2, add_up),
            lambda: own.extend(updated(steps[:10], 2, others.add_up)),
        )
    (change, kl), (own_change, own_kl) = updated(steps), own
    assert np.abs(change).max() > 0.005
    np.testing.assert_allclose(own_change, change, atol=1e-6)
    assert own_kl == pytest.approx(kl, abs=1e-7)


@pytest.mark.parametrize("algorithm", ["ppo", "mpo"])
def test_workers_take_their_sums_in_one_order_whatever_runs_the_graph(algorithm, gaps):
    """Another device brings another executor. Each of these has loops that share no variable."""
    config = (QUICK if algorithm == "ppo" else QUICK_REPLAY | {"train_every": 32}) | {"workers": 2}
    baconian.train(algorithm, TASK, 64, config=config, device="cpu:1", quiet=True).close()
    assert gaps
    assert max(gaps) < 1e-6


def failing_train(follower, news):
    return 1 / 0


def test_an_agent_that_has_lost_a_worker_acts_but_learns_no_further(monkeypatch):
    with train(60, None) as agent:
        monkeypatch.setattr(Follower, "train", failing_train)
        with pytest.raises(error.WorkerError, match="ZeroDivisionError"):
            agent.learn(60)
        with pytest.raises(error.UsageError, match="Training has failed"):
            agent.learn(60)
        assert agent.predict([0.5]) in (0, 1)


def test_the_learner_inside_a_model_has_no_workers():
    config = {"learner_config": {"workers": 2}}
    with pytest.raises(error.UsageError, match="cannot have workers"):
        baconian.train("me-ppo", "Pendulum-v1", config=config)


def test_each_workers_part_of_an_iteration_must_fill_a_batch():
    config = {"workers": 2, "mode": "iteration", "iteration_steps": 40, "batch_size": 32}
    with pytest.raises(error.UsageError, match="for each worker"):
        baconian.train("mpo", TASK, config=config)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("dqn-rnd", TASK, {}),
        ("dqn", TASK, {"data": "log.csv"}),
        ("sac", SeekGoal, {}),
        ("dqn", FlipBits, {}),
        ("rdpg", MatchTarget, {"recurrent_size": 4, "sequence_length": 2, "burn_in": 0}),
        ("xqc", MatchTarget, {"atoms": 5}),
        ("tdmpc2", MatchTarget, {"latent_size": 8, "paths": 8, "policy_paths": 2, "horizon": 1}),
    ],
    ids=["a bonus", "mixed-in data", "images", "goals", "sequences", "batch norm", "tdmpc2"],
)
def test_workers_stay_in_step_with(algorithm, env, settings, gaps):
    Path("log.csv").write_text("obs,action,reward\n" + "0.5,1,1\n-0.5,0,0\n" * 9)
    config = QUICK_REPLAY | {"workers": 2, "train_every": 8, "eval_episodes": 0} | settings
    baconian.train(algorithm, env, 40, config=config, quiet=True).close()
    assert len(gaps) >= 3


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
