"""gymnasium's vector environments, and those of other libraries that follow them."""

import functools
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import baconian
from baconian.common import error
from baconian.common.state import Role
from baconian.envs import Sampler, VectorEnv
from baconian.envs.sampler import RandomActor
from baconian.testing.contract import differences
from helpers import QUICK_REPLAY, quick_train, rows_of
from toy_envs import Counter


class Reporting(Counter):
    """Its mask and its metrics follow its count."""

    def reset(self, **options):
        observation, _ = super().reset(**options)
        return observation.copy(), {"action_mask": np.array([1, 0])}

    def step(self, action):
        observation, *outcome, _ = super().step(action)
        count = int(observation[0])
        return (
            observation.copy(),
            *outcome,
            {"action_mask": np.array([1, count % 2]), "count": count},
        )


class Zero:
    def predict(self, obs, **options):
        return np.zeros(len(obs), int)


def tasks():
    return [functools.partial(Reporting, 2), functools.partial(Reporting, 3, False, True)]


def by_environment(envs, count):
    ended = []
    envs.episode_listeners.append(ended.append)
    steps = Sampler.sample(envs, Zero(), count)
    assert envs.step_count == len(steps) >= count
    own = [steps.take(steps.env_index_set == index).take(slice(12)).as_dict() for index in (0, 1)]
    return own, [[x[2:] for x in ended if x.index == index][:3] for index in (0, 1)]


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)
def test_each_mode_gives_the_steps_of_the_same_tasks_one_by_one(mode):
    makers = iter(tasks())
    singles = VectorEnv(lambda: next(makers)(), 2, summed=["count"])
    native = VectorEnv(SyncVectorEnv(tasks(), copy=False, autoreset_mode=mode), summed=["count"])
    expected = by_environment(singles, 40)
    np.testing.assert_equal(by_environment(native, 40), expected)
    assert expected[1][1][0] == (3.0, 3, {"count": 6.0})


class Terse(Reporting):
    """Only its resets have an info."""

    def reset(self, **options):
        return super().reset(**options)[0], {"count": 50}

    def step(self, action):
        return *super().step(action)[:4], {}


def test_the_info_of_a_reset_in_the_same_step_is_not_the_last_steps():
    batch = SyncVectorEnv([functools.partial(Terse, 2)] * 2, autoreset_mode="SameStep")
    assert by_environment(VectorEnv(batch, summed=["count"]), 4)[1] == [[(2.0, 2, {})]] * 2


class Stricter(Reporting):
    def action_masks(self):
        return np.array([True, False])


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)
def test_a_method_of_masks_comes_before_the_info(mode):
    batch = SyncVectorEnv([functools.partial(Stricter, 3)] * 2, autoreset_mode=mode)
    assert not Sampler.sample(VectorEnv(batch), Zero(), 20)("mask_set")[:, 1].any()


def test_a_mask_that_a_reset_in_the_same_step_hides_at_a_time_limit_is_warned_of():
    task = functools.partial(type("Hidden", (Terse, Stricter), {}), 3, False, True)
    envs = VectorEnv(SyncVectorEnv([task] * 2, autoreset_mode="SameStep"))
    with pytest.warns(UserWarning, match="mask at a time limit"):
        Sampler.sample(envs, Zero(), 6)


def test_a_last_observation_that_a_reset_has_overwritten_is_refused():
    batch = SyncVectorEnv([functools.partial(Counter, 2)] * 2, autoreset_mode="SameStep")
    with pytest.raises(error.UsageError, match="reuses one array"):
        Sampler.sample(VectorEnv(batch), Zero(), 10)


