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
    RenewedDistillation,
    UniformRandomReplayBuffer,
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
from baconian.testing import CombinationLock, ScaledReward, SixRooms
from baconian.tf import MLP, Workspace, make_mlp_config
from baconian.tf.mlp import Dropout
from baconian.tf.variables import assign
from helpers import QUICK_REPLAY, change, new_algo, rows_of, steps_of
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


def stored_bonuses(algo):
    return take_snapshot(algo.declare_state())["replay/bonuses"]["bonuses"]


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


def test_a_bonus_is_stored_apart_from_the_rewards_and_the_reported_returns():
    config = {**QUICK_REPLAY, "bonus": "constant", "bonus_scale": 3}
    with baconian.train("dqn", Counter, 40, out="run", config=config, quiet=True) as agent:
        assert set(stored_rewards(agent.algo)) == set(stored_bonuses(agent.algo)) == {1}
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


class Probe(DQN):
    """It reports the least and the largest reward that it is given."""

    def learn(self, batch, moment):
        logs, errors = super().learn(batch, moment)
        ends = {"least": tf.reduce_min(batch.rewards), "largest": tf.reduce_max(batch.rewards)}
        return logs | ends, errors


def given_rewards(algo):
    results = algo.train(train_iter=1)
    return pytest.approx([results["least"], results["largest"]], rel=1e-5)


def episode(*rewards):
    last = len(rewards) - 1
    steps = (([t, 0], 0, [t + 1, 0], t == last, reward) for t, reward in enumerate(rewards))
    return steps_of(PLANE, *steps)


@pytest.mark.parametrize("prize", [1e-6, 1e6])
def test_a_bonus_is_worth_the_same_share_of_any_prize_before_and_after_the_first(prize):
    settings = {"bonus": "constant", "bonus_scale": 0.25, "gamma": 0.5, "batch_size": 64}
    dqn = new_algo(Probe, PLANE, reward_scaling="rewards", n_step=2, **settings)
    for _ in range(32):
        dqn.append_to_memory(episode(0, 0))
    assert given_rewards(dqn) == [0.25, 0.25 + 0.5 * 0.25]
    learned = dqn.q_values([1, 0])
    for _ in range(32):
        dqn.append_to_memory(episode(0, prize))
    # What the networks learned stays, and is now reported in the task's unit.
    np.testing.assert_allclose(dqn.q_values([1, 0]), prize * learned, rtol=1e-5)
    assert given_rewards(dqn) == [0.25, 1 + 0.25]
    assert given_rewards(change(dqn, bonus_scale=2)) == [2, 2 + 0.5 * (1 + 2)]


def test_in_the_unit_of_returns_a_bonus_of_1_adds_up_to_that_unit():
    dqn = new_algo(Probe, PLANE, reward_scaling="returns", bonus="constant", gamma=0.9, n_step=1)
    dqn.append_to_memory(episode(*[0] * 8))
    assert given_rewards(dqn) == [0.1, 0.1]


def test_steps_that_a_script_puts_in_its_own_buffer_get_no_bonus():
    buffer = UniformRandomReplayBuffer(8, (), (2,))
    values = DiscreteMLPQValueFunction(PLANE, "q", "q", make_mlp_config([], 2))
    config = {**QUICK_REPLAY, "n_step": 1}
    dqn = Probe(PLANE, config, values, replay_buffer=buffer, bonus=ConstantBonus(PLANE))
    dqn.init()
    dqn.append_to_memory(episode(*[0] * 8))
    buffer.append([0, 0], [0, 0], 0, 0, False)
    dqn.append_to_memory(episode(0, 0))
    assert stored_bonuses(dqn).tolist() == [1, 1, 1, 1, 1, 0, 1, 1]
    for _ in range(8):
        buffer.append([0, 0], [0, 0], 0, 0, False)
    assert given_rewards(dqn) == [0, 0]


@pytest.mark.parametrize("bonus", ["rnd-renewed", "crw-renewed"])
def test_a_renewed_bonus_moves_to_the_steps_that_are_rare_now(bonus):
    space = EnvSpec(spaces.Discrete(3), spaces.Discrete(2))
    settings = {"bonus": bonus, "batch_size": 32, "replay_size": 64, "n_step": 1}
    dqn = new_algo(Probe, space, learning_rate=0.004, **settings)
    for common, rare in ((0, 1), (1, 0)):
        places = [common] * 60 + [rare] * 4
        dqn.append_to_memory(steps_of(space, *((x, 0, x, False, 0) for x in places)))
        dqn.train(train_iter=400)
        usual, unusual = np.split(stored_bonuses(dqn) + 1, [60])
        assert unusual.mean() > 1.5 * usual.mean()


