"""The network interface: normalisation, residual layers and Keras models, in any algorithm."""

import keras
import numpy as np
import pytest

import baconian
from baconian.algo import (
    DQN,
    PPO,
    SAC,
    DiscreteMLPQValueFunction,
    MLPQValueFunction,
    MLPVValueFunc,
    SquashedNormalMLPPolicy,
)
from baconian.common import TransitionData, error
from baconian.common.spaces import Box, Discrete
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.tf import MLP, Workspace, make_mlp_config
from helpers import new_algo, weights_of

CHOICE = EnvSpec(Box(-9, 9, (2,)), Discrete(2))
LEVER = EnvSpec(Box(-9, 9, (2,)), Box(-1, 1, (1,)))
PLAIN = {"xla": False, "scale_observations": False, "replay_size": 300, "train_iter": 1}
STATES = np.array([[1.0, 2.0], [3.0, 8.0]], np.float32)


def two_steps(spec, action):
    steps = TransitionData(spec)
    for state in np.tile(STATES, (32, 1)):  # as many as are padded to
        steps.append(state, action, state, True, 1.0)
    return steps


def dqn_with(layers, **settings):
    dqn = DQN(CHOICE, PLAIN | settings, DiscreteMLPQValueFunction(CHOICE, "q", "q", layers))
    dqn.init()
    return dqn


def sac_with(critic):
    actor = SquashedNormalMLPPolicy(LEVER, "actor", "actor", make_mlp_config([], 2))
    sac = SAC(LEVER, PLAIN, MLPQValueFunction(LEVER, "critic", "critic", critic), actor)
    sac.init()
    return sac


def test_a_residual_layer_adds_its_input_to_what_it_has_normalised(workspace):
    network = MLP("net", 2, [{"N_UNITS": 2, "NORM": "LAYER", "ACT": "RELU", "RESIDUAL": True}])
    workspace.session.run([variable.initializer for variable in network.variables])
    inner = STATES @ workspace.session.run(network.variables[0])
    standard = (inner - inner.mean(1, keepdims=True)) / np.sqrt(inner.var(1, keepdims=True) + 1e-5)
    expected = STATES + np.maximum(standard, 0)
    np.testing.assert_allclose(workspace.session.run(network(STATES)), expected, rtol=1e-5)
    with pytest.raises(error.UsageError, match="as many units as inputs: 2, not 3"):
        MLP("wide", 2, [{"N_UNITS": 3, "RESIDUAL": True}])


@pytest.mark.parametrize("maker", ["mlp_config", "keras"])
def test_batch_statistics_move_only_in_their_own_update_and_targets_follow(maker, workspace):
    layers = [{"N_UNITS": 2, "NORM": "BATCH"}]
    if maker == "keras":
        layers = keras.Sequential([keras.layers.Dense(2), keras.layers.BatchNormalization()])
    dqn = dqn_with(layers, learning_rate=0.0, tau=0.5, target_update_every=1, double=True)
    online, run = dqn.q_value_func, workspace.session.run
    inner = STATES @ next(x for x in run(online.variables) if x.ndim == 2)
    dqn.predict(STATES, batch_flag=True, deterministic=True)
    dqn.train(two_steps(CHOICE, 0))
    moved = np.array([0.01 * inner.mean(0), 0.99 + 0.01 * inner.var(0)])
    np.testing.assert_allclose(run(online.statistics), moved, rtol=1e-5)
    halfway = (moved + np.array([[0], [1]])) / 2
    np.testing.assert_allclose(run(dqn.target_q_value_func.statistics), halfway, rtol=1e-5)
    np.testing.assert_allclose(
        dqn.q_values(STATES), (inner - moved[0]) / moved[1] ** 0.5, rtol=1e-3
    )


def test_dropout_differs_from_update_to_update_and_never_reaches_a_prediction(workspace):
    layers = [keras.layers.Dense(64), keras.layers.Dropout(0.5), keras.layers.Dense(2)]
    dqn = dqn_with(keras.Sequential(layers), learning_rate=0.0)
    values, steps = dqn.q_values(STATES), two_steps(CHOICE, 0)
    assert dqn.train(steps)["average_loss"] != dqn.train(steps)["average_loss"]
    np.testing.assert_array_equal(dqn.q_values(STATES), values)


def test_a_keras_critic_keeps_the_weights_that_it_came_with_and_its_twin_gets_others():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1, use_bias=False)])
    model.set_weights([np.array([[1.0], [2.0], [4.0]])])
    twins = []
    for seed in (0, 0, 1):
        with Workspace(seed=seed):
            sac = sac_with(model)
            assert sac.q_values([1, 1], [0.5]).tolist() == [5]
            twins.append(weights_of(sac.critics[1]).tolist())
    assert [1, 2, 4] != twins[0] == twins[1] != twins[2]


def test_a_keras_model_with_code_is_asked_for_by_its_networks_name(workspace):
    class Twice(keras.Layer):
        def call(self, rows):
            return 2 * rows

    def model():
        return keras.Sequential([keras.layers.Dense(1), Twice()])

    sac = sac_with(model())
    sac.train(two_steps(LEVER, [0.5]))
    sac.save(0, "saved")
    with pytest.raises(error.CheckpointError, match=r"supply=\{'critic'"):
        baconian.load("saved/sac-0")
    with baconian.load("saved/sac-0", supply={"critic": model()}) as loaded:
        assert loaded.algo.q_values([1, 1], [0.5]) == sac.q_values([1, 1], [0.5])


def test_a_network_that_does_not_fit_its_place_is_refused(workspace):
    with pytest.raises(error.UsageError, match="has 3 units, where 1 are needed"):
        MLPVValueFunc(LEVER, "a", "a", keras.Sequential([keras.layers.Dense(3)]))
    with pytest.raises(error.UsageError, match="rows of 2 numbers"):
        MLPVValueFunc(LEVER, "b", "b", keras.Sequential([keras.Input([5]), keras.layers.Dense(1)]))
    config = DictConfig.from_template("ppo")
    policy = SquashedNormalMLPPolicy(LEVER, "c", "c", make_mlp_config([], 2))
    values = MLPVValueFunc(LEVER, "d", "d", [{"N_UNITS": 1, "NORM": "BATCH"}])
    with pytest.raises(error.UsageError, match=r"PPO cannot train.*Use layer normalisation"):
        PPO(LEVER, policy, config, values)


def test_the_number_of_critics_is_a_setting_and_the_others_are_placeholders(workspace):
    sac = new_algo(SAC, LEVER, critics=3)
    assert len({weights_of(critic).tobytes() for critic in sac.critics}) == 3
    assert sac.parameters("temperature") is sac.settings["temperature"]
    assert sac.parameters.return_tf_parameter_feed_dict()[sac.settings["gamma"]] == 0.99
