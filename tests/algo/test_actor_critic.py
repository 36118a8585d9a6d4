"""DDPG, Pop-Art, TD3 and SAC, against values worked out in NumPy and SciPy."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import stats

import baconian
from baconian.algo import DDPG, SAC, TD3, SquashedNormalMLPPolicy
from baconian.common import error
from baconian.core import EnvSpec
from baconian.tf import Workspace, make_mlp_config
from baconian.tf.variables import assign
from helpers import new_algo, scramble, steps_of, weights_of

pytestmark = pytest.mark.usefixtures("workspace")

LOW, HIGH = np.float32([0, -3]), np.float32([1, 7])
SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(LOW, HIGH))


def random_steps(count=20, seed=0, reward_scale=1.0):
    rng = np.random.default_rng(seed)
    steps = [
        (rng.normal(size=3), rng.uniform(LOW, HIGH), rng.normal(size=3), i % 4 == 0, reward)
        for i, reward in enumerate(reward_scale * rng.normal(5, 2, count))
    ]
    return steps_of(SPEC, *steps)


def values(critics, states, actions):
    return np.array([critic.forward(states, actions)[:, 0] for critic in critics])


@pytest.mark.parametrize("cls", [DDPG, TD3])
def test_deterministic_losses(cls):
    smoothing = {"target_noise": 5, "target_noise_clip": 0, "policy_delay": 1} if cls is TD3 else {}
    algo = new_algo(cls, SPEC, gamma=0.9, actor_lr=0, critic_lr=0, **smoothing)
    scramble(algo.actor, algo.target_actor, *algo.target_critics)
    steps = random_steps()
    states, next_states = steps.state_set, steps.new_state_set
    next_values = values(algo.target_critics, next_states, algo.target_actor.forward(next_states))
    targets = steps.reward_set + 0.9 * ~steps.done_set * next_values.min(axis=0)
    errors = values(algo.critics, states, steps.action_set) - targets
    actor_loss = -algo.q_values(states, algo.actor.forward(states)).mean()
    results = algo.train(steps)
    assert len(errors) == (2 if cls is TD3 else 1)
    assert results["average_critic_loss"] == pytest.approx((errors**2).mean(axis=1).sum(), 1e-5)
    assert results["average_actor_loss"] == pytest.approx(actor_loss, 1e-4)


def test_td3_smooths_within_its_limit_and_the_bounds(workspace):
    td3 = new_algo(TD3, SPEC, hidden_sizes=[], gamma=1, critic_lr=0, tau=0, target_noise=0.2)
    for critic in (*td3.critics, *td3.target_critics):  # The target is the second action, scaled.
        slope = float(critic in td3.target_critics)
        assign(workspace.session, critic.network.variables, [[[0]] * 4 + [[slope]], [0]])
    steps = steps_of(SPEC, *[([0] * 3, LOW, [0] * 3, False, 0)] * 4000)

    def mean_square():
        return td3.train(steps)["average_critic_loss"] / 2

    assert mean_square() == pytest.approx(0.2**2, rel=0.1)
    td3.parameters.set("target_noise", 1e4)
    assert mean_square() == pytest.approx(0.5**2, rel=1e-3)
    td3.parameters.set("target_noise_clip", 9)
    assert mean_square() == pytest.approx(1, rel=1e-3)


def test_td3_moves_its_actor_and_targets_every_second_update():
    td3 = new_algo(TD3, SPEC, tau=0.25)
    networks = ([td3.actor], [td3.target_actor, *td3.target_critics])
    first = [weights_of(*group) for group in networks]
    assert "average_actor_loss" not in td3.train(random_steps())
    for group, before in zip(networks, first, strict=True):
        np.testing.assert_array_equal(weights_of(*group), before)
    assert "average_actor_loss" in td3.train(random_steps())
    assert (weights_of(td3.actor) != first[0]).any()
    blended = 0.75 * first[1] + 0.25 * weights_of(td3.actor, *td3.critics)
    np.testing.assert_allclose(weights_of(*networks[1]), blended, atol=1e-6)


@pytest.mark.parametrize("cls", [DDPG, TD3, SAC])
def test_each_learning_rate_moves_only_its_own_network(cls, workspace):
    rates = ["actor_lr", "critic_lr", *(["temperature_lr"] if cls is SAC else [])]
    algo = new_algo(cls, SPEC, **dict.fromkeys(rates, 0))

    def owners():
        temperature = (
            {"temperature_lr": workspace.session.run(algo.temperature.log_gain)}
            if cls is SAC
            else {}
        )
        networks = {"actor_lr": weights_of(algo.actor), "critic_lr": weights_of(*algo.critics)}
        return networks | temperature

    for rate in owners():
        before = owners()
        algo.parameters.set(rate, 0.01)
        algo.train(random_steps(), train_iter=2)
        algo.parameters.set(rate, 0)
        assert [name for name, now in owners().items() if np.any(now != before[name])] == [rate]


def test_rates_decay_and_each_clip_norm_holds_its_own_network():
    # With so large an epsilon, Adam's first step is the gradient times rate / epsilon.
    rates = {"actor_lr": 1e4, "critic_lr": 1e4, "adam_epsilon": 1e4, "final_lr_fraction": 0.5}
    ddpg = new_algo(DDPG, SPEC, actor_clip_norm=1e-3, critic_clip_norm=0.1, **rates)
    scramble(ddpg.actor)
    ddpg.planned_steps = 10
    ddpg.append_to_memory(random_steps())
    variables = [*ddpg.actor.variables, *ddpg.critic.variables]
    before = ddpg.workspace.session.run(variables)
    ddpg.train()
    moves = map(np.subtract, ddpg.workspace.session.run(variables), before)
    np.testing.assert_allclose(list(map(np.linalg.norm, moves)), [5e-4] * 4 + [0.05] * 4, rtol=0.01)


def test_pop_art_tracks_its_targets_and_preserves_the_outputs():
    ddpg = new_algo(DDPG, SPEC, pop_art=True, pop_art_rate=0.4, gamma=0, critic_lr=0, tau=0.5)
    batches = [random_steps(seed=seed, reward_scale=s) for seed, s in enumerate((1, 30, -5))]
    probe = (batches[0].state_set, batches[0].action_set)
    moments, target, outputs = np.zeros(2), np.zeros(2), []
    for share, steps in zip((1, 0.5, 0.4), batches, strict=True):
        ddpg.train(steps)
        moments += share * (np.mean(steps.reward_set ** [[1], [2]], axis=1) - moments)
        target += 0.5 * (moments - target)
        expected = [[mean, np.sqrt(square - mean**2)] for mean, square in (moments, target)]
        found = ddpg.workspace.session.run([ddpg.pop_art.online, ddpg.pop_art.target])
        np.testing.assert_allclose(found, expected, rtol=1e-5)
        outputs.append(ddpg.q_values(*probe))
    assert outputs[0].std() > 0.1
    np.testing.assert_allclose(outputs[1:], [outputs[0]] * 2, rtol=1e-4)


def test_pop_art_reads_the_target_critic_in_its_own_units(workspace):
    ddpg = new_algo(DDPG, SPEC, pop_art=True, gamma=0.9, actor_lr=0, critic_lr=0, tau=0)
    pop_art, steps = ddpg.pop_art, random_steps()
    scramble(ddpg.target_critic)
    assign(workspace.session, [pop_art.online, pop_art.target], [[-40, 7], [0, 1]])
    next_actions = ddpg.target_actor.forward(steps.new_state_set)
    (standardised,) = values(ddpg.target_critics, steps.new_state_set, next_actions)
    assign(workspace.session, [pop_art.target], [[10, 3]])
    (next_values,) = values(ddpg.target_critics, steps.new_state_set, next_actions)
    np.testing.assert_allclose(next_values, 10 + 3 * standardised, rtol=1e-6)
    targets = steps.reward_set + 0.9 * ~steps.done_set * next_values
    ddpg.train(steps)  # The first batch alone sets the statistics.
    found = workspace.session.run(pop_art.online)
    np.testing.assert_allclose(found, [targets.mean(), targets.std()], rtol=1e-5)


def test_pop_art_learns_the_same_whatever_the_rewards_unit():
    learned = []
    for scale in (1e-3, 1e3):
        with Workspace(seed=0):
            ddpg = new_algo(DDPG, SPEC, pop_art=True, tau=0.5, critic_lr=0.05)
            steps = random_steps(reward_scale=scale)
            ddpg.train(steps, train_iter=30)
            learned.append(ddpg.q_values(steps.state_set, steps.action_set) / scale)
    assert learned[0].mean() > 10  # well past the rewards, and so bootstrapped
    np.testing.assert_allclose(*learned, rtol=1e-3)


def squashed_policy(workspace, means, raw_deviations):
    policy = SquashedNormalMLPPolicy(SPEC, "policy", "policy", make_mlp_config([], 4))
    outputs = [*means, *raw_deviations]
    assign(workspace.session, policy.network.variables, [np.zeros((3, 4)), outputs])
    return policy


def test_squashed_log_densities_match_scipy(workspace):
    policy = squashed_policy(workspace, [0.3, -0.5], [0, 0])  # A raw 0 is a deviation of 1.
    actions, log_probs = workspace.session.run(
        policy.sample_with_log_prob(tf.ones([999, 3]), [1, 2])
    )
    units = 2 * (actions.astype(float) - LOW) / (HIGH - LOW) - 1
    expected = stats.norm([0.3, -0.5], 1).logpdf(np.arctanh(units)) - np.log(1 - units**2)
    np.testing.assert_allclose(log_probs, expected.sum(axis=1), atol=1e-2)
    np.testing.assert_allclose(np.arctanh(units).mean(axis=0), [0.3, -0.5], atol=0.1)


def test_a_saturated_policy_sits_on_its_bounds_with_finite_gradients(workspace):
    policy = squashed_policy(workspace, [20, -20], [0, 0])
    _, log_probs = policy.sample_with_log_prob(tf.ones([5, 3]), [1, 2])
    results = workspace.session.run([log_probs, *tf.gradients(log_probs, policy.variables)])
    assert all(np.isfinite(result).all() for result in results)
    assert policy.forward(np.zeros(3)).tolist() == [[1, -3]]


def test_sac_losses_and_temperature():
    sac = new_algo(SAC, SPEC, gamma=0.9, temperature=3, actor_lr=0, critic_lr=0, tau=0)
    scramble(sac.actor, *sac.target_critics)
    one = random_steps(2).take(np.ones(20_000, int))
    rng, states = np.random.default_rng(0), (one.state_set, one.new_state_set)

    def soft_values(critics, states):
        hidden, *_ = sac.workspace.session.run([sac.actor.network(tf.constant(states))])
        mean, deviation = hidden[:, :2], np.exp(-5 + 7 / (1 + 0.4 * np.exp(-hidden[:, 2:])))
        draws = rng.normal(mean, deviation)
        log_probs = (stats.norm(mean, deviation).logpdf(draws) + 2 * np.log(np.cosh(draws))).sum(1)
        actions = LOW + (HIGH - LOW) * (np.tanh(draws) + 1) / 2
        return values(critics, states, actions).min(axis=0) - 3 * log_probs, -log_probs.mean()

    targets = one.reward_set + 0.9 * soft_values(sac.target_critics, states[1])[0]
    errors = values(sac.critics, states[0], one.action_set) - targets
    actor_values, entropy = soft_values(sac.critics, states[0])
    results = sac.train(one)
    assert results["average_critic_loss"] == pytest.approx((errors**2).mean(axis=1).sum(), 0.05)
    assert results["average_actor_loss"] == pytest.approx(-actor_values.mean(), abs=0.2)
    assert results["entropy"] == pytest.approx(entropy, abs=0.07)

    # Adam's first step has the size of its rate.
    direction = np.sign(-2 - entropy)
    assert sac.train(one)["temperature"] == pytest.approx(3 * np.exp(direction * 0.001), 1e-5)
    sac.parameters.set("target_entropy", entropy - 50 * direction)
    assert np.sign(sac.train(random_steps(), train_iter=50)["temperature"] - 3) == -direction


def test_noise_is_sized_by_the_bounds_and_stays_inside_them():
    ddpg = new_algo(DDPG, SPEC, action_noise=0.1)
    states = np.zeros((5000, 3))
    np.testing.assert_allclose(ddpg.predict(states[0], deterministic=True), [[0.5, 2]])
    np.testing.assert_allclose(ddpg.predict(states).std(axis=0), [0.05, 0.5], rtol=0.05)
    ddpg.parameters.set("action_noise", 10)
    actions = ddpg.predict(states)
    np.testing.assert_array_equal([actions.min(axis=0), actions.max(axis=0)], [LOW, HIGH])


def test_the_walk_restarts_with_an_episode_and_tests_leave_it_alone():
    ddpg = new_algo(DDPG, SPEC, action_noise=0.1, action_noise_type="ou")

    def spreads(steps):
        actions = [ddpg.predict(np.zeros((2000, 3)))[:, 1] for _ in range(steps)][-1]
        return [half.std() for half in np.split(actions, 2)]

    step = 0.1 * 5 * np.sqrt(0.01)  # Over so few steps, the pull to the mean is slight.
    np.testing.assert_allclose(spreads(15), np.sqrt(15) * step, rtol=0.1)
    ddpg.set_status("TEST")
    ddpg.reset()
    ddpg.set_status("TRAIN")
    ddpg.reset(range(1000))
    np.testing.assert_allclose(spreads(1), [step, 4 * step], rtol=0.1)


@pytest.mark.parametrize("high", [np.inf, np.finfo(np.float32).max])
def test_unbounded_actions_are_refused(high):
    with pytest.raises(
        error.UnsupportedSpaceError,
        match=r"finite bounds.*fit: ppo, ppo-kl, ppo-recurrent, awr, ilqr, me-ppo\.",
    ):
        new_algo(TD3, EnvSpec(SPEC.obs_space, spaces.Box(0, high, (1,))))


def test_sac_learns_with_huge_observations_and_lopsided_actions():
    config = {"eval_every": 0, "hidden_sizes": [64, 64], "batch_size": 64}
    with baconian.train("sac", "toy_envs:Lopsided-v0", 6000, config=config, quiet=True) as agent:
        assert agent.evaluate(30).mean_return > -5  # Holding still scores -30 at best.
