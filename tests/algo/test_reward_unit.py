import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import baconian
from baconian.algo import DDPG, SAC
from baconian.algo.learners.reward_unit import RewardUnit, in_units
from baconian.common import TransitionData
from baconian.common.running_returns import returns_so_far
from baconian.common.spaces import Box
from baconian.common.state import restore, take_snapshot, walk
from baconian.core import EnvSpec
from baconian.testing import FlipBits
from baconian.tf.calls import on_arrays
from helpers import QUICK_REPLAY, new_algo, steps_of


def unit_for(kind):
    return RewardUnit({"reward_scaling": kind, "gamma": 0.5}.__getitem__)


def shown(unit, rewards, ends=(), cuts=(), envs=0):
    steps = TransitionData(obs_shape=[1], action_shape=[1])
    for step, reward in enumerate(rewards):
        steps.append([0], [0], [0], step in (*ends, *cuts), reward, truncated=step in cuts)
    steps.env_index_set[:] = envs
    unit.follow(steps)
    unit.update(steps.reward_set)
    return unit.value


def test_the_unit_is_the_mean_size_of_the_rewards_that_are_not_zero():
    unit = unit_for("rewards")
    assert shown(unit, [0, 0]) == 1 and not unit.is_known
    assert shown(unit, [0, -3, 0, 1]) == 2
    assert shown(unit, [8]) == 4
    assert shown(unit_for("none"), [0, -3]) == 1


def test_a_rare_prize_is_at_most_a_hundred_units():
    assert shown(unit_for("rewards"), [-0.001] * 999 + [500]) == 5


def test_returns_run_on_in_each_environment_until_an_episode_terminates():
    unit = unit_for("returns")
    shown(unit, [4, 6, 2], cuts=[0], envs=[0, 1, 0])
    returns = [4, 6, 4, -6, 2, 4]
    assert shown(unit, [-8, 2, 1], ends=[0], envs=[0, 0, 1]) == pytest.approx(np.std(returns))
    assert shown(unit_for("returns"), [10, 5, 5]) == 2  # Returns of 10 have no deviation.


@pytest.mark.parametrize(
    ("rewards", "fed", "expected"),
    [
        ([2, -6], (2, 0.01), [1, -3]),
        ([0, 0], (0, 1), [0, 0]),
        ([0, 1e6], (0, 1), [0, 1]),
        ([1, 1e6], (1, 0.01), [1e-4, 100]),
        ([1, 1e6], (1, 0), [1, 1e6]),
    ],
)
def test_a_reward_that_the_host_has_not_seen_stays_within_bounds(rewards, fed, expected):
    scaled = on_arrays(lambda r, x: in_units(r, x, 1)[0], rewards, fed)
    np.testing.assert_allclose(scaled, expected)


def test_weights_that_were_stored_without_a_unit_go_on_with_plain_rewards():
    unit = unit_for("rewards")
    slots = dict(walk(unit.declare_state()))
    restore(slots, {path: {} for path in take_snapshot(slots)})
    assert shown(unit, [300]) == 1
    with pytest.warns(UserWarning, match="'none', which they keep in place of 'rewards'"):
        unit.warn_if_overruled()


class PaidForTheGoal(FlipBits):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return 1024.0 * (achieved_goal == desired_goal).all(axis=-1)


def test_a_prize_that_only_hindsight_has_paid_sets_the_unit():
    config = QUICK_REPLAY | {"eval_episodes": 0}
    with baconian.train("dqn", PaidForTheGoal(20), 40, config=config, quiet=True) as agent:
        assert not agent.algo.replay_buffer.newest(40).rewards.any()
        assert agent.algo.learner.reward_unit == 1024


@pytest.mark.parametrize(
    ("algorithm", "task", "config"),
    [
        ("dqn", "CartPole-v1", {"warm_up_steps": 100, "prioritised": True}),
        ("sac", "Pendulum-v1", {"warm_up_steps": 300, "batch_size": 32}),
        ("awr", "CartPole-v1", {"rollout_steps": 128, "actor_train_iter": 20}),
    ],
)
def test_a_run_is_the_same_in_any_unit_and_reports_in_the_tasks_own(algorithm, task, config):
    def run(scale):
        env = gymnasium.wrappers.TransformReward(gymnasium.make(task), lambda r: scale * r)
        settings = {"xla": False, "hidden_sizes": [16], "eval_episodes": 0, **config}
        out = f"run-{scale}"
        with baconian.train(algorithm, env, 400, seed=0, out=out, config=settings, quiet=True) as x:
            value = x.value(env.reset(seed=0)[0])
        with Path(out, "progress.csv").open() as file:
            row = list(csv.DictReader(file))[-1]
        return np.array([value, float(row["train_return"]), float(row.get("mean_q", scale))])

    small, large = run(2.0**-20), run(2.0**20)  # Powers of two round alike.
    assert small.all()
    np.testing.assert_allclose(large, 2.0**40 * small, rtol=1e-5)


def test_many_environments_returns_are_those_of_each_alone():
    rng, steps = np.random.default_rng(0), TransitionData(obs_shape=[1], action_shape=[1])
    for reward, done in zip(rng.normal(size=200), rng.random(200) < 0.2, strict=True):
        steps.append([0], [0], [0], done, reward)
    steps.env_index_set[:], steps.start_set[:] = np.arange(200) % 40, rng.random(200) < 0.1
    together, apart = [1.0] * 40, [1.0] * 40
    returns = returns_so_far(steps, 0.9, together)
    for env in range(40):
        rows = slice(env, None, 40)
        np.testing.assert_array_equal(returns[rows], returns_so_far(steps.take(rows), 0.9, apart))
    assert together == apart


@pytest.mark.parametrize(("cls", "settings"), [(SAC, {}), (DDPG, {"pop_art": True})])
def test_one_huge_reward_leaves_the_values_as_they_were(workspace, cls, settings):
    spec = EnvSpec(Box(-1, 1, (1,)), Box(-1, 1, (1,)))
    algo = new_algo(cls, spec, reward_scaling="rewards", **settings)
    usual = [([0], [0], [0], False, reward) for reward in (2.0, 4.0) * 4]
    algo.append_to_memory(steps_of(spec, *usual))
    algo.train(train_iter=3)
    before = [x.forward([0.5], [0.5]) for x in (algo.critic, algo.target_critic)]
    algo.append_to_memory(steps_of(spec, *usual, ([0], [0], [0], False, -1e6)))
    assert algo.learner.reward_unit > 1e4
    after = [x.forward([0.5], [0.5]) for x in (algo.critic, algo.target_critic)]
    assert np.all(before)
    np.testing.assert_allclose(after, before, rtol=1e-4)
