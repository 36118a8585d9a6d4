"""AWR, against values worked out in NumPy and SciPy."""

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

import baconian
from baconian.common import Role, error, save_episodes
from baconian.common.state import restore, take_snapshot
from baconian.core import EnvSpec
from baconian.testing import MatchTarget
from baconian.testing.contract import differences
from baconian.tf import Workspace
from helpers import change, new_awr, rewinder, rows_of, scramble, steps_of

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(0, 10, (2,)))
TERMINATED, TRUNCATED = 4, 9


def three_episodes(count=13):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(count + 1, 3))
    steps = [
        (
            states[t],
            rng.uniform(1, 9, 2),
            states[t + 1],
            t in (TERMINATED, TRUNCATED),
            reward,
            t == TRUNCATED,
        )
        for t, reward in enumerate(rng.normal(5, 2, count))
    ]
    return steps_of(SPEC, *steps)


@pytest.fixture(scope="module")
def whole_batch():
    """Its values are linear, and each step of its descent is on all the data."""
    settings = {"hidden_sizes": [], "batch_size": None, "optimizer": "momentum", "replay_size": 20}
    with Workspace(seed=0, device="cpu").active():
        awr = new_awr(SPEC, **settings, scale_observations=False, gamma=0.9, lam=0.8)
    scramble(awr.value_func)
    return rewinder(awr)


def lambda_returns(awr, steps):
    """In the rewards' own unit, of which the network gives a tenth."""
    next_values = 10 * awr.value_func.forward(steps.new_state_set)[:, 0]
    returns = np.zeros(len(steps))
    for t in reversed(range(len(steps))):
        is_cut = t in (TRUNCATED, len(steps) - 1)
        later = next_values[t] if is_cut else 0.2 * next_values[t] + 0.8 * returns[t + 1]
        returns[t] = steps.reward_set[t] + 0.9 * (t != TERMINATED) * later
    return returns


def test_the_critic_descends_with_momentum_on_returns_that_bootstrap_at_a_time_limit(whole_batch):
    awr, steps = change(whole_batch(), critic_lr=0.1), three_episodes()
    inputs = np.column_stack([steps.state_set, np.ones(len(steps))])
    weights, targets = awr.get_params()["critic"], lambda_returns(awr, steps) / 10
    velocity, losses = 0, []
    for _ in range(3):
        errors = inputs @ weights - targets
        losses.append(np.mean(errors**2))
        velocity = 0.9 * velocity + 2 * inputs.T @ errors / len(steps)
        weights = weights - 0.1 * velocity
    assert awr.train(steps, 3)["average_critic_loss"] == pytest.approx(np.mean(losses), rel=1e-5)
    np.testing.assert_allclose(awr.get_params()["critic"], weights, atol=1e-6)


@pytest.mark.parametrize("temperature", [0.3, None])
def test_actions_are_weighted_by_the_fitted_critics_advantages(whole_batch, temperature):
    awr = change(whole_batch(), critic_lr=0.5, actor_lr=0, temperature=temperature, max_weight=5)
    awr.set_params({"actor": [0, 0, 0, 0, 0, 0, 0.2, 1.5]})  # The second mean is out of bounds.
    steps = three_episodes()
    results = awr.train(steps, 1)
    advantages = lambda_returns(awr, steps) - 10 * awr.value_func.forward(steps.state_set)[:, 0]
    standardised = (advantages - advantages.mean()) / (advantages.std() + 1e-5)
    weights = np.minimum(np.exp(standardised / (temperature or np.inf)), 5)
    likelihoods = stats.norm.logpdf(steps.action_set, [6, 12.5], 0.4 * 5).sum(axis=1)
    assert results["mean_weight"] == pytest.approx(weights.mean(), rel=1e-4)
    assert results["capped_weight_share"] == pytest.approx(np.mean(weights == 5))
    assert (weights == 5).any() == (temperature is not None)
    expected = -np.mean(weights * likelihoods) + 10 * 0.5**2 / 2
    assert results["average_actor_loss"] == pytest.approx(expected, rel=1e-4)


def test_only_the_newest_steps_are_kept_and_the_deviation_stays(whole_batch):
    awr, steps = change(whole_batch(), actor_lr=0.01), three_episodes(50)
    with pytest.raises(error.MemoryBufferLessThanBatchSizeError):
        awr.train()
    awr.append_to_memory(steps.take(slice(45)))
    awr.train(train_iter=0)
    awr.append_to_memory(steps.take(slice(45, None)))
    from_memory = awr.train(train_iter=2)
    deviation = awr.workspace.session.run(awr.policy.stddev_output)
    np.testing.assert_allclose(deviation, [2, 2], rtol=1e-6)
    assert change(whole_batch(), actor_lr=0.01).train(steps.take(slice(30, None)), 2) == from_memory


def test_data_beyond_the_replay_size_is_learned_from_whole_and_again(whole_batch):
    awr, steps = whole_batch(), three_episodes(64)
    for part in (slice(45), slice(45, None)):
        awr.append_to_memory(steps.take(part))
    from_memory = [awr.train(train_iter=2) for _ in range(2)]
    awr = whole_batch()
    assert from_memory == [awr.train(steps, 2) for _ in range(2)]


