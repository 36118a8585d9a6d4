import json
import re

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

import baconian
from baconian.algo.dynamics import (
    ContinuousMLPGlobalDynamicsModel,
    DynamicsModel,
    EquationsModel,
    Fitting,
    FixedEpisodeLengthTerminalFunc,
    GaussianMixtureDynamicsPrior,
    GaussianProcessDynamicsModel,
    LinearDynamicsModel,
    LinearRegressionDynamicsModel,
    LocalLinearDynamicsModel,
    ModelEnsemble,
    ProbabilisticEnsembleModel,
    QuadraticCostFunc,
    RandomRewardFunc,
)
from baconian.algo.dynamics.regressor import _lowest_hashes
from baconian.common import MinMaxScaler, RunningStandardScaler, error
from baconian.common.spaces import Box, Discrete
from baconian.core import EnvSpec
from baconian.envs import Sampler
from baconian.tf import Workspace, from_numpy, make_mlp_config
from baconian.tf.checkpoint import Checkpoint, write_checkpoint
from baconian.tf.variables import assign
from model_helpers import LINE, MASS, F, add, f, mass_steps, steps_from

PLAIN = Fitting(0.01, xla=False)
KEY = [1, 2]


def mlp_model(spec, name, **options):
    layers = make_mlp_config([16], spec.flat_obs_dim, output_gain=0.1)
    return ContinuousMLPGlobalDynamicsModel(spec, name, name, layers, 0.01, **options)


LEARNED = {
    "linear": lambda name: LinearRegressionDynamicsModel(MASS, name=name),
    "mlp": lambda name: mlp_model(MASS, name, fitting=PLAIN, standardise=True),
    "ensemble": lambda name: ProbabilisticEnsembleModel(MASS, name, [16], "silu", 3, 2, 0, PLAIN),
    "gp": lambda name: GaussianProcessDynamicsModel(MASS, None, None, name, name, max_points=30),
    "local": lambda name: LocalLinearDynamicsModel(MASS, name=name),
    "several": lambda name: ModelEnsemble(
        LinearRegressionDynamicsModel(MASS, name=f"{name}_member"), 2, name=name
    ),
}


def ready(model):
    model.init()
    return model


@pytest.mark.parametrize("kind", LEARNED)
def test_each_model_learns_a_linear_system_and_comes_back_from_disk(workspace, kind):
    model, unseen = ready(LEARNED[kind]("model")), mass_steps(50, seed=1)
    with pytest.raises(error.MemoryBufferLessThanBatchSizeError, match=r"too little data.*got 2"):
        model.train(batch_data=mass_steps(2))
    assert model.evaluate(unseen)["one_step_error"] > 0.1
    model.train(batch_data=mass_steps(200), train_iter=500)
    assert model.evaluate(unseen)["one_step_error"] < 0.01

    model.save(0, "saved")
    other = LEARNED[kind]("other")
    other.load("saved", "model")
    inputs = (unseen.state_set, unseen.action_set)
    np.testing.assert_array_equal(other.predict(*inputs), model.predict(*inputs))


def test_least_squares_finds_the_matrix(workspace):
    model = ready(LinearRegressionDynamicsModel(MASS))
    model.train(mass_steps(20))
    np.testing.assert_allclose(np.column_stack([model.F, model.f]), np.c_[F, f], atol=1e-5)


def test_errors_over_several_steps_add_up_and_stay_inside_an_episode(workspace):
    model = ready(EquationsModel(LINE, lambda states, actions: states + actions + 0.5))
    states = np.array([0.0, 1, 2, 3, 4, 5, 6])[:, None]
    data = steps_from(LINE, states, np.ones((7, 1)), states + 1, ends=states[:, 0] == 3)
    assert model.evaluate(data, 4) == pytest.approx({"one_step_error": 0.5, "multi_step_error": 2})
    assert model.evaluate(data, 5) == pytest.approx({"one_step_error": 0.5})
    assert model.recorder.get_log("multi_step_error")[0]["value"] == pytest.approx(2)