def test_a_renewed_bonus_is_the_root_of_an_error_over_its_mean_and_fades():
    class Known(RenewedDistillation):
        def errors(self, states, next_states):
            return tf.where(next_states[:, 0] > 0, 100.0, 4.0)

    values = DiscreteMLPQValueFunction(PLANE, "q", "q", make_mlp_config([], 2))
    config = {**QUICK_REPLAY, "batch_size": 64, "replay_size": 64, "n_step": 1}
    dqn = Probe(PLANE, config, values, bonus=Known(PLANE, widths=[1]))
    dqn.init()
    low, high = (([x, 0], 0, [x, 0], False, 0) for x in (-1, 1))
    dqn.append_to_memory(steps_of(PLANE, *[low, high] * 32))
    assert not stored_bonuses(dqn).any()
    dqn.train(steps_of(PLANE, *[low] * 7, high), train_iter=1)  # The mean root is 24 / 8.
    dqn.train(train_iter=1)
    assert np.unique(stored_bonuses(dqn)) == pytest.approx([2 / 3 - 1, 0, 2])  # 0 if not drawn
    dqn.planned_steps = 256  # 64 steps are a third of three quarters of these.
    assert given_rewards(dqn) == [-1 / 3 * 2 / 3, 2 * 2 / 3]
    dqn.planned_steps = 80
    assert given_rewards(dqn) == [0, 0]


class PaidAtStep70(CombinationLock):
    def step(self, action):
        observation, _, opens, is_late, info = super().step(action)
        return observation, float(is_late), opens, is_late, info


@pytest.mark.filterwarnings("ignore:Too few steps")
@pytest.mark.parametrize("algorithm", ["dqn-rnd", "dqn-crw"])
def test_a_sparse_run_is_the_same_in_any_unit_and_resumes_exactly(algorithm):
    def task(factor):
        return lambda: ScaledReward(PaidAtStep70(), factor)

    config = {**QUICK_REPLAY, "eval_episodes": 0, "replay_size": 200}
    options = {"config": config, "quiet": True}
    with baconian.train(algorithm, task(2.0**20), 300, **options) as large:  # These round alike.
        with baconian.train(algorithm, task(2.0**-20), 1, out="run", **options) as stopped:
            stopped.algo.planned_steps = 300
            stopped.learn(39)
            assert stopped.algo.learner.updates and not stored_rewards(stopped.algo).any()
        with baconian.resume("run", 300, env=task(2.0**-20), quiet=True) as small:
            assert stored_rewards(small.algo).any()
            np.testing.assert_array_equal(stored_bonuses(large.algo), stored_bonuses(small.algo))
            values = [each.algo.q_values([0, 1, 2]) for each in (large, small)]
    np.testing.assert_array_equal(values[0], 2.0**40 * values[1])


def played(env, actions):
    """The last step's observation, and the reward and both ends of each step that has any."""
    env.reset()
    steps = [env.step(action) for action in actions]
    return steps[-1][0], {t: step[1:4] for t, step in enumerate(steps, 1) if any(step[1:4])}


def test_the_rooms_pay_at_the_end_of_the_way_through_their_doors():
    moves = {"u": 0, "r": 1, "d": 2, "l": 3}
    way = "ddd" + "r" * 6 + "uu" + "r" * 8 + "d" * 8 + "l" * 4 + "uu" + "l" * 8 + "d"
    assert played(SixRooms(), map(moves.get, way)) == (8 * 17 + 2, {42: (1, True, False)})
    assert played(SixRooms(), [0, 3] + [1] * 198) == (4, {200: (0, False, True)})


def test_the_lock_pays_for_its_whole_code_and_starts_again_after_a_slip():
    lock = CombinationLock()
    slip = [*lock.code[:13], (lock.code[13] + 1) % 4]
    assert played(lock, slip + lock.code) == (14, {28: (1, True, False)})
    assert played(lock, slip * 5) == (0, {70: (0, False, True)})
