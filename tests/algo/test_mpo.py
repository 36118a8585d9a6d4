"""MPO, against SciPy, tensorflow-probability and values worked out in NumPy."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from gymnasium import spaces
from scipy import optimize, special, stats

from baconian.algo import MPO
from baconian.algo.maths import losses
from baconian.algo.maths.gaussians import Gaussian
from baconian.algo.maths.reweighting import LEAST_ETA, solve_dual, tilted
from baconian.common import error
from baconian.common.spaces import Box
from baconian.core import EnvSpec
from baconian.tf import CompiledCall, Workspace
from baconian.tf.variables import assign
from helpers import change, new_algo, rewinder, scramble, steps_of, weights_of

LOW, HIGH = np.float32([0, -3]), np.float32([1, 7])
OBSERVATIONS = spaces.Box(-np.inf, np.inf, (3,))
CONTINUOUS = EnvSpec(OBSERVATIONS, spaces.Box(LOW, HIGH))
DISCRETE = EnvSpec(OBSERVATIONS, spaces.Discrete(3, start=-1))
SETTINGS = {"n_step": 1, "train_iter": 1, "target_update_every": 1, "gamma": 0.9}


def random_steps(spec, count=20):
    rng = np.random.default_rng(0)
    actions = spec.action_space.sample_batch(count, rng)
    steps = [
        (rng.normal(size=3), action, rng.normal(size=3), i % 4 == 3, float(i))
        for i, action in enumerate(actions)
    ]
    return steps_of(spec, *steps)


def scipy_eta(values, priors, bound):
    """SLSQP on the dual itself, in units of the values' spread so that its tolerance holds."""
    unit = np.ptp(values, axis=1).mean()
    scaled = (values - values.max(axis=1, keepdims=True)) / unit

    def dual(eta):
        return eta[0] * (bound + special.logsumexp(scaled / eta[0], axis=1, b=priors).mean())

    limits = [(LEAST_ETA / unit, None)]
    return unit * optimize.minimize(dual, [1.0], method="SLSQP", bounds=limits, tol=1e-14).x[0]


@pytest.fixture(scope="module")
def e_step():
    def job(x):
        eta = solve_dual(x["values"], x["log_priors"], tf.ones(32), x["bound"])
        return {"eta": eta, "shares": tf.exp(tilted(x["values"], x["log_priors"], eta))}

    with Workspace(device="cpu").active():
        shapes = {"values": [32, 8], "log_priors": [32, 8], "bound": []}
        call = CompiledCall(
            job, {k: tf.compat.v1.placeholder("float32", s) for k, s in shapes.items()}
        )
    return lambda values, priors, bound: call(
        {"values": values, "log_priors": np.log(priors), "bound": bound}
    )


@pytest.mark.parametrize("scale", [1e-3, 1e-1, 1, 1e2, 1e4])
@pytest.mark.parametrize("bound", [0.01, 0.1, 1.0])
@pytest.mark.parametrize("evenness", [0.5, 1e9], ids=["discrete", "sampled"])
def test_eta_is_scipys_and_the_bound_is_met(e_step, scale, bound, evenness):
    rng = np.random.default_rng(0)
    values = np.float32(scale * rng.normal(rng.normal(0, 10, (32, 1)), 1, (32, 8))).astype(float)
    priors = rng.dirichlet(np.full(8, evenness), 32)
    found = e_step(values, priors, bound)
    assert found["eta"] == pytest.approx(scipy_eta(values, priors, bound), rel=1e-3)
    assert stats.entropy(found["shares"], priors, axis=1).mean() == pytest.approx(bound, rel=1e-3)


@pytest.mark.parametrize("best", [0.0, 1.0])
def test_eta_rests_on_its_floor_where_no_tilt_reaches_the_bound(e_step, best):
    values, priors = np.zeros((32, 8)), np.full((32, 8), 1 / 8)
    values[:, 0] = best
    found = e_step(values, priors, np.log(8) + 0.1)
    assert found["eta"] == pytest.approx(LEAST_ETA, rel=1e-3)
    np.testing.assert_allclose(found["shares"][:, 0], best or 1 / 8, rtol=1e-6)