def test_the_ensemble_recovers_the_noise_and_disagrees_away_from_its_data(workspace):
    noise = np.array([0.02, 0.1])
    model = ready(ProbabilisticEnsembleModel(MASS, hidden_sizes=[32], fitting=Fitting(0.003)))
    model.train(mass_steps(3000, noise))
    near = mass_steps(200, seed=1)
    means, deviations = model.predict_members(near.state_set, near.action_set)
    np.testing.assert_allclose(deviations.mean(axis=(0, 1)), noise, rtol=0.15)
    far, _ = model.predict_members(5 * near.state_set, 5 * near.action_set)
    assert far.std(axis=0).mean() > 5 * means.std(axis=0).mean()

    inputs = (tf.constant(near.state_set), tf.constant(near.action_set))
    errors = workspace.session.run(model.sample(*inputs, KEY)) - near.new_state_set
    np.testing.assert_allclose(np.sqrt(np.mean(errors**2, axis=0)), noise, rtol=0.2)


def test_a_fit_stops_early_on_noise_and_keeps_its_best_weights(workspace):
    rng = np.random.default_rng(0)
    states, changes = rng.standard_normal((2, 100, 1))
    data = steps_from(LINE, states, rng.uniform(size=(100, 1)), states + changes)
    model = ready(mlp_model(LINE, "model", fitting=Fitting(patience=2, xla=False)))
    logs = model.train(data, train_iter=100_000)
    assert logs["updates"] < 2000

    held_out = data.take(_lowest_hashes(np.hstack([data.state_set, data.action_set]), 10))
    assert model.evaluate(held_out)["one_step_error"] ** 2 == pytest.approx(logs["held_out_loss"])


def test_a_constant_feature_neither_drifts_nor_upsets_the_others(workspace):
    data = mass_steps(100)
    data.new_state_set[:, 0] = data.state_set[:, 0] + 0.2 * data.action_set[:, 0]
    data.state_set[:, 1] = data.new_state_set[:, 1] = 3.0
    model = ready(LEARNED["ensemble"]("model"))
    model.train(data, train_iter=100)
    seen, nudged = model.predict([[0, 3.0], [0, 3.001]], [[0], [0]])
    assert seen[1] == 3.0
    np.testing.assert_allclose(nudged, seen, atol=0.002)

    data.state_set[:, 1] = data.new_state_set[:, 1] = 2000 + 0.01 * data.action_set[::-1, 0]
    model.train(data, train_iter=300)
    np.testing.assert_allclose(
        model.predict(data.state_set, data.action_set), data.new_state_set, atol=0.05
    )


def test_the_elites_are_the_members_with_the_lowest_error(workspace):
    model = ready(ProbabilisticEnsembleModel(MASS, "model", [], size=3, elites=2, fitting=PLAIN))
    _, bias, *_ = model.parameters("tf_var_list")
    assign(workspace.session, [bias], [np.reshape([9.0, 0, 0], (3, 1, 1)) * np.ones(4)])
    data = mass_steps(50)
    model.train(data, train_iter=1)
    means, _ = model.predict_members(data.state_set, data.action_set)
    assert (
        np.abs(means - data.new_state_set).mean(axis=(1, 2)).max() < 0.3
    )  # The first is off by 1.


def test_the_mlp_adds_an_unscaled_change_to_the_raw_state(workspace):
    spec = EnvSpec(Box(0, 1000, (1,)), Discrete(2, start=5))
    states = np.linspace(400, 600, 40)[:, None]
    actions = 5 + np.arange(40) % 2
    data = steps_from(spec, states, actions, states + np.where(actions == 5, 30, -10)[:, None])
    ranged = MinMaxScaler(1)
    ranged.set_param(min=0, max=1000)
    scalers = {"state_input_scaler": ranged, "output_delta_state_scaler": RunningStandardScaler(1)}
    model = ready(mlp_model(spec, "model", **scalers))
    model.train(data, train_iter=300)
    assert model.step(5, state=[500]) == pytest.approx(530, abs=0.5)
    assert model.step(6) == pytest.approx(520, abs=0.5)
    assert model.step(5, state=[990]) == 1000


