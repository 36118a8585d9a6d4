"""Environments in Ray actors that get lost, with objects in place of Ray's processes."""

import contextlib
import itertools
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from baconian.common import error
from baconian.common.state import restore, take_snapshot
from baconian.envs import Sampler, VectorEnv, actors
from toy_envs import Counter


class Cluster:
    """An actor is lost at each call whose number, or whose request, `is_fatal`."""

    exceptions = SimpleNamespace(RayError=ChildProcessError)

    def __init__(self):
        self.is_fatal, self.reserved, self._calls = lambda number, request: False, [], 0

    def remote(self, **options):
        def with_cpus(cls, num_cpus):
            self.reserved.append(num_cpus)
            return SimpleNamespace(remote=lambda *arguments: self._actor(cls(*arguments)))

        return lambda cls: SimpleNamespace(options=lambda num_cpus: with_cpus(cls, num_cpus))

    def _actor(self, host):
        def call(name, *arguments):
            if name == "answer":
                self._calls += 1
                actor.is_lost |= self.is_fatal(self._calls, pickle.loads(arguments[0])[0])
            return None if actor.is_lost else getattr(host, name)(*arguments)

        actor = SimpleNamespace(is_lost=False)
        for name in ("is_placed", "begin", "answer"):
            setattr(actor, name, SimpleNamespace(remote=lambda *x, name=name: call(name, *x)))
        return actor

    def get(self, results):
        if None in results:
            raise ChildProcessError("The actor died.")
        return results

    def wait(self, results, **options):
        return results, []

    def kill(self, actor):
        actor.is_lost = True

    def available_resources(self):
        return {"CPU": 2.0}

    def is_initialized(self):
        return True


@pytest.fixture
def cluster(monkeypatch):
    made = Cluster()
    monkeypatch.setattr(actors, "connected_to_ray", lambda *_: contextlib.nullcontext(made))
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
    for first in range(1, 75, 2):
        began = cluster._calls
        # The second loss may come while the first one's episodes are being replayed.
        cluster.is_fatal = lambda number, _, start=began + first: number - start in (0, 3)
        with VectorEnv("CartPole-v1", 3, workers, seed=0, ray_address="auto") as there:
            np.testing.assert_equal(steps_in(there), expected)


def test_actors_reserve_the_free_cpus_and_go_on_from_a_checkpoint(cluster):
    here, there = (VectorEnv("CartPole-v1", 3, seed=0, ray_address=x) for x in (None, "auto"))
    steps_in(here, 33)
    restore(there.declare_state(), take_snapshot(here.declare_state()))
    np.testing.assert_equal(steps_in(there), steps_in(here))
    assert cluster.reserved == [1, 1, 0]


class Drifting(Counter):
    """No episode starts where an earlier one did."""

    _starts = itertools.count(0, 100)

    def reset(self, **options):
        super().reset(**options)
        self.count[:] = next(self._starts)
        return self.count, {}


def test_an_episode_that_cannot_be_replayed_is_left_and_no_false_step_is_kept(cluster):
    cluster.is_fatal = lambda number, _: number == 7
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
