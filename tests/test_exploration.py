"""Action noise, exploration strategies and exploration bonuses."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy.special import softmax

import baconian
from baconian.algo import (
    DDPG,
    DQN,
    ConstantBonus,
    ContrastiveRandomWalk,
    DiscreteMLPQValueFunction,
    EpsilonGreedy,
)
from baconian.algo.maths import losses
from baconian.common import (
    AgentActionNoiseWrapper,
    ConstantScheduler,
    LinearScheduler,
    NormalActionNoise,
    OrnsteinUhlenbeckActionNoise,
    OUNoise,
    UniformNoise,
)
from baconian.common.state import restore, take_snapshot
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.envs import make
from baconian.experiment import Agent
from baconian.tf import MLP, Workspace, make_mlp_config
from baconian.tf.mlp import Dropout
from baconian.tf.variables import assign
from helpers import QUICK_REPLAY, new_algo, rows_of, steps_of
from toy_envs import Counter

pytestmark = pytest.mark.usefixtures("workspace")

PLANE = EnvSpec(spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(2))


def seeded(noise):
    noise.seed(0)
    return noise


def test_independent_noises_have_their_moments():
    normal = seeded(NormalActionNoise([1, -1], [0.5, 2]))((20_000, 2))
    np.testing.assert_allclose([normal.mean(0), normal.std(0)], [[1, -1], [0.5, 2]], atol=0.04)
    uniform = seeded(UniformNoise(3))
    draws = [uniform() for _ in range(2000)]
    np.testing.assert_allclose([min(draws), max(draws)], [-1.5, 1.5], atol=0.02)


def test_the_walk_follows_its_equation_and_resets_by_row():
    still = OrnsteinUhlenbeckActionNoise(np.array([4.0]), 0, theta=0.5, dt=0.5, x0=[8.0])
    assert [still().item(), still().item()] == [7, 6.25]
    still((2, 1))
    still.reset([1])
    assert still((2, 1)).tolist() == [[6.25], [7]]

    first_steps = seeded(OrnsteinUhlenbeckActionNoise(0, 3, dt=0.04))((20_000,))
    assert first_steps.std() == pytest.approx(3 * 0.2, rel=0.02)
    scalar = OUNoise(theta=0.25, sigma=0, init_state=4)
    assert scalar() == 3
    scalar.reset()
    assert scalar() == 0


def test_a_restored_walk_goes_on_as_the_saved_one():
    saved, restored = seeded(OUNoise()), OUNoise()
    saved((3, 2))
    restore(restored.declare_state(), take_snapshot(saved.declare_state()))
    np.testing.assert_array_equal(restored((3, 2)), saved((3, 2)))


def test_an_agent_seeds_weights_and_clips_its_noise():
    def actions(seed):
        with Workspace(seed):
            env = make("Pendulum-v1")
            weights = ConstantScheduler(0.0), ConstantScheduler(2.0)
            adder = AgentActionNoiseWrapper(NormalActionNoise(0.5, 0.5), *weights)
            algo = new_algo(DDPG, env.env_spec)
            agent = Agent("agent", env, algo, env.env_spec, noise_adder=adder)
            return agent.sample(env, 400).action_set

    first = actions(0)
    np.testing.assert_array_equal(first, actions(0))
    assert first.max() == 2
    assert np.median(first) == pytest.approx(1, abs=0.15)


def test_epsilon_greedy_follows_its_schedule():
    class Fixed:
        def predict(self, obs, batch_flag=False):
            return [7] * len(obs) if batch_flag else 7

    clock = [0]
    schedule = LinearScheduler(lambda: clock[0], 10, final_p=0.0)
    strategy = seeded(EpsilonGreedy(spaces.Discrete(4, start=5), 0.3, schedule))
    for clock[0], epsilon in ((0, 1.0), (6, 0.4)):
        assert strategy.parameters("random_prob_func")() == pytest.approx(epsilon)
        actions = strategy.predict(obs=range(20_000), algo=Fixed(), batch_flag=True)
        expected = np.full(4, epsilon / 4) + np.array([0, 0, 1 - epsilon, 0])
        np.testing.assert_allclose(np.bincount(actions - 5) / 20_000, expected, atol=0.015)
    clock[0] = 10
    assert strategy.predict(obs=0, algo=Fixed()) == 7


def round_trip(both):
    walk = softmax(both[0][:, :, None] * both[1][:, None, :] / 2, axis=2)
    return -np.log(np.diagonal(walk @ walk.transpose(0, 2, 1), axis1=1, axis2=2)).sum(axis=1)


@pytest.mark.parametrize("scale", [0, 1, 300])
def test_the_round_trip_cost_is_that_of_the_matrix_product(scale, workspace):
    both, weights = scale * np.random.default_rng(0).normal(size=(2, 3, 5)), np.array([1.0, -2, 3])
    tensor = tf.constant(both)
    costs = losses.round_trip_cost(tensor[0], tensor[1], 2.0)
    values, (gradient,) = workspace.session.run([costs, tf.gradients(costs * weights, tensor)])
    np.testing.assert_allclose(values, round_trip(both), atol=1e-9)
    nudges = 1e-5 * np.eye(both.size).reshape(-1, *both.shape)
    slopes = [weights @ (round_trip(both + d) - round_trip(both - d)) / 2e-5 for d in nudges]
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-5)


def test_dropout_keeps_its_share_of_each_layer_independently(workspace):
    network = MLP("network", 1, make_mlp_config([1, 1], 1, "linear"))
    assign(workspace.session, network.variables, [[[1]], [0]] * 3)
    outputs = workspace.session.run(network(tf.ones([20_000, 1]), Dropout(0.3, [1, 2])))
    np.testing.assert_allclose(np.unique(outputs), [0, 1 / 0.49], rtol=1e-5)
    assert np.mean(outputs > 0) == pytest.approx(0.49, abs=0.01)


def cloud(centre, count=64, seed=0):
    states = np.random.default_rng(seed).normal(centre, 1, (count, 2))
    return steps_of(PLANE, *[(state, 0, state + 0.1, False, 0) for state in states])


def stored_rewards(algo):
    return take_snapshot(algo.declare_state())["replay/rows"]["rows"][:, -2]


def test_distillation_pays_for_the_unfamiliar_and_keeps_what_it_paid():
    dqn = new_algo(DQN, PLANE, bonus="rnd", learning_rate=0.02)
    dqn.append_to_memory(cloud(0, 4))
    dqn.append_to_memory(cloud(0, 396))
    first = stored_rewards(dqn)
    assert first[:4].tolist() == [0] * 4  # too few to give a deviation
    assert first.std() == pytest.approx(1, rel=0.02)
    dqn.train(train_iter=300)
    dqn.append_to_memory(cloud(0, 8, seed=1))
    dqn.append_to_memory(cloud(6, 8, seed=1))
    kept, familiar, novel = np.split(stored_rewards(dqn), [400, 408])
    np.testing.assert_array_equal(kept, first)
    assert novel.mean() > 10 * familiar.mean()


@pytest.mark.parametrize(("bonus", "share"), [("rnd", 0.1), ("crw", 0.01)])
def test_a_bonus_learns_at_its_share_of_the_values_rate(bonus, share, workspace):
    dqn = new_algo(DQN, PLANE, bonus=bonus, learning_rate=0.5)
    weights = dqn.bonus._adam.weights
    before = workspace.session.run(weights)
    dqn.train(cloud(0), train_iter=1)
    moves = map(np.subtract, workspace.session.run(weights), before)
    # Adam's first step is its rate, wherever the gradient is far above epsilon.
    assert max(np.abs(move).max() for move in moves) == pytest.approx(share * 0.5, rel=0.01)


def test_the_published_walk_bonus_is_a_constant_at_first_and_the_standardised_one_is_not():
    results = {}
    for form in ("crw", "crw-standardised"):
        dqn = new_algo(DQN, PLANE, form, bonus=form, bonus_scale=0.5)
        dqn.append_to_memory(cloud(0))
        results[form] = stored_rewards(dqn), dqn.train()["bonus_clipped_share"]
    assert (results["crw"][0].tolist(), results["crw"][1]) == ([0.5] * 64, 1)
    rewards, clipped_share = results["crw-standardised"]
    assert (rewards.min(), rewards.max()) == (-0.5, 0.5)
    assert 0.1 < clipped_share == np.mean(np.abs(rewards) == 0.5) < 0.6


def test_the_encoder_learns_and_starts_afresh_below_its_threshold():
    bonus = ContrastiveRandomWalk(PLANE, widths=(16, 4), lr_share=1, restart_below=5.0)
    network = DiscreteMLPQValueFunction(PLANE, "q", "q", make_mlp_config([], 2))
    dqn = DQN(PLANE, {"xla": False, "learning_rate": 0.02, "train_iter": 1}, network, bonus=bonus)
    dqn.init()
    steps, history = cloud(0, 16), []
    while len(history) < 500 and not (history and history[-1]["bonus_restarts"]):
        history.append(dqn.train(steps))
    running = history[0]["bonus_loss"]
    for results in history:
        running += 0.1 * (results["bonus_loss"] - running)
        assert (running < 5) == (results is history[-1])
    assert dqn.train(steps)["bonus_loss"] > 15


def test_a_bonus_reaches_the_replay_table_but_not_the_reported_returns():
    config = {**QUICK_REPLAY, "bonus": "constant", "bonus_scale": 3}
    with baconian.train("dqn", Counter, 40, out="run", config=config, quiet=True) as agent:
        assert set(stored_rewards(agent.algo)) == {4}
        assert agent.evaluate(2).mean_return == 2
    assert {row["return"] for row in rows_of("run/episodes.csv")} == {"2.0"}


def test_a_bonus_learns_from_single_steps_under_longer_returns():
    class Stride(ConstantBonus):
        def learn(self, batch, key, value_lr):
            return {"stride": tf.reduce_max(batch.next_states - batch.states)}

    config = DictConfig.from_template("dqn", **QUICK_REPLAY, n_step=3)
    values = DiscreteMLPQValueFunction(PLANE, "q", "q", make_mlp_config([], 2))
    dqn = DQN(PLANE, config, values, bonus=Stride(PLANE))
    dqn.init()
    dqn.append_to_memory(steps_of(PLANE, *(([t, t], 0, [t + 1] * 2, False, 0) for t in range(40))))
    assert dqn.train()["stride"] == pytest.approx(1 / np.arange(40).std(), rel=1e-3)