def critic_step(awr, gamma):
    """The bias of a critic of zeros, after one step of rate 0.25 toward a last reward of 8."""
    awr.set_params({"critic": np.zeros(4)})
    last_step = steps_of(SPEC, (np.zeros(3), [5, 5], np.zeros(3), True, 8.0))
    change(awr, gamma=gamma, critic_lr=0.25).train(last_step, 1)
    return awr.get_params()["critic"][-1]


@pytest.mark.parametrize(("gamma", "scale"), [(0.998, 0.002), (0.999, 0.001), (1, 0.001)])
def test_the_values_scale_has_no_jump_as_gamma_nears_one(whole_batch, gamma, scale):
    assert critic_step(whole_batch(), gamma) == pytest.approx(0.25 * 2 * 8 * scale, rel=1e-4)


def test_a_state_from_release_1_0_keeps_its_critics_step_and_scale(whole_batch):
    awr = change(whole_batch(), gamma=0.999)
    state = take_snapshot(awr.declare_state())
    del state["critic_loss"], state["unit"]
    restore(awr.declare_state(), state)
    assert critic_step(awr, 0.999) == pytest.approx(0.25 * 8)


def test_the_rates_decay_over_the_run(whole_batch):
    def weights_after(planned_steps, **settings):
        awr = change(whole_batch(), **settings)
        awr.planned_steps = planned_steps
        for _ in range(2):
            awr.append_to_memory(three_episodes())
            awr.train()
            change(
                awr, **{key: value / 2 for key, value in settings.items() if planned_steps is None}
            )
        return np.concatenate(list(awr.get_params().values()))

    rates = {"actor_lr": 0.01, "critic_lr": 0.1}
    decayed = weights_after(13, **rates, final_lr_fraction=0.5)
    np.testing.assert_array_equal(decayed, weights_after(None, **rates))


def test_flat_parameters_move_a_policy_and_a_bad_vector_changes_nothing(whole_batch):
    awr = whole_batch()
    before = awr.get_params()
    assert {name: vector.shape for name, vector in before.items()} == {
        "actor": (8,),
        "critic": (4,),
    }
    for bad, message in [
        ({"actor": np.ones(8), "critic": np.ones(5)}, "critic needs a vector of 4"),
        ({"critic": np.ones(4), "actor": np.full(8, np.nan)}, "actor needs finite"),
        ({"policy": np.ones(8)}, "actor or critic"),
        (np.ones(12), "actor or critic"),
    ]:
        with pytest.raises(error.UsageError, match=message):
            awr.set_params(bad)
        np.testing.assert_equal(awr.get_params(), before)
    awr.set_params({"actor": [0.1, 0, 0, 0, 0, -0.1, 0, 0], "critic": [1, 2, 3, 4]})
    np.testing.assert_allclose(awr.predict([1, 1, 2], deterministic=True), [[5.5, 4]])
    assert awr.value_func.forward([1, 1, 2]) == 13


def test_one_step_is_enough_for_an_update_and_the_scaler_sees_each_step_once(workspace):
    spec = EnvSpec(SPEC.obs_space, spaces.MultiDiscrete([2, 3]))
    awr = new_awr(spec, batch_size=256)
    for level in (1.0, 3.0):
        awr.append_to_memory(steps_of(spec, (np.full(3, level), [1, 2], np.zeros(3), True, 1.0)))
        assert np.isfinite(list(awr.train().values())).all()
    awr.train()
    np.testing.assert_equal(awr.scaler.get_param(), {"mean": [2] * 3, "var": [1] * 3})
    with pytest.raises(error.StateOrActionOutOfBoundError):
        awr.append_to_memory(steps_of(spec, (np.ones(3), [1, 3], np.zeros(3), True, 1.0)))


class OnlyForEvaluation(MatchTarget):
    steps = 0

    def step(self, action):
        OnlyForEvaluation.steps += 1
        return super().step(action)


def test_fixed_data_of_mostly_wrong_actions_teaches_the_right_ones_and_resumes(tmp_path):
    env, rng = OnlyForEvaluation(discrete=True), np.random.default_rng(0)
    targets, is_wrong = rng.uniform(-1, 1, 600), rng.random(600) < 0.7
    steps = [
        (t, int((t > 0) != wrong), 0, True, -float(wrong))
        for t, wrong in zip(targets, is_wrong, strict=True)
    ]
    save_episodes(
        "mixed [1] é.npz", steps_of(EnvSpec(env.observation_space, env.action_space), *steps)
    )
    config = {"data": "mixed [1] é.npz", "xla": False, "hidden_sizes": [8], "actor_lr": 0.03}
    config |= {"actor_train_iter": 40, "critic_train_iter": 10, "replay_size": 10, "eval_every": 0}

    with baconian.train("awr", env, 100, out="run", config=config, quiet=True) as agent:
        assert OnlyForEvaluation.steps == 10 * 5
        assert (agent.step, rows_of("run/episodes.csv")) == (100, [])
        assert agent.evaluate(20).mean_return > -0.5
        agent.save("model")
        agent.learn(60)
        (tmp_path / config["data"]).unlink()
        with baconian.load("model", env=env, quiet=True) as loaded:
            assert not differences(agent.algo, loaded.learn(60).algo, [Role.MODEL, Role.LEARNER])
        change(agent.algo, temperature=None)
        assert agent.learn(200).evaluate(20).mean_return < -4, "Cloning copies the mistakes."