@pytest.mark.parametrize("vectorization", ["native", "envpool"])
def test_no_step_of_a_librarys_cart_pole_crosses_an_episodes_end(vectorization):
    if vectorization == "envpool":
        pytest.importorskip("envpool")
    config = {
        "vectorization": vectorization,
        "num_envs": 4,
        "env_kwargs": {"max_episode_steps": 15},
    }
    with quick_train(config=config, out="run") as agent:
        envs, single = agent.experiment.agent.train_envs, gymnasium.make("CartPole-v1").unwrapped
        steps = Sampler.sample(envs, RandomActor(envs.env_spec, 0), 300)
        assert agent.evaluate(7, seed=1) == agent.evaluate(7, seed=1)
        assert len(agent.evaluate(7).returns) == 7
    assert steps.terminated_set.any()
    assert steps.truncated_set.any()
    columns = (steps.state_set, steps.new_state_set, steps.action_set, steps.reward_set)
    for state, new_state, action, reward in zip(*columns, strict=True):
        single.reset()
        single.state = state
        np.testing.assert_allclose(single.step(action)[0], new_state, atol=1e-5)
        assert reward == 1
    assert all(float(x["return"]) == int(x["length"]) <= 15 for x in rows_of("run/episodes.csv"))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_ataris_batch_keeps_the_last_frame_at_its_time_limit(mode):
    pytest.importorskip("ale_py")
    options = {"autoreset_mode": mode, "max_num_frames_per_episode": 120, "noop_max": 0}
    with VectorEnv(lambda: gymnasium.make_vec("ALE/Pong-v5", 2, **options), seed=0) as envs:
        first, second = Sampler.sample(envs, Zero(), 4, "trajectory").trajectories[::2]
    assert first.truncated_set[-1]
    for steps in (first, second):  # Each stack of frames goes on from the one before it.
        np.testing.assert_array_equal(steps.state_set[4:, 1:], steps.new_state_set[4:, :-1])


def test_a_run_repeats_evaluates_elsewhere_and_resumes_with_all_that_it_stored():
    config = {**QUICK_REPLAY, "train_every": 4, "train_iter": 1, "eval_episodes": 3}
    made = functools.partial(gymnasium.make_vec, "CartPole-v1", 4)

    def run(**settings):
        out = f"run-{settings['eval_every']}"
        return baconian.train("dqn", made, 300, out=out, config=config | settings, quiet=True)

    with run(eval_every=50) as often, run(eval_every=0) as never:
        assert not differences(often.algo, never.algo, [Role.MODEL, Role.BULK])
        assert often.algo.replay_buffer.nb_entries == often.step
    assert '"num_envs": 4' in Path("run-0/config.json").read_text()
    with baconian.resume("run-0", 400, env=made, quiet=True) as resumed:
        assert resumed.algo.replay_buffer.nb_entries == resumed.step >= 400


def test_an_object_that_evaluations_share_still_finishes_its_long_episodes():
    batch = SyncVectorEnv([functools.partial(Counter, 40)] * 2)
    with quick_train(batch, 400, config={"eval_every": 20}, out="run") as agent:
        assert agent.evaluate(3).returns == [40.0] * 3
    assert [row["length"] for row in rows_of("run/episodes.csv")] == ["40"] * 10


def test_an_endless_batch_is_cut_in_an_evaluation():
    batch = SyncVectorEnv([functools.partial(Counter, length) for length in (3, 10**9)])
    config = {"eval_episodes": 0, "eval_episode_limit": 8}
    with (
        quick_train(batch, 64, config=config) as agent,
        pytest.warns(UserWarning, match="cut at 8"),
    ):
        assert sorted(agent.evaluate(4).lengths) == [3, 3, 8, 8]


@pytest.mark.parametrize(
    ("env", "config", "message"),
    [
        ("Pendulum-v1", {"vectorization": "native"}, "no vector entry point"),
        ("CartPole-v1", {"vectorization": "native", "env_workers": 1}, "no wrappers, env_workers"),
        (lambda: SyncVectorEnv(tasks()), {"num_envs": 3}, "has 2 environments"),
        (lambda: SyncVectorEnv(tasks()), {"wrappers": ["grey"]}, "no wrappers"),
        (
            lambda: gymnasium.wrappers.vector.NormalizeObservation(SyncVectorEnv(tasks())),
            {},
            "statistics are not saved",
        ),
    ],
)
def test_what_does_not_combine_is_refused_before_the_run(env, config, message):
    with pytest.raises(error.UsageError, match=message):
        quick_train(env, config=config, out="run")
    assert not Path("run").exists()
