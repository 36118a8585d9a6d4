import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import baconian
from baconian.algo.learners.reward_unit import RewardUnit, in_units
from baconian.common.scalers import running_sums
from baconian.common.state import restore, take_snapshot, walk
from baconian.tf.calls import on_arrays


def unit_for(kind):
    return RewardUnit({"reward_scaling": kind}.__getitem__)


def shown(unit, rewards, terminated=(), gamma=0.5):
    unit.update(np.array(rewards, float), np.isin(range(len(rewards)), terminated), gamma)
    return unit.value


def test_the_unit_is_the_mean_size_of_the_rewards_that_are_not_zero():
    unit = unit_for("rewards")
    assert shown(unit, [0, 0]) == 1 and not unit.is_known
    assert shown(unit, [0, -3, 0, 1]) == 2
    assert shown(unit, [8]) == 4
    assert shown(unit_for("none"), [0, -3]) == 1


def test_a_rare_prize_is_at_most_a_hundred_units():
    assert shown(unit_for("rewards"), [-0.001] * 999 + [500]) == 5


def test_returns_carry_on_between_updates_and_stop_where_an_episode_terminates():
    unit = unit_for("returns")
    shown(unit, [4, 2])
    assert shown(unit, [-8, 2], terminated=[0]) == pytest.approx(np.std([4, 4, -6, 2]))
    assert shown(unit_for("returns"), [10, 5, 5]) == 2  # Returns of 10 have no deviation.


def test_running_sums_match_a_plain_loop():
    rng = np.random.default_rng(0)
    terms, decays = rng.normal(size=77), rng.choice([0, 0.9, 1], 77, p=[0.05, 0.5, 0.45])
    expected = [terms[0]]
    for term, decay in zip(terms[1:], decays[1:], strict=True):
        expected.append(term + decay * expected[-1])
    np.testing.assert_allclose(running_sums(terms, decays), expected)


@pytest.mark.parametrize(
    ("rewards", "fed", "expected"),
    [
        ([2, -6], (2, 0.01), [1, -3]),
        ([0, 0], (0, 0.01), [0, 0]),
        ([0, 1e6], (0, 0.01), [0, 1]),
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
        settings = {"hidden_sizes": [16], "eval_episodes": 0, **config}
        out = f"run-{scale}"
        with baconian.train(algorithm, env, 400, seed=0, out=out, config=settings, quiet=True) as x:
            value = x.value(env.reset(seed=0)[0])
        with Path(out, "progress.csv").open() as file:
            row = list(csv.DictReader(file))[-1]
        return np.array([value, float(row["train_return"]), float(row.get("mean_q", scale))])

    small, large = run(2.0**-20), run(2.0**20)  # Powers of two round alike.
    assert small.all()
    np.testing.assert_allclose(large, 2.0**40 * small, rtol=1e-5)
