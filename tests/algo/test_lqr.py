import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import tensorflow as tf

import baconian
from baconian.algo import ILQR, LQRPolicy, iLQRAlgoWrapper, iLQRPolicy
from baconian.algo.dynamics import (
    DynamicsEnvWrapper,
    EquationsModel,
    LinearDynamicsModel,
    QuadraticCostFunc,
)
from baconian.algo.planning.riccati import feedback_laws
from baconian.common.spaces import Box
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.tf import from_numpy
from baconian.tf.calls import on_arrays
from model_helpers import LINE, MASS, F, best_path, f

C = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, 0.0], [0.1, 0.0, 0.5]])
c = np.array([0.5, -0.2, 0.1])
STATES = np.array([[1.0, -2.0], [-3.0, 0.5]])


def total_cost(actions, state):
    total = 0.0
    for action in actions:
        both = np.append(state, action)
        total, state = total + both @ C @ both / 2 + both @ c, F @ both + f
    return total


def test_a_long_lqr_is_the_riccati_solution(workspace):
    A, B = F[:, :2], F[:, 2:]
    P = scipy.linalg.solve_discrete_are(A, B, C[:2, :2], C[2:, 2:], s=C[:2, 2:])
    gain = np.linalg.solve(C[2:, 2:] + B.T @ P @ B, B.T @ P @ A + C[2:, :2])
    model = LinearDynamicsModel(MASS, F, np.zeros(2))
    policy = LQRPolicy(MASS, 200, QuadraticCostFunc(C, np.zeros(3)), model)
    np.testing.assert_allclose(policy.forward(STATES), -STATES @ gain.T, rtol=1e-6)


def test_a_short_lqr_with_offsets_is_the_direct_minimum(workspace):
    policy = LQRPolicy(MASS, 5, QuadraticCostFunc(C, c), LinearDynamicsModel(MASS, F, f))
    for step in (0, 3):
        best = scipy.optimize.minimize(total_cost, np.zeros(5 - step), args=(STATES[0],)).x
        assert policy.forward(STATES[0], step).item() == pytest.approx(best[0], abs=1e-4)


def test_a_bounded_step_is_the_minimum_in_its_box_and_gets_no_feedback_on_a_bound():
    # Without bounds the actions are (2, -1). With the first held at 1, the second is best at -0.2.
    curvature = np.array([[1.0, 0.5, 0.3], [0.5, 1.0, 0.8], [0.3, 0.8, 1.0]])
    slope = np.append(0, -curvature[1:, 1:] @ [2, -1])
    np.testing.assert_allclose(law_in_unit_box(curvature, slope), [[0, 1], [-0.3, -0.2]])


def law_in_unit_box(curvature, slope):
    """Of one step, from a state of one number."""
    dynamics, ones = (np.zeros((1, 1, len(slope))), np.zeros((1, 1))), np.ones((1, len(slope) - 1))
    return on_arrays(feedback_laws, *dynamics, curvature[None], slope[None], -ones, ones)[0]


def test_bounded_steps_agree_with_bounded_least_squares():
    rng = np.random.default_rng(0)
    for _ in range(100):
        root, target = rng.normal(size=(7, 6)), 3 * rng.normal(size=7)
        expected = scipy.optimize.lsq_linear(root, target, (-1, 1), "bvls").x
        law = law_in_unit_box(np.pad(root.T @ root, (1, 0)), np.append(0, -root.T @ target))
        np.testing.assert_allclose(law[:, 1], expected, atol=1e-6)


def in_numpy(states, actions):
    return np.hstack([states, actions]) @ F.T + f


@pytest.mark.parametrize("is_exact", [True, False], ids=["autodiff", "differences"])
def test_ilqr_is_lqr_on_a_linear_problem(workspace, is_exact):
    cost, linear = QuadraticCostFunc(C, c), LinearDynamicsModel(MASS, F, f)
    model = linear if is_exact else EquationsModel(MASS, from_numpy(in_numpy))
    env = DynamicsEnvWrapper(model, reward_func=cost)
    policy = iLQRPolicy(MASS, 10, 0.05, 1 if is_exact else 3, cost, 1, env)
    expected = LQRPolicy(MASS, 10, cost, linear).forward(STATES)
    np.testing.assert_allclose(policy.forward(STATES), expected, atol=1e-4 if is_exact else 5e-3)

    if is_exact:
        iLQRAlgoWrapper(policy, MASS, env).save(0, "saved")
        with baconian.load("saved/model_based_algo-0") as agent:
            np.testing.assert_allclose(agent.predict(STATES), expected, atol=1e-4)


def ilqr(equations, reward, spec=LINE, **settings):
    config = DictConfig.from_template("ilqr", **{"xla": False, "warm_start": False, **settings})
    return ILQR(spec, EquationsModel(spec, equations), config, reward_func=reward)


def test_ilqr_finds_the_bounded_optimum_of_a_curved_problem(workspace):
    def cost(actions, state=-0.5):
        states = [state := state + 0.5 * np.sin(state) + 0.3 * action for action in actions]
        return np.sum(0.9 ** np.arange(4) * (np.cosh(np.array(states) - 2) + 0.05 * actions**2))

    algo = ilqr(
        lambda states, actions: states + 0.5 * tf.sin(states) + 0.3 * actions,
        lambda states, actions, new: -(tf.cosh(new - 2) + 0.05 * actions**2)[:, 0],
        **{"horizon": 4, "iterations": 30, "random_starts": 0, "gamma": 0.9},
    )
    best = scipy.optimize.minimize(cost, np.ones(4), bounds=[(-1, 3)] * 4)
    assert best.x.max() == 3 > best.x.min()
    algo.init()
    found = best_path(algo, -0.5)
    np.testing.assert_allclose(found["path"][:, 0], best.x, atol=0.05)
    assert found["return"] == pytest.approx(-best.fun, rel=1e-3)


def test_ilqr_steps_short_of_divergence_and_random_starts_leave_a_local_optimum(workspace):
    algo = ilqr(
        lambda states, actions: states + tf.where(actions > 2.5, np.nan, 0.0),
        lambda states, actions, new: tf.maximum(-((actions - 1) ** 2), 5 * actions - 10)[:, 0],
        horizon=1,
        random_starts=0,
    )
    assert algo.predict([0.0]) == pytest.approx([1])
    algo.parameters.set("random_starts", 31)
    assert 2.2 < algo.predict([0.0]) <= 2.5


def test_ilqr_descends_a_cost_without_curvature(workspace):
    wide = EnvSpec(LINE.obs_space, Box(-1000, 1000, (1,)))
    algo = ilqr(tf.add, lambda s, a, new: -tf.abs(new[:, 0] - 1.5), wide, horizon=1, iterations=30)
    assert algo.predict([0.0]) == pytest.approx([1.5], abs=0.02)