@pytest.mark.parametrize("size", [1, 4])
def test_gaussians_agree_with_tensorflow_probability(size):
    rng, normal = np.random.default_rng(0), tfp.distributions.MultivariateNormalTriL
    means = rng.normal(size=(2, 5, size)).astype("f")
    roots = rng.normal(size=(2, 5, size, size + 2))
    factors = np.linalg.cholesky(roots @ roots.swapaxes(2, 3)).astype("f")
    ours, theirs = Gaussian(tf.constant(means[0]), factors[0]), normal(means[0], factors[0])
    points = ours.sample(20_000, tf.constant([1, 2])).numpy()
    for found, expected in [
        (ours.kl_to_mean(means[1]), theirs.kl_divergence(normal(means[1], factors[0]))),
        (ours.kl_to_factor(factors[1]), theirs.kl_divergence(normal(means[0], factors[1]))),
        (ours.log_prob(points[:, :9]), tf.transpose(theirs.log_prob(points[:, :9].swapaxes(0, 1)))),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    covariance = np.atleast_2d(np.cov(points[0].T))
    np.testing.assert_allclose(covariance, theirs.covariance()[0], rtol=0.05, atol=0.2)


def test_overshoot_is_in_units_of_half_the_width_and_knows_open_sides():
    box = Box(np.float32([0, -np.inf, 2]), np.float32([10, np.inf, np.inf]))
    means = tf.constant([[5.0, 1e6, 1e6], [20.0, -1e6, 2.0], [-5.0, 0.0, -1.0]])
    np.testing.assert_allclose(losses.overshoot(means, box), [0, 2, 0.5 + 4.5])


def built(spec, **settings):
    with Workspace(seed=0, device="cpu").active():
        return rewinder(new_algo(MPO, spec, **{**SETTINGS, **settings}))


@pytest.fixture(scope="module")
def discrete():
    return built(DISCRETE, actor_train_iter=1, mode="iteration", iteration_steps=20)


@pytest.fixture(scope="module")
def continuous():
    settings = {"hidden_sizes": [], "action_samples": 400, "keep_multipliers": True}
    return built(CONTINUOUS, actor_train_iter=2, **settings)


def multipliers(algo):
    return algo.workspace.session.run(algo.multipliers)


def probabilities(policy, states):
    feeds = {policy.state_input: states}
    choices = (np.full(len(states), choice) for choice in (-1, 0, 1))
    return np.stack([policy.compute_dist_info("prob", None, feeds, each) for each in choices], 1)


def test_a_discrete_update_is_the_one_worked_out_in_numpy(discrete):
    mpo, steps = change(discrete(), actor_lr=0, critic_lr=0), random_steps(DISCRETE)
    scramble(mpo.actor, mpo.target_actor, mpo.target_critic)
    states, next_states = steps.state_set, steps.new_state_set
    next_values = probabilities(mpo.target_actor, next_states) * mpo.target_critic.forward(
        next_states
    )
    targets = steps.reward_set + 0.9 * ~steps.done_set * next_values.sum(axis=1)
    old, new = probabilities(mpo.target_actor, states), probabilities(mpo.actor, states)
    values, taken = (
        mpo.target_critic.forward(states).astype(float),
        mpo.q_values(states, steps.action_set),
    )
    eta = scipy_eta(values, old, 0.1)
    loss_p = -(special.softmax(np.log(old) + values / eta, axis=1) * np.log(new)).sum(1).mean()
    kl = stats.entropy(old, new, axis=1).mean()

    expected = {"loss_q": np.mean((taken - targets) ** 2), "mean_q": taken.mean(), "eta": eta}
    expected |= {"max_kl": kl, "loss_p": loss_p, "loss_l": loss_p + 1.5 * 10 * (kl - 0.01) ** 2}
    assert mpo.train(steps, 2, update_target=False) == pytest.approx(expected, rel=1e-3)
    np.testing.assert_allclose(multipliers(mpo), [2 * 10 * (kl - 0.01)], rtol=1e-4)
    change(mpo, kl_bound=100).train(steps, 1, update_target=False)
    assert multipliers(mpo) == [0]


def test_an_iteration_passes_over_each_step_then_moves_the_targets_and_forgets(discrete):
    mpo, steps = change(discrete(), critic_lr=0, actor_lr=0.1, gamma=0), random_steps(DISCRETE, 24)
    mpo.append_to_memory(steps)
    errors = mpo.q_values(steps.state_set, steps.action_set) - steps.reward_set
    results = mpo.train()
    assert results["loss_q"] == pytest.approx(np.mean(errors**2), rel=1e-5)
    assert (results["reward"], results["return"]) == (11.5, 46)
    assert (mpo.learner.updates, mpo.replay_buffer.nb_entries) == (5 * 3, 0)
    assert results["max_kl"] > 0.01
    assert multipliers(mpo) == [0]
    np.testing.assert_array_equal(weights_of(mpo.actor), weights_of(mpo.target_actor))
    with pytest.raises(error.MemoryBufferLessThanBatchSizeError):
        mpo.train()


def test_a_short_last_batch_is_kept_and_its_padding_left_out(discrete):
    mpo = change(discrete(), critic_lr=0, gamma=0)
    assign(
        mpo.workspace.session,
        mpo.critic.variables,
        [np.zeros(v.shape) for v in mpo.critic.variables],
    )
    steps = random_steps(DISCRETE, 9)
    steps.reward_set[:] = np.eye(9)[0]
    mpo.append_to_memory(steps)
    # The one step with an error is among 8 in a pass's first batch, or alone in its second.
    alone = (2 * 90 * mpo.train(train_iter=90)["loss_q"] - 90 / 8) / (1 - 1 / 8)
    assert alone == pytest.approx(round(alone), abs=1e-3)
    assert 3 <= alone <= 20


def linear_critic(mpo, slopes):
    """Q is `slopes` times the action, in units where the bounds are -1 and 1."""
    kernel = np.append(np.zeros(3), slopes)[:, None]
    for critic in (mpo.critic, mpo.target_critic):
        assign(mpo.workspace.session, critic.network.variables, [kernel, [2.0]])


def set_outputs(policy, outputs):
    values = [np.zeros((3, len(outputs))), outputs]
    assign(policy.parameters.workspace.session, policy.network.variables, values)


def test_a_continuous_update_matches_the_closed_form_for_linear_values(continuous):
    """Tilting N(0, s² I) by a slope g shifts it by s² g / eta, for a KL of (s |g| / eta)² / 2."""
    mpo, steps = change(continuous(), actor_lr=0, critic_lr=0), random_steps(CONTINUOUS, 64)
    linear_critic(mpo, [3, 4])
    narrow = np.log(2 ** ((0.2 - 1e-3) / (1 - 1e-3)) - 1)  # a fifth of the first deviation, 0.5
    set_outputs(mpo.target_actor, [0, 0, narrow, narrow, 0])
    set_outputs(mpo.actor, [0.05, 0, narrow, narrow, 1])
    errors = mpo.q_values(steps.state_set, steps.action_set) - steps.reward_set
    errors -= 0.9 * 2 * ~steps.done_set
    results = mpo.train(steps, update_target=False)
    assert results["loss_q"] == pytest.approx(np.mean(errors**2), rel=1e-2)
    assert results["eta"] == pytest.approx(0.1 * 5 / np.sqrt(0.2), rel=0.02)
    assert (results["max_kl_mean"], results["max_kl_cov"]) == pytest.approx((0.125, 0.5), 1e-4)

    shift, half_widths = np.sqrt(0.2) * np.array([0.6, 0.8]), (HIGH - LOW) / 2  # in deviations
    whitening = np.linalg.inv([[1, 0], [1, 1]])
    distances = 2 + np.sum((shift - [0.5, 0]) ** 2), 3 + np.sum((whitening @ shift) ** 2)
    loss_p = sum(distances) / 2 + 2 * np.log(2 * np.pi * np.prod(0.1 * half_widths))
    assert results["loss_p"] == pytest.approx(loss_p, abs=0.06)
    np.testing.assert_allclose(multipliers(mpo), [20 * 0.115, 20 * 0.4999], rtol=1e-4)
    mpo.train(steps)
    assert multipliers(mpo).min() > 20 * 0.115, "They are kept as the targets move."


def test_the_policy_follows_the_tilt_as_far_as_its_bound_allows(continuous):
    steps = random_steps(CONTINUOUS, 1)

    def settled_kl(mpo):
        linear_critic(mpo, [3, 4])
        logs = [mpo.train(steps, update_target=False) for _ in range(60)]
        return np.mean([each["max_kl_mean"] for each in logs[30:]])

    free = change(continuous(), actor_lr=0.003, critic_lr=0, kl_mean_bound=9, kl_cov_bound=9)
    assert settled_kl(free) == pytest.approx(0.1, rel=0.3)
    actions = free.predict(np.tile(steps.state_set, (4000, 1)))
    assert all(map(CONTINUOUS.action_space.contains, actions[:100]))
    assert np.corrcoef(actions.T)[0, 1] > 0.04, "The shift lies along a diagonal."
    held = change(continuous(), actor_lr=0.003, critic_lr=0, kl_mean_bound=0.01)
    assert settled_kl(held) == pytest.approx(0.01, rel=0.3)


def test_a_nan_in_a_kl_is_named(continuous):
    mpo = continuous()
    set_outputs(mpo.actor, [0, 0, np.nan, 0, 0])
    with pytest.raises(error.NonFiniteError, match="max_kl_cov is nan"):
        mpo.train(random_steps(CONTINUOUS), 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"prioritised": True}, "needs the mode"), ({"iteration_steps": 4}, "from batch_size")],
)
def test_settings_that_an_iteration_cannot_use_are_refused(workspace, settings, message):
    with pytest.raises(error.InappropriateParameterSetting, match=message):
        new_algo(MPO, DISCRETE, mode="iteration", **settings)


