import numpy as np
import pytest
import tensorflow as tf

from baconian._tasks import CLASSIC_TASKS
from baconian.algo.dynamics import (
    EquationsModel,
    Fitting,
    LearnedRewardFunc,
    LearnedTerminalFunc,
    PendulumRewardFunc,
    RewardFunc,
    RewardFuncCostWrapper,
    TerminalFunc,
)
from baconian.algo.dynamics.known_tasks import KNOWN_TASKS
from baconian.common import error
from baconian.config.spec import resolve_spec
from baconian.config.template import load_template
from baconian.tf import from_numpy
from model_helpers import LINE, planner, played, steps_from

# Policies that reach an end, where random actions would not.
PUMPING = {
    "MountainCar-v0": lambda state: 2 * int(state[1] >= 0),
    "MountainCarContinuous-v0": lambda state: np.float32([0.9 if state[1] >= 0 else -0.8]),
    "Acrobot-v1": lambda state: 2 * int(state[5] >= 0),
}


def values_of(func, steps, workspace):
    sets = (steps.state_set, steps.action_set, steps.new_state_set)
    rows = [tf.constant(values.reshape(len(steps), -1), tf.float32) for values in sets]
    return workspace.session.run(func.in_graph(*rows))


@pytest.mark.parametrize("task", KNOWN_TASKS)
def test_known_rewards_and_ends_are_the_environments_own(workspace, task):
    steps = played(task, 1000, PUMPING.get(task))
    assert steps.terminated_set.any() == (task not in ("Pendulum-v1", "Reacher-v5"))
    rewards = values_of(RewardFunc(reward=task), steps, workspace)
    np.testing.assert_allclose(rewards, steps.reward_set, atol=1e-5)
    ends = values_of(TerminalFunc(terminal=task), steps, workspace)
    np.testing.assert_array_equal(ends, steps.terminated_set)
    RewardFunc(reward=task).check_fits(steps.env_spec)


@pytest.mark.parametrize("task", CLASSIC_TASKS)
def test_known_equations_are_the_environments_own(workspace, task):
    steps = played(task, 600, {"Pendulum-v1": lambda state: 2 * np.sign(state[2:])}.get(task))
    predicted = EquationsModel(steps.env_spec, task).predict(steps.state_set, steps.action_set)
    np.testing.assert_allclose(predicted, steps.new_state_set, atol=1e-5)


def test_the_task_follows_the_environment(tmp_path):
    assert set(load_template("pets").settings["task"]["enum"]) == {None, *KNOWN_TASKS}
    assert resolve_spec("pets", "Acrobot-v1").config["task"] == "Acrobot-v1"
    assert resolve_spec("pets", "Mine-v0").config["task"] is None
    stored = tmp_path / "config.json"
    stored.write_text('{"algorithm": "mpc", "env": "Reacher-v5", "config": {"task": "Reacher-v5"}}')
    assert resolve_spec(stored, "Mine-v0").config["task"] is None


def test_one_step_on_the_host(workspace):
    step = {"state": [0, 1, 2], "action": [3], "new_state": [0, 0, 0]}
    cost = (np.pi / 2) ** 2 + 0.1 * 4 + 0.001 * 4
    assert PendulumRewardFunc()(**step) == pytest.approx(-cost)
    assert RewardFuncCostWrapper(PendulumRewardFunc())(**step) == pytest.approx(cost)
    assert TerminalFunc(terminal=lambda s, a, new: a[:, 0] > 2)(**step) is True
    assert TerminalFunc()(**step) is False


def test_rewards_and_ends_are_learned(workspace):
    states, actions = np.random.default_rng(0).uniform(-1, 1, (2, 600, 1))
    new = states + actions
    steps = steps_from(LINE, states, actions, new, 500 * new[:, 0] ** 2 - 40, new[:, 0] > 1)
    options = {"hidden_sizes": [32], "fitting": Fitting(0.01, xla=False)}
    reward, terminal = LearnedRewardFunc(LINE, **options), LearnedTerminalFunc(LINE, **options)
    for func in (reward, terminal):
        func.init()
    assert not values_of(terminal, steps, workspace).any()
    for func in (reward, terminal):
        func.train(steps.take(slice(500)), 600)
    unseen = steps.take(slice(500, None))
    assert np.abs(values_of(reward, unseen, workspace) - unseen.reward_set).mean() < 15
    assert np.mean(values_of(terminal, unseen, workspace).round() == unseen.terminated_set) > 0.96
    highest = steps.reward_set[:500].max() + np.ptp(steps.reward_set[:500])
    assert reward([1e6], [0], [1e6]) == pytest.approx(highest)

    terminal.train(steps.take(np.flatnonzero(~steps.terminated_set)[:20]), 1)
    assert terminal([1], [0.8], [1.8]), "A batch without an end must not erase those seen before."


def column(states, actions, new_states):
    return new_states


@pytest.mark.parametrize("wrap", [lambda function: function, from_numpy], ids=["tensors", "numpy"])
@pytest.mark.parametrize("kind", ["reward", "terminal"])
def test_a_function_of_the_wrong_shape_is_named_with_the_right_one(workspace, kind, wrap):
    funcs = {"reward": lambda s, a, new: new[:, 0], kind: wrap(column)}
    message = rf"{kind} function column gave shape \((\d+), 1\).* where \(\1,\) is needed"
    with pytest.raises(error.ShapeNotCompatibleError, match=message):
        planner(**funcs).predict([0.0])


def test_a_known_task_that_does_not_fit_is_refused(workspace):
    with pytest.raises(error.InappropriateParameterSetting, match="The task is Pendulum-v1"):
        planner("Pendulum-v1")
    with pytest.raises(error.InappropriateParameterSetting, match="Did you mean 'Pendulum-v1'"):
        RewardFunc(reward="Pendulum-v0")