def test_the_gaussian_process_agrees_with_the_closed_form(workspace):
    rng = np.random.default_rng(0)
    inputs, queries = (
        rng.uniform(-1, 1, (25, 2)).astype("f"),
        rng.uniform(-1, 2, (6, 2)).astype("f"),
    )
    changes = np.sin(3 * inputs[:, :1]) * inputs[:, 1:] + 0.05 * rng.standard_normal((25, 1))
    data = steps_from(LINE, inputs[:, :1], inputs[:, 1:], inputs[:, :1] + changes)
    model = ready(GaussianProcessDynamicsModel(LINE, data, max_points=40))
    model.train(restart=2)

    x, q = ((rows - inputs.mean(0)) / inputs.std(0) for rows in (inputs, queries))
    y = (changes[:, 0] - changes.mean()) / changes.std()

    def kernel(a, b, hypers):
        return hypers[2] * np.exp(-0.5 * (((a[:, None] - b) / hypers[:2]) ** 2).sum(axis=2))

    def log_posterior(hypers):
        covariance = kernel(x, x, hypers) + hypers[3] * np.eye(25)
        prior = scipy.stats.gamma.logpdf(hypers[:3], [1, 1, 1.5], scale=[10, 10, 2]).sum()
        return scipy.stats.multivariate_normal.logpdf(y, cov=covariance) + prior

    found = np.concatenate([value.ravel() for value in model.hyperparameters.values()])
    for nudge in np.vstack([np.eye(4), -np.eye(4)]):
        assert log_posterior(found * np.exp(0.05 * nudge)) < log_posterior(found)

    cross = kernel(q, x, found)
    weights = cross @ np.linalg.inv(kernel(x, x, found) + found[3] * np.eye(25))
    means, variances = model.predict_with_variance(queries[:, :1], queries[:, 1:])
    expected = queries[:, 0] + changes.mean() + changes.std() * weights @ y
    np.testing.assert_allclose(means[:, 0], expected, atol=1e-4)
    expected = changes.var() * (found[2] + found[3] - (weights * cross).sum(axis=1))
    np.testing.assert_allclose(variances[:, 0], expected, rtol=1e-3)


