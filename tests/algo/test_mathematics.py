import numpy as np
import scipy.integrate
import scipy.stats
import tensorflow as tf

from baconian.algo import SampleProcessor
from baconian.algo.maths import losses, returns
from baconian.common import TrajectoryData, TransitionData
from baconian.tf.calls import on_arrays


def test_advantages_equal_the_weighted_sum_of_n_step_estimates():
    rng = np.random.default_rng(0)
    rewards, values = rng.normal(size=6), rng.normal(size=7)
    gamma, lam = 0.9, 0.7

    def n_step(t, n):
        return sum(gamma**k * rewards[t + k] for k in range(n)) + gamma**n * values[t + n]

    expected = [
        (1 - lam) * sum(lam ** (n - 1) * n_step(t, n) for n in range(1, 6 - t))
        + lam ** (5 - t) * n_step(t, 6 - t)
        - values[t]
        for t in range(6)
    ]
    steps = (rewards, np.full(6, gamma), [1, 1, 1, 1, 1, 0])
    advantages = on_arrays(returns.generalised_advantages, *steps, values[:-1], values[1:], lam)
    np.testing.assert_allclose(advantages, expected)
    sums = on_arrays(returns.discounted_returns, *steps, values[1:])
    np.testing.assert_allclose(sums, [n_step(t, 6 - t) for t in range(6)])


def test_sums_stay_within_an_environment_and_a_trajectory():
    steps = TransitionData(obs_shape=[1], action_shape=[1])
    for reward in (2, 20, 4, 40):
        steps.append([0], [0], [0], False, reward)
    steps.append_new_set("env_index_set", [0, 1, 0, 1], [])
    data = TrajectoryData(obs_shape=[1], action_shape=[1])
    data.append(steps)
    data.append(steps.take(slice(1)))
    SampleProcessor.add_discount_sum_reward(data, gamma=0.5)
    sums = np.array([2, 20, 2, 20, 1])
    np.testing.assert_allclose(data("discount_set"), sums)


def test_the_clipped_loss_and_where_its_gradient_stops():
    ratios = tf.constant([1.5, 1.5, 0.5, 0.5, 1.2])
    advantages = tf.constant([2.0, -2.0, 2.0, -2.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(ratios)
        loss = losses.clipped_surrogate_loss(ratios, advantages, below=0.1, above=0.3)
    np.testing.assert_allclose(loss, [-2.6, 3, -1, 1.8, -2.4], rtol=1e-6)
    np.testing.assert_allclose(tape.gradient(loss, ratios), [0, 2, -2, 0, -2])


def test_the_kl_penalty_gains_a_square_past_twice_the_target():
    penalty = losses.kl_penalty(tf.constant([0.1, 0.5]), beta=2.0, eta=50.0, kl_target=0.1)
    np.testing.assert_allclose(penalty, [0.2, 1 + 50 * 0.09], rtol=1e-6)


def test_statistics_ignore_padding():
    weights, values = tf.constant([0.5, 0.5, 0]), tf.constant([1.0, 5, 1e6])
    np.testing.assert_allclose(losses.standardise(values, weights)[:2], [-1, 1])
    assert losses.explained_variance(tf.constant([2.0, 4, 0]), values, weights) == 0.75


def test_equal_advantages_standardise_to_zero():
    assert not np.any(losses.standardise(tf.fill([7], 0.1), tf.fill([7], 1 / 7)))


def test_the_ranked_probability_score_is_its_integral():
    def by_integral(error, deviation):
        belief = scipy.stats.norm(error, deviation)
        below = scipy.integrate.quad(lambda x: belief.cdf(x) ** 2, -np.inf, 0)[0]
        return below + scipy.integrate.quad(lambda x: belief.sf(x) ** 2, 0, np.inf)[0]

    errors, deviations = np.array([0.0, -0.7, 5.0]), np.array([1.0, 2.0, 0.3])
    scores = on_arrays(losses.gaussian_crps, errors, 2 * np.log(deviations))
    np.testing.assert_allclose(scores, list(map(by_integral, errors, deviations)), rtol=1e-6)
