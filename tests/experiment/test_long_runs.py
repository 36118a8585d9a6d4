"""What only long runs, large ones and other machines meet."""

import contextlib
import errno
import functools
import os
import signal
import sys
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import tensorflow as tf

import baconian
from baconian.algo import DQN
from baconian.algo.memory.sum_tree import SumTree
from baconian.common import error, files, spooled_rows
from baconian.core import EnvSpec
from baconian.envs import Sampler, VectorEnv
from baconian.envs.maker import EnvMaker
from baconian.envs.sampler import RandomActor
from baconian.envs.setup import EnvSetup
from baconian.envs.trail import Trail
from baconian.experiment.run_log import RunLog
from baconian.tf import CompiledCall, Workspace, checkpoint, devices
from baconian.tf import workspace as workspaces
from baconian.tf.variables import LazyVariables
from helpers import QUICK_REPLAY, new_algo, quick_train, rows_of
from toy_envs import Counter, spaces


def peak_bytes_of(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_endless_episode_takes_no_memory_for_its_steps_and_replays_whole(monkeypatch):
    monkeypatch.setattr(spooled_rows, "LEAST_PIECE_BYTES", 2**14)
    trail, turns = Trail(seed=0), np.arange(100_000).reshape(-1, 100, 1)
    assert peak_bytes_of(lambda: [trail.extend(each, each, 0) for each in turns]) < 300_000
    end = trail.replayed(np.array(0), lambda action: (action, int(action), False))
    assert end == (99_999, 99_999 * 100_000 / 2)


def test_resuming_holds_few_of_a_logs_rows_at_once():
    rows = "".join(f"{step},1.0,1\n" for step in range(1, 30_001))
    Path("episodes.csv").write_text("step,return,length\n" + rows)
    Path("progress.csv").write_text("step,seconds\n")
    assert peak_bytes_of(lambda: RunLog(Path(), 29_000).close()) < 2_000_000
    assert len(rows_of("episodes.csv")) == 29_000


@contextlib.contextmanager
def room_for(size):
    """As under `ulimit -d`."""
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + int(size), limits[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_DATA, limits)


class Heavy(Counter):
    def __init__(self):
        super().__init__()
        self.arena = np.empty(2**24, np.uint8)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_environments_that_would_not_fit_are_refused_after_the_first_few():
    made = []
    with room_for(2e9):
        with pytest.raises(error.UsageError, match=r"more environments need .* Lower num_envs"):
            VectorEnv(lambda: made.append(1) or Heavy(), 4096).init()
        assert len(made) < 100
        with VectorEnv(Heavy, 20) as fewer:
            fewer.init()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_table_that_only_just_fits_a_cap_resumes_under_it():
    config = {**QUICK_REPLAY, "replay_size": 25_000_000, "eval_episodes": 0}  # 1.1 GB
    baconian.train("dqn", "CartPole-v1", 32, 0, "run", config, quiet=True).close()
    with room_for(1.8e9), baconian.resume("run", 64, quiet=True) as resumed:
        assert resumed.algo.replay_buffer.nb_entries == 64


def test_the_scaler_takes_few_rows_of_a_large_table_at_once(workspace):
    dqn = new_algo(DQN, EnvSpec(spaces.Box(0, 1, (1000,)), spaces.Discrete(2)), replay_size=10**6)
    scaling = dqn.learner.memory.scaling
    scaling._scaled_steps = 10**6
    assert (scaling._next_refresh - 10**6) * 1000 * 8 < 20e6


class Killed(Counter):
    def step(self, action):
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGKILL")
def test_a_worker_that_is_killed_is_said_to_be():
    with VectorEnv(Killed, workers=1) as envs, pytest.raises(error.WorkerError) as caught:
        Sampler.sample(envs, RandomActor(envs.env_spec, 0), 1)
    assert "ended by SIGKILL" in str(caught.value)
    assert "__main__" not in str(caught.value)


def test_a_full_temporary_folder_is_named_on_loading(monkeypatch):
    def copy(source, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    quick_train(steps=64, out="run").close()
    monkeypatch.setattr(checkpoint.shutil, "copyfileobj", copy)
    with pytest.raises(error.StorageError, match=r"Cannot write .*: No space left"):
        baconian.load("run")


@pytest.mark.parametrize(("game", "options"), [("Pong", {}), ("Freeway", {"mode": 3})])
def test_an_atari_reset_loads_no_rom_and_plays_as_one_that_does(game, options):
    options |= {"repeat_action_probability": 0.9}
    ours = EnvMaker(f"ALE/{game}-v5", EnvSetup(options)).made()
    ours.reset(seed=0)
    ours.unwrapped.load_game._load = functools.partial(pytest.fail, "It loaded the ROM again.")

    def play(env, seed):
        frames = [env.reset(seed=seed)[0]]
        frames += [env.step(step // 3 % env.action_space.n)[0] for step in range(41)]
        return np.array(frames), env.unwrapped.ale.getRAM()

    theirs = gymnasium.make(f"ALE/{game}-v5", **options)
    for seed in (1, 2, 1):
        np.testing.assert_equal(play(ours, seed), play(theirs, seed))
    assert not np.array_equal(play(ours, 1)[0], play(ours, 2)[0])


def test_gpu_memory_is_set_to_grow_before_any_session_or_trace(monkeypatch):
    events = []
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["first", "second"])
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *x: events.append(x))
    monkeypatch.setattr(workspaces, "give_sessions_their_own_threads", lambda: events.append("run"))
    devices.let_gpu_memory_grow.cache_clear()
    Workspace(device="cpu")
    assert events == [("first", True), ("second", True), "run"]


def test_a_run_goes_on_where_a_reader_keeps_a_file_from_being_replaced(monkeypatch):
    replace = Path.replace

    def as_on_windows(draft, target):
        if target.name in ("progress.csv", "run.json") and target.exists():
            raise PermissionError(errno.EACCES, "The file is in use")
        return replace(draft, target)

    monkeypatch.setattr(files, "_OPEN_FILES_KEEP_THEIR_NAMES", True)
    monkeypatch.setattr(Path, "replace", as_on_windows)
    quick_train(steps=128, out="run").close()
    rows = rows_of("run/progress.csv")
    assert [row["step"] for row in rows] == ["64", "128"]
    assert rows[0]["policy_average_kl"]


@pytest.mark.parametrize(
    ("algorithm", "env"), [("dqn", "CartPole-v1"), ("sac", "Pendulum-v1"), ("ppo", "CartPole-v1")]
)
def test_no_step_carries_weights_or_the_table_between_host_and_device(algorithm, env, monkeypatch):
    """Arrays cross only as a call's inputs and outputs, since every op is on the device."""
    config = {"hidden_sizes": [256, 256], "xla": False, "batch_size": 8, "eval_episodes": 0}
    config |= {"rollout_steps": 64} if algorithm == "ppo" else {"warm_up_steps": 16}
    config |= {"num_envs": 1, "tuned": False}
    call, crossed = baconian.tf.GraphCall.__call__, []

    def counted(self, *values, **options):
        results = call(self, *values, **options)
        crossed.append(sum(np.asarray(each).nbytes for each in (*values, *results)))
        return results

    with baconian.train(algorithm, env, 64, config=config, device="/cpu:1", quiet=True) as agent:
        monkeypatch.setattr(baconian.tf.GraphCall, "__call__", counted)
        monkeypatch.setattr(tf.compat.v1.Session, "run", None)
        agent.learn(64)
    assert 0 < max(crossed) < 256 * 256 * 4 / 20


def test_sums_of_priorities_are_the_same_from_a_compiled_update_as_from_a_checkpoint(workspace):
    """A last bit that differs changes one draw in millions, and from there the whole run."""
    storage, places = LazyVariables(), tf.range(3000)
    tree, values = SumTree(3000, storage), np.random.default_rng(0).random(3000, np.float32)
    found = []
    for xla in (True, False):
        storage.restart()
        CompiledCall(lambda _: tree.set(places, values) or {"count": tf.size(places)}, {}, xla)({})
        found.append(storage.session().run(tree._levels))
    np.testing.assert_equal(*found)
    assert found[0][-1].sum() == pytest.approx(values.sum(dtype=float))