def test_the_prior_is_the_cluster_that_the_steps_belong_to(workspace):
    rng = np.random.default_rng(0)
    left, right = rng.normal(-10, 1, (50, 3)), rng.normal(10, 0.5, (50, 3))
    prior = GaussianMixtureDynamicsPrior(LINE, strength=3)
    prior.update(steps_from(LINE, *np.split(np.vstack([left, right]), 3, axis=1)))
    mean, scatter, m, n0 = prior.eval(steps_from(LINE, *np.split(right[:5], 3, axis=1)))
    np.testing.assert_allclose(mean, right.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(scatter, 3 * np.cov(right.T, bias=True), atol=1e-3)
    assert m == n0 == 3


def test_local_fits_follow_dynamics_that_change_with_time(workspace):
    rng, slopes, rows = np.random.default_rng(0), [1.0, -2.0], []
    for state in rng.standard_normal(200):
        for time, slope in enumerate(slopes):
            action = rng.uniform(-1, 1)
            rows.append([state, action, state := state + slope * action + 20, time == 1])
    *columns, ends = np.split(np.array(rows), 4, axis=1)
    model = ready(LocalLinearDynamicsModel(LINE, horizon=2))
    model.train(steps_from(LINE, *columns, ends=ends[:, 0] > 0))
    matrices, biases = model.linear_steps(2)
    np.testing.assert_allclose(matrices[:, 0], [[1, 1], [1, -2]], atol=0.02)
    np.testing.assert_allclose(biases, 20, atol=0.1)
    np.testing.assert_allclose(model.predict([[0], [20]], [[1], [1]]), [[21], [38]], atol=0.05)


def test_an_ensemble_shares_rows_among_its_members_and_moves_on_together(workspace):
    members = [LinearDynamicsModel(LINE, [[1, 0]], [b], name=f"m{b}") for b in (1, 3)]
    ensemble = ready(ModelEnsemble(members, prediction_type="mean"))
    drawn = workspace.session.run(ensemble.sample(tf.zeros([4, 1]), tf.zeros([4, 1]), KEY))
    assert drawn.ravel().tolist() == [1, 1, 3, 3]
    assert [ensemble.step([0], state=[0]), ensemble.step([0])] == [2, 4]
    ensemble.prediction_type = "random"
    assert {ensemble.step([0], state=[0]).item() for _ in range(20)} == {1, 3}


def test_an_ensemble_around_a_trained_model_keeps_it(workspace):
    model = ready(LinearRegressionDynamicsModel(MASS, name="first"))
    model.train(mass_steps(20))
    ensemble = ModelEnsemble(model, n_models=2)
    ensemble.make_ready()
    np.testing.assert_allclose(ensemble[0].F, F, atol=1e-5)
    assert ensemble.make_copy()[0] is not model


def test_a_prediction_is_clipped_to_inside_a_float64_space(workspace):
    spec = EnvSpec(Box(-0.1, 0.1, (1,), np.float64), LINE.action_space)
    model = ready(LinearDynamicsModel(spec, [[1, 1]], [0]))
    assert model.step([3], state=[0]) == pytest.approx([0.1])


def test_a_step_refuses_or_clips_what_lies_outside_its_space(workspace):
    model = ready(EquationsModel(EnvSpec(Box(0, 2, (1,)), LINE.action_space), add))
    for what, action, state in (("action", 4, 0), ("state", 0, -1), ("new state", 3, 0)):
        with pytest.raises(error.StateOrActionOutOfBoundError, match=f"The {what} "):
            model.step([action], state=[state])
    assert model.step([-7], state=[9], allow_clip=True) == 1


class Push:
    def predict(self, obs):
        return [2.0]


def test_a_model_acts_as_an_environment_whose_time_limit_restarts(workspace):
    env = LinearDynamicsModel(MASS, F, f).return_as_env()
    with pytest.raises(error.UsageError, match="set_terminal_reward_func"):
        env.step([0.0])
    limit = FixedEpisodeLengthTerminalFunc(3, env.total_step_count_fn)
    env.set_terminal_reward_func(limit, QuadraticCostFunc(2 * np.eye(3), np.zeros(3)))
    env.init()

    steps = Sampler.sample(env, Push(), 7)
    assert steps.truncated_set.tolist() == [False, False, True] * 2 + [False]
    assert not steps.terminated_set.any()
    inputs = np.hstack([steps.state_set, steps.action_set])
    np.testing.assert_allclose(steps.new_state_set, inputs @ F.T + f, atol=1e-5)
    np.testing.assert_allclose(steps.reward_set, -(inputs**2).sum(axis=1), rtol=1e-5)


def test_a_model_as_an_environment_goes_on_from_its_saved_state():
    def build():
        env = LinearDynamicsModel(MASS, F, f).return_as_env()
        limit = FixedEpisodeLengthTerminalFunc(3, env.total_step_count_fn)
        env.set_terminal_reward_func(limit, RandomRewardFunc())
        return env, {"env": env, "world": env.world}

    for stop in (3, 4):
        with Workspace(seed=0):
            env, parts = build()
            Sampler.sample(env, Push(), stop)
            write_checkpoint("saved", parts, {"step": stop})
            unbroken = Sampler.sample(env, Push(), 6)
        with Workspace(seed=1):
            env, parts = build()
            Checkpoint("saved").restore(parts)
            resumed = Sampler.sample(env, Push(), 6)
        for name in ("state_set", "reward_set", "done_set"):
            np.testing.assert_array_equal(resumed(name), unbroken(name))


def test_a_model_for_single_steps_serves_a_batch(workspace):
    class Doubling(DynamicsModel):
        def _state_transit(self, state, action, **kwargs):
            return 2 * state + [10, 20][action]

    model = ready(Doubling(EnvSpec(LINE.obs_space, Discrete(2))))
    assert model.predict([[1], [2]], [1, 0]).ravel().tolist() == [22, 14]


def narrow(states, actions):
    return states[:, 0]


def test_equations_of_the_wrong_shape_or_kind_are_named(workspace):
    with pytest.raises(error.ShapeNotCompatibleError, match=r"narrow.*\(4,\).*\(4, 2\) is needed"):
        EquationsModel(MASS, narrow, name="a")
    with pytest.raises(error.ShapeNotCompatibleError, match=r"narrow.*\(1,\).*\(1, 2\) is needed"):
        ready(EquationsModel(MASS, from_numpy(narrow), name="b")).predict([0, 0], [0])
    with pytest.raises(error.UsageError, match=r"<lambda>.*from_numpy"):
        EquationsModel(MASS, lambda states, actions: np.sin(states), name="c")
    with pytest.raises(error.UnsupportedSpaceError, match="floating-point Box"):
        EquationsModel(EnvSpec(Discrete(3), Discrete(2)), add)


@pytest.mark.filterwarnings("ignore:Too few steps")
def test_the_wrappers_that_an_error_advises_let_a_planner_take_choices():
    config = {"model": "linear", "xla": False, "eval_episodes": 0}
    with pytest.raises(error.UnsupportedSpaceError) as refusal:
        baconian.train("mpc", "FrozenLake-v1", 2, config=config, quiet=True)
    config["wrappers"] = json.loads(re.search(r"wrappers=(\[.*\])", str(refusal.value))[1])
    with baconian.train("mpc", "FrozenLake-v1", 2, config=config, quiet=True) as agent:
        assert agent.algo.env_spec.flat_obs_dim == 16
