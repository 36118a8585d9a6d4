"""Data-parallel training, on a real local Ray."""

import functools
import ipaddress
import os
import signal
import socket
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest

import baconian
from baconian.cli import main
from baconian.cluster import lines
from baconian.cluster.connection import connected_to_ray
from baconian.cluster.crew import Crew
from baconian.common import Role, error
from baconian.common.state import take_snapshot
from baconian.core import EnvSpec
from baconian.experiment.leader import Leader
from baconian.testing import MatchTarget
from baconian.testing.contract import differences
from baconian.tf import Workspace
from helpers import new_awr, quick_train, rows_of, run_python, steps_of
from toy_envs import Counter, DiesInAWorker, DiesOnce, spaces

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(-1, 1, (2,)))
RATES = {"actor_lr": 1.0, "critic_lr": 0.5}


def joined_data():
    rng = np.random.default_rng(0)
    states = 100 + rng.normal(np.arange(41)[:, None] / 10, [1, 2, 3])
    steps = [
        (states[t], rng.uniform(-1, 1, 2), states[t + 1], t % 10 == 9, 100 * rng.normal(t / 10))
        for t in range(40)
    ]
    return steps_of(SPEC, *steps)


def gradients_and_scaler(rows, workers=1, rank=0, add_up=None):
    """The first step with momentum is the rate times the gradient."""
    with Workspace(seed=0, device="cpu"):
        awr = new_awr(SPEC, workers=workers, batch_size=None, optimizer="momentum", **RATES)
        before = awr.get_params()
        awr.append_to_memory(joined_data().take(rows))
        with awr.exchange.connected(add_up):
            logs = awr.train(train_iter=1)
        steps = {name: before[name] - after for name, after in awr.get_params().items()}
        return {n: s / RATES[f"{n}_lr"] for n, s in steps.items()} | awr.scaler.get_param() | logs


def ray_processes():
    processes = psutil.Process().children(recursive=True)
    return [p for p in processes if p.status() != "zombie" and "ray" in " ".join(p.cmdline())]


def test_a_private_ray_listens_on_loopback_and_its_workers_sum_and_fail_clearly():
    """One test, since starting Ray and its workers takes most of the time."""
    handler = signal.getsignal(signal.SIGTERM)
    with connected_to_ray(None, cpus=2) as ray:
        with Crew.started(lambda *member: member, 1, None) as crew:
            check_unequal_shares(crew)
            started = ray_processes()
            check_privacy(started)
            assert signal.getsignal(signal.SIGTERM) is handler
            with pytest.raises(
                error.WorkerError, match=r"(?s)Worker 1 failed: .*ZeroDivisionError"
            ):
                crew.each(lambda _: 1 / 0)
            with pytest.raises(error.WorkerError, match="Worker 1 is out of step"):
                crew.each(lambda member: member[1](np.ones(1)))
        check_joining(ray.get_runtime_context().gcs_address)
        check_environments_in_actors()
        check_that_a_line_takes_only_the_caller_with_its_key(ray)
    assert not [p for p in started if p.is_running() and p.status() != "zombie"]


def check_unequal_shares(crew):
    own = {}
    (other,) = crew.each(
        lambda member: gradients_and_scaler(slice(10, None), 2, *member),
        lambda: own.update(gradients_and_scaler(slice(10), 2, 0, crew.add_up)),
    )
    np.testing.assert_equal(own, other)
    for name, alone in gradients_and_scaler(slice(None)).items():
        assert np.abs(alone).max() > 0.01 or name == "capped_weight_share"
        np.testing.assert_allclose(own[name], alone, rtol=1e-5, atol=1e-5, err_msg=name)


def check_privacy(processes):
    sockets = [c for p in (psutil.Process(), *processes) for c in p.net_connections()]
    hosts = {c.laddr.ip.removeprefix("::ffff:") for c in sockets if c.status == "LISTEN"}
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts)
    assert not [p for p in processes if "dashboard.py" in " ".join(p.cmdline())]
    (raylet,) = (p for p in processes if p.name() == "raylet")
    assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"


def check_environments_in_actors():
    """One dies at its 41st step, in mid-episode."""
    env = functools.partial(DiesOnce, "CartPole-v1", os.getpid(), 40, Path("died").absolute())
    config = {"num_envs": 3, "eval_episodes": 0}
    with (
        pytest.warns(UserWarning, match="Ray lost environment worker"),
        quick_train(env, 400, config=config, out="here") as here,
        quick_train(env, 400, "ppo", config | {"ray_address": "auto", "env_workers": 2}) as there,
    ):
        assert not differences(here.algo, there.algo, [Role.MODEL, Role.LEARNER, Role.BULK])


