"""Environments in Ray actors that get lost, with threads in place of Ray's processes."""

import contextlib
import http.server
import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import baconian
from baconian.cli import main
from baconian.cluster.connection import check_ray
from baconian.cluster.lines import LineLost
from baconian.common import Role, error
from baconian.common.state import restore, take_snapshot
from baconian.envs import Sampler, VectorEnv, actors
from baconian.testing.contract import differences
from helpers import ThreadLine, quick_train
from toy_envs import Counter


class FrailLine(ThreadLine):
    def __init__(self, job, cluster):
        super().__init__(job)
        send, receive, self._is_lost = self.send, self.receive, False

        def counted_send(request):
            cluster.requests += 1
            self._is_lost |= cluster.is_fatal(cluster.requests, request[0])
            return self._is_lost or send(request)

        def receive_unless_lost():
            if self._is_lost:
                raise LineLost("Its process has ended.")
            return receive()

        self.send, self.receive = counted_send, receive_unless_lost


@pytest.fixture
def cluster(monkeypatch):
    """An actor is lost at each request whose number and name `is_fatal`."""
    made = SimpleNamespace(requests=0, is_fatal=lambda *_: False, reserved=[])
    made.available_resources = lambda: {"CPU": 2.0}

    def open_lines(ray, jobs, reserving):
        made.reserved.append(reserving)
        return [FrailLine(job, made) for job in jobs]

    monkeypatch.setattr(actors, "connected_to_ray", lambda *_: contextlib.nullcontext(made))
    monkeypatch.setattr(actors, "open_lines", open_lines)
    return made


class ByTheSign:
    def predict(self, obs, **options):
        return (np.asarray(obs)[:, 0] > 0).astype(int)


def steps_in(envs, count=150):
    return Sampler.sample(envs, ByTheSign(), count).as_dict()


@pytest.mark.filterwarnings("ignore:Ray lost", "error:The environment does not repeat")
@pytest.mark.parametrize("workers", [0, 2], ids=["an actor each", "two actors"])
def test_losses_at_any_moment_change_no_step(cluster, workers):
    with VectorEnv("CartPole-v1", 3, seed=0) as here:
        expected = steps_in(here)
    assert expected["done_set"].sum() > 3
    for first in range(4, 75, 2):
        began = cluster.requests
        # The second loss may come while the first one's episodes are being replayed.
        cluster.is_fatal = lambda number, _, start=began + first: number - start in (0, 3)
        with VectorEnv("CartPole-v1", 3, workers, seed=0, ray_address="auto") as there:
            np.testing.assert_equal(steps_in(there), expected)


def test_actors_reserve_the_free_cpus_and_go_on_from_a_checkpoint(cluster):
    here, there = (VectorEnv("CartPole-v1", 3, seed=0, ray_address=x) for x in (None, "auto"))
    steps_in(here, 33)
    restore(there.declare_state(), take_snapshot(here.declare_state()))
    np.testing.assert_equal(steps_in(there), steps_in(here))
    assert cluster.reserved == [2]


class Drifting(Counter):
    """No episode starts where an earlier one did."""

    _starts = itertools.count(0, 100)

    def reset(self, **options):
        super().reset(**options)
        self.count[:] = next(self._starts)
        return self.count, {}


def test_an_episode_that_cannot_be_replayed_is_left_and_no_false_step_is_kept(cluster):
    cluster.is_fatal = lambda number, _: number == 9
    envs = VectorEnv(lambda: Drifting(length=10**9), 4, 2, seed=0, ray_address="auto")
    with pytest.warns(UserWarning, match="Ray lost|does not repeat"):
        steps = steps_in(envs, 22)
    np.testing.assert_array_equal(steps["new_state_set"], steps["state_set"] + 1)
    assert np.bincount(steps["env_index_set"]).tolist() == [5, 5, 6, 6]
    assert np.bincount(steps["env_index_set"][steps["start_set"]]).tolist() == [2, 2, 1, 1]


@pytest.mark.filterwarnings("ignore:Ray lost")
def test_an_environment_that_always_ends_its_process_stops_the_run(cluster):
    cluster.is_fatal = lambda _, request: request == "step"
    with pytest.raises(error.WorkerError, match="worker 0 died 3 times in a row"):
        steps_in(VectorEnv("CartPole-v1", 2, ray_address="auto"))


def test_a_fault_in_an_actor_names_its_step(cluster):
    with pytest.raises(error.NonFiniteError, match="step 5, the reward"):
        steps_in(VectorEnv(lambda: Counter(9, bad_step=3), 2, ray_address="auto"))


def test_a_run_whose_cluster_has_gone_resumes_without_one_to_the_same_result(cluster):
    config = {"num_envs": 2, "checkpoint_every": 64}
    cluster.is_fatal = lambda number, _: number > 100
    with pytest.raises(error.WorkerError), pytest.warns(match="Ray lost"):
        quick_train(out="run", config=config | {"ray_address": "auto"})
    assert main(["resume", "run", "--ray", "none", "--quiet"]) == 0
    with quick_train(config=config) as here, baconian.load("run") as moved:
        assert not differences(here.algo, moved.algo, [Role.MODEL, Role.LEARNER])


def test_a_port_where_something_else_answers_is_no_cluster():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request).start()
        with pytest.raises(error.UsageError, match=r"Something else answers.*--ray none"):
            check_ray(f"127.0.0.1:{server.server_port}")
