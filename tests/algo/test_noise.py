"""The noise with which algorithms explore."""

import numpy as np
import pytest
import scipy.signal
import scipy.stats
import tensorflow as tf
from gymnasium.spaces import Box, Discrete

from baconian.algo import DQN, PPO, SAC, TD3
from baconian.algo.maths.noise import ColouredNoise
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.tf.calls import GraphCall
from helpers import QUICK, new_algo

SPEC = EnvSpec(Box(-1, 1, (2,)), Box(-20, 40, (1,)))
CHOICES = EnvSpec(Box(-1, 1, (2,)), Discrete(4))
ROWS = np.zeros((4000, 2), np.float32)
# By hand: the mean of exp(-1 / span) over the spans 0.5, 2, 8, 32 and 128.
PINK_CORRELATION = (0.1353 + 0.6065 + 0.8825 + 0.9692 + 0.9922) / 5


def series_of(colour, steps, rows):
    noise = ColouredNoise(2, colour)
    carried = tf.compat.v1.placeholder(tf.float32, [rows, noise.width])
    key = tf.compat.v1.placeholder(tf.int32, [2])
    call = GraphCall([carried, key], noise.draw(rows, carried, key))
    state, series = np.zeros((rows, noise.width)), []
    for step in range(steps):
        values, state = call(state, [7, step])
        series.append(values)
    return np.array(series)


def new_ppo(**settings):
    known = {key: QUICK[key] for key in ("xla", "hidden_sizes")}
    ppo = PPO.from_config(SPEC, DictConfig.from_template("ppo", **known, **settings))
    ppo.init()
    return ppo


def two_steps(algo):
    return [np.ravel(algo.predict(ROWS, batch_flag=True)) for _ in range(2)]


def correlation(algo):
    return np.corrcoef(two_steps(algo))[0, 1]


@pytest.mark.parametrize("colour", [0.5, 1])
def test_its_power_falls_as_its_colour_says(workspace, colour):
    frequencies, power = scipy.signal.periodogram(series_of(colour, 512, 100), axis=0)
    band = (frequencies > 0.005) & (frequencies < 0.2)
    slope = np.polyfit(np.log(frequencies[band]), np.log(power.mean((1, 2))[band]), 1)[0]
    assert slope == pytest.approx(-colour, abs=0.12)


def test_it_is_standard_normal_from_the_first_step_and_its_entries_are_unrelated(workspace):
    series = series_of(1, 30, 4000)
    for values in series[[0, 1, -1]]:
        assert scipy.stats.kstest(values.ravel(), "norm").statistic < 0.02
        assert abs(np.corrcoef(values.T)[0, 1]) < 0.05


def test_noise_lasts_within_an_episode_but_not_into_the_next_or_in_tests(workspace):
    td3 = new_algo(TD3, SPEC)
    assert correlation(td3) == pytest.approx(PINK_CORRELATION, abs=0.03)
    last = two_steps(td3)[1]
    td3.reset(range(len(ROWS)))
    assert abs(np.corrcoef(last, two_steps(td3)[0])[0, 1]) < 0.05
    td3.set_status("TEST")
    assert abs(correlation(td3)) < 0.05


def test_ppos_noise_turns_white_and_always_has_its_policys_distribution(workspace):
    ppo = new_ppo(log_var_init=2 * np.log(0.1))
    ppo.planned_steps = 1000
    for steps, share in ((0, 1), (100, 0.5), (200, 0)):
        ppo._trained_steps = steps
        assert correlation(ppo) == pytest.approx(share * PINK_CORRELATION, abs=0.04)
        assert scipy.stats.kstest(two_steps(ppo)[0], "norm", (10, 3)).statistic < 0.03


def test_the_warm_up_is_even_and_lasts_too(workspace):
    sac = new_algo(SAC, SPEC, warm_up_steps=16)
    assert scipy.stats.kstest(two_steps(sac)[0], "uniform", (-20, 60)).statistic < 0.03
    # That of two normal numbers' ranks is 6 / pi * arcsin(r / 2).
    assert correlation(sac) == pytest.approx(6 / np.pi * np.arcsin(PINK_CORRELATION / 2), abs=0.03)


def test_dqn_keeps_its_epsilon_and_repeats_its_random_actions(workspace):
    dqn = new_algo(DQN, CHOICES, epsilon_initial=0.4)
    greedy = dqn.predict(ROWS[0], deterministic=True)
    first, second = two_steps(dqn)
    shares = np.bincount(second) / len(second)
    np.testing.assert_allclose(shares, 0.1 + 0.6 * np.eye(4)[greedy], atol=0.025)
    assert np.mean(second[first != greedy] == first[first != greedy]) > 0.3  # White gives 0.1.


def test_early_noise_fades_over_the_first_fifth_of_a_run(workspace):
    td3 = new_algo(TD3, SPEC, early_noise=0.2, action_noise=0.05)
    td3.planned_steps = 1000
    for steps, sigma in ((0, 0.2), (100, 0.1), (190, 0.05), (900, 0.05)):
        td3.replay_buffer.steps_added = steps
        assert two_steps(td3)[0].std() == pytest.approx(30 * sigma, rel=0.05)


def test_early_noise_widens_sacs_policy_in_training_only(workspace):
    sac = new_algo(SAC, SPEC, early_noise=2)
    sac.planned_steps = 1000

    def deviation():
        return np.subtract(*np.arctanh((np.percentile(two_steps(sac)[0], [84.1, 50]) - 10) / 30))

    assert deviation() == pytest.approx(2, rel=0.1)
    sac.set_status("TEST")
    assert deviation() == pytest.approx(1, rel=0.1)
