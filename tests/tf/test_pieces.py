"""Large replay tables and their frames, which checkpoints hold in pieces."""

import shutil
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo.memory import data_rows, frames, kept_steps, rows_slot
from baconian.common import error, spooled_rows
from baconian.experiment import Callback
from baconian.testing import MatchTarget, SeekGoal
from baconian.testing.contract import differences
from baconian.tf import GraphCall, Workspace, checkpoint, pieces
from baconian.tf.calls import call_host
from helpers import QUICK_REPLAY, quick_train
from toy_envs import Counter

REPLAY = {**QUICK_REPLAY, "eval_episodes": 0, "checkpoint_every": 0, "train_every": 12}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Twenty rows of CartPole, or one frame."""
    for module in (data_rows, frames, kept_steps, pieces, rows_slot, spooled_rows):
        monkeypatch.setattr(module, "LEAST_PIECE_BYTES", 20 * 44)


def train(steps, out=None, env="CartPole-v1", **settings):
    return baconian.train("dqn", env, steps, 0, out, {**REPLAY, **settings}, quiet=True)


def pieces_of(run, step):
    return list(Path(run, f"checkpoints/step-{step:09d}").glob("piece-*"))


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"replay_size": 130, "n_step": 3, "prioritised": True, "num_envs": 3}),
        (lambda: SeekGoal(discrete=True), {"replay_size": 50}),
    ],
    ids=["rows", "frames"],
)
def test_a_table_that_turns_over_resumes_bit_for_bit_from_shared_pieces(env, settings):
    with train(300, env=env, **settings) as unbroken:
        train(300, "run", env, **settings, checkpoint_every=21).close()
        newest, earlier = sorted(Path("run/checkpoints").iterdir())[:-3:-1]
        assert {file.stat().st_nlink for file in newest.glob("piece-*")} == {1, 2}
        shutil.rmtree(newest)
        with baconian.resume("run", env=env, quiet=True) as resumed:
            assert not [x for x in differences(unbroken.algo, resumed.algo) if "status" not in x]
        assert any(file.stat().st_nlink == 2 for file in earlier.glob("piece-*"))
        with baconian.load("run", env=env) as loaded:
            assert not [x for x in differences(unbroken.algo, loaded.algo) if "status" not in x]


AWR = {"rollout_steps": 20, "replay_size": 90, "actor_train_iter": 1, "critic_train_iter": 1}
MPC = {
    "model": "linear",
    "memory_size": 60,
    "warm_up_steps": 20,
    "model_train_every": 20,
    "paths": 4,
}


@pytest.mark.parametrize(
    ("algorithm", "env", "config"),
    [
        ("awr", "CartPole-v1", AWR | {"hidden_sizes": [4], "xla": False}),
        ("mpc", "Pendulum-v1", MPC | {"horizon": 2, "xla": False}),
        ("dqn", lambda: MatchTarget(discrete=True), REPLAY | {"data": "log.csv"}),
        ("dqn", lambda: Counter(length=10**9), REPLAY | {"replay_size": 20}),
    ],
    ids=["paths", "a model's steps", "mixed-in data", "an endless episode"],
)
def test_every_other_store_of_steps_is_shared_and_resumes_too(algorithm, env, config):
    rows = np.random.default_rng(0).uniform(0, 1, (100, 3))
    rows[:, 1] = rows[:, 1].round()
    np.savetxt("log.csv", rows, delimiter=",", header="obs,action,reward", comments="")
    config = config | {"eval_episodes": 0, "checkpoint_every": 20}
    with baconian.train(algorithm, env, 240, 0, "run", config, quiet=True) as unbroken:
        newest = max(Path("run/checkpoints").iterdir())
        assert 2 in {file.stat().st_nlink for file in newest.glob("piece-*")}
        shutil.rmtree(newest)
        with baconian.resume("run", env=env, quiet=True) as resumed:
            assert not [x for x in differences(unbroken.algo, resumed.algo) if "status" not in x]
            np.testing.assert_equal(
                *(x._agent.train_envs.episodes.read() for x in (unbroken, resumed))
            )


def test_a_checkpoint_writes_only_what_is_new_or_has_been_tampered_with():
    with train(410, "run", replay_size=1000, train_every=10) as agent:
        agent.learn(20)
        fresh = [file for file in pieces_of("run", 430) if file.stat().st_nlink == 1]
        assert sorted(file.stat().st_size for file in fresh) == [10 * 44, 20 * 44]
        agent.save("alone")
        assert {file.stat().st_nlink for file in Path("alone").glob("piece-*")} == {1}
        spoilt = next(file for file in pieces_of("run", 430) if file not in fresh)
        spoilt.write_bytes(b"x")
        with baconian.load("run") as loaded, pytest.raises(error.CheckpointError, match="piece-"):
            loaded.learn(20)
        agent.learn(1)
        checkpoint.Checkpoint("run/checkpoints/step-000000431").verify()


def test_loading_reads_no_piece_until_it_must_and_outlasts_the_folder(monkeypatch):
    read, verified = [], checkpoint.Checkpoint._verified
    monkeypatch.setattr(
        checkpoint.Checkpoint, "_verified", lambda *call: read.append(call[1]) or verified(*call)
    )
    with train(100, "run", prioritised=True) as agent, baconian.load("run") as loaded:
        loaded.evaluate(1)
        assert not [name for name in read if name.startswith("piece-")]
        shutil.rmtree("run")
        assert loaded.algo.replay_buffer.nb_entries == 96
        assert not differences(agent.algo.replay_buffer, loaded.algo.replay_buffer)


def test_a_run_loads_though_its_checkpoint_is_pruned_meanwhile(monkeypatch):
    with train(100, "run") as agent:
        build = checkpoint.Checkpoint.build

        def as_the_run_goes_on(*arguments):
            agent.learn(1).learn(1).learn(1)
            return build(*arguments)

        monkeypatch.setattr(checkpoint.Checkpoint, "build", as_the_run_goes_on)
        with baconian.load("run", quiet=True) as loaded:
            assert not pieces_of("run", 100)
            assert loaded.learn(12).algo.replay_buffer.nb_entries == 108


def test_a_version_that_damage_has_raised_is_damage():
    with quick_train(steps=64, out="run") as agent:
        agent.learn(64)
    manifest = Path("run/checkpoints/step-000000128/manifest.json")
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 3'))
    with pytest.warns(UserWarning, match="damaged.*back to step 64"):
        baconian.resume("run", 128, quiet=True).close()


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="no terminal hangs up here")
@pytest.mark.parametrize(
    ("handler", "step"), [(lambda *_: None, range(1, 100)), (signal.SIG_IGN, [200])]
)
def test_a_closed_terminal_saves_the_run_unless_that_is_ignored(handler, step):
    class HangUp(Callback):
        def on_episode(self, *_):
            signal.raise_signal(signal.SIGHUP)

    before = signal.signal(signal.SIGHUP, handler)
    try:
        quick_train(steps=200, out="run", callbacks=HangUp()).close()
    finally:
        signal.signal(signal.SIGHUP, before)
    assert max(int(path.name[5:]) for path in Path("run/checkpoints").iterdir()) in step


def test_a_host_functions_error_arrives_from_another_thread():
    threads = []

    def fail():
        threads.append(threading.get_ident())
        raise KeyError("mine")

    with tf.Graph().as_default() as graph, Workspace(graph=graph).active():
        call = GraphCall([], [call_host(fail)])
    with tf.compat.v1.Session(graph=graph) as session, pytest.raises(KeyError, match="mine"):
        call(sess=session)
    assert threading.get_ident() not in threads