def test_only_probabilities_below_the_floor_are_penalised_and_they_rise(workspace):
    settings = {"hidden_sizes": [], "actor_train_iter": 1, "multiplier_rate": 0, "actor_lr": 0.1}
    mpo = new_algo(MPO, DISCRETE, **SETTINGS, **settings, probability_floor=0.05, bound_penalty=3)
    for policy in (mpo.actor, mpo.target_actor):
        set_outputs(policy, np.log([0.9, 0.09995, 0.00005]))
    logs = mpo.train(random_steps(DISCRETE))
    assert logs["loss_l"] - logs["loss_p"] == pytest.approx(1.5 * np.log(1000) ** 2, rel=1e-4)
    assert probabilities(mpo.actor, np.zeros((1, 3)))[0, 2] > 0.00006


def test_a_floor_that_no_policy_can_stay_above_is_refused(workspace):
    with pytest.raises(error.InappropriateParameterSetting, match="below 1/3"):
        new_algo(MPO, DISCRETE, probability_floor=0.34)


def test_each_setting_of_the_m_step_has_an_effect(continuous):
    def outcome(**settings):
        mpo = change(continuous(), **settings)
        set_outputs(mpo.actor, [1.5, 0, 1, 0, 0])
        return mpo.train(random_steps(CONTINUOUS))["loss_l"]

    changes = {"dual_bound": 0.5, "kl_mean_bound": 1, "kl_cov_bound": 1, "multiplier_rate": 1}
    changes |= {"bound_penalty": 0, "actor_lr": 0.1}
    assert len({outcome(), outcome(), *(outcome(**{k: v}) for k, v in changes.items())}) == 7


def test_a_diagonal_policy_starts_at_its_deviation_and_moves_by_a_limited_gradient(workspace):
    """With so large an epsilon, Adam's first step is the gradient times a tenth."""
    settings = {"full_covariance": False, "action_std": 0.1, "actor_train_iter": 1}
    mpo = new_algo(MPO, CONTINUOUS, **SETTINGS, **settings, adam_epsilon=1e3, actor_lr=100)
    actions = mpo.predict(np.zeros((4000, 3)))
    np.testing.assert_allclose(actions.std(axis=0), [0.05, 0.5], rtol=0.05)
    assert mpo.actor.network.widths[-1] == 4
    before = weights_of(mpo.actor)
    mpo.train(random_steps(CONTINUOUS))
    assert np.linalg.norm(weights_of(mpo.actor) - before) == pytest.approx(0.1 * 0.1, rel=1e-3)