def check_that_a_line_takes_only_the_caller_with_its_key(ray):
    line = lines.Line(ray, ray.remote(lines._Actor).remote(sys.path, "."))
    with socket.create_connection(ray.get(line.address)) as stranger:
        stranger.sendall(b"\0\0\0\4nope")
        line.connect(lambda pipe: pipe.send(pipe.recv() + 1))
    line.send(1)
    assert line.receive() == 2
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(ray.get(line.address))
    line.close()


def check_joining(address):
    script = f"""
import numpy as np
from baconian.cluster.crew import Crew
with Crew.started(lambda *member: member, 2, {address!r}) as crew:
    sums = crew.each(lambda m: m[1](np.array(10 ** m[0])), lambda: crew.add_up(np.array(1)))
    print(*sums)
"""
    joined = run_python("-c", script, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    assert joined.stdout == "111 111\n", joined.stderr


def test_a_dead_worker_stops_the_run_which_resumes_to_the_bits_of_an_unbroken_one(monkeypatch):
    config = {"workers": 2, "num_envs": 2, "rollout_steps": 200, "hidden_sizes": [8]}
    config |= {"actor_train_iter": 40, "critic_train_iter": 10, "actor_lr": 0.03, "gamma": 0.5}
    options = {"config": config | {"eval_every": 0, "checkpoint_every": 400}, "quiet": True}
    env = functools.partial(MatchTarget, discrete=True)
    registration = gymnasium.envs.registration.EnvSpec("OnlyHere-v0", env)
    monkeypatch.setitem(gymnasium.registry, registration.id, registration)
    fatal = functools.partial(DiesInAWorker, env, os.getpid(), at_step=125)
    with pytest.raises(
        error.WorkerError, match=r"Worker 1 died.*\n.*baconian\.resume\('parts', env="
    ):
        baconian.train("awr", fatal, 1010, out="parts", **options)
    assert not ray_processes()
    assert [path.name for path in Path("parts/checkpoints").iterdir()] == ["step-000000400"]

    update, gaps = Leader.train, []

    def update_and_compare(leader):
        update(leader)
        (theirs,) = leader._crew.each(lambda follower: follower.agent.algo.get_params())
        gaps.extend(
            np.abs(theirs[name] - ours).max() for name, ours in leader.algo.get_params().items()
        )

    monkeypatch.setattr(Leader, "train", update_and_compare)
    with (
        connected_to_ray(None, cpus=1),
        baconian.train("awr", "OnlyHere-v0", 1010, out="whole", **options) as whole,
        baconian.resume("parts", env=env, quiet=True) as resumed,
    ):
        assert (resumed.step, gaps) == (1012, [0] * 2 * (5 + 3))
        assert not differences(whole.algo, resumed.algo, [Role.MODEL, Role.LEARNER, Role.BULK])
        assert whole.evaluate(20).mean_return > -0.5
        assert whole.algo.scaler.data_count == 1000
        followers = take_snapshot(resumed._agent.declare_state())["followers_bulk"]
        theirs, ours = followers["1/model/paths/steps:state_set"], whole.algo.memory.steps.state_set
        assert theirs.shape == ours.shape
        assert not np.isin(theirs, ours).any()
        with pytest.raises(error.UsageError, match="the others are not running"):
            whole.algo.train()
    episodes = rows_of("whole/episodes.csv")
    assert rows_of("parts/episodes.csv") == episodes
    assert [int(row["step"]) for row in episodes[:5]] == [17, 18, 19, 20, 37]
    assert len(episodes) == 200


def test_a_missing_ray_or_cluster_is_a_mistake_that_leaves_nothing(capsys, monkeypatch):
    def complaint(*settings):
        options = [word for setting in settings for word in ("--set", setting)]
        assert main(["train", "awr", "--env", "CartPole-v1", "--out", "run", *options]) == 2
        assert not Path("run").exists()
        return capsys.readouterr().err

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        assert f"Cannot join a Ray cluster at {address}" in complaint(
            "workers=2", f"ray_address={address}"
        )
        assert "Cannot join a Ray cluster" in complaint(f"ray_address={address}")
    lock = threading.Lock()
    with pytest.raises(error.UsageError, match="cannot be sent to another process"):
        baconian.train("awr", lambda: lock and Counter(), out="run", config={"workers": 2})
    monkeypatch.setitem(sys.modules, "ray", None)
    assert 'pip install ".[ray]"' in complaint("workers=2")
    with baconian.train("awr", Counter(), 1, quiet=True) as alone:
        assert alone.step == 1
