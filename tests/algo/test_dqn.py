"""DQN's targets, losses and schedules, against values worked out by hand."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import baconian
from baconian.algo import DQN, MLPQValueFunction, UniformRandomReplayBuffer
from baconian.common import LinearScheduler, error
from baconian.core import EnvSpec
from baconian.tf import make_mlp_config
from baconian.tf.variables import assign
from helpers import QUICK_REPLAY, new_algo, steps_of, weights_of

pytestmark = pytest.mark.usefixtures("workspace")

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2, start=-1))
STEP = ([1.0], -1, [2.0], False, 1.0)


class Chain(gymnasium.Env):
    """Four cells, with steps left and right. Stepping off the right end pays 1, and may end it."""

    observation_space, action_space = spaces.Discrete(4, start=10), spaces.Discrete(2)

    def __init__(self, terminates):
        self.terminates = terminates

    def move(self, cell, action):
        is_off = cell == 3 and action == 1
        return int(np.clip(cell + 2 * action - 1, 0, 3)), float(is_off), is_off and self.terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(4))
        return 10 + self.cell, {}

    def step(self, action):
        self.cell, reward, terminated = self.move(self.cell, action)
        return 10 + self.cell, reward, terminated, False, {}

    def optimal_values(self, gamma):
        values = np.zeros((4, 2))
        for _ in range(500):
            for cell, action in np.ndindex(4, 2):
                after, reward, terminated = self.move(cell, action)
                values[cell, action] = reward + gamma * (not terminated) * values[after].max()
        return values


@pytest.mark.parametrize(
    ("terminates", "options"),
    [(True, {"double": False, "duelling": False}), (False, {"prioritised": True})],
    ids=["termination", "time limit"],
)
def test_values_match_value_iteration(terminates, options):
    config = {"gamma": 0.8, "n_step": 1, "epsilon_final": 1, "learning_rate": 0.01, **options}
    config |= {"hidden_sizes": [32], "batch_size": 32, "warm_up_steps": 200, "eval_every": 0}
    config |= {"train_every": 50, "train_iter": 100, "target_update_every": 40}
    env = gymnasium.wrappers.TimeLimit(Chain(terminates), 3)
    with baconian.train("dqn", env, 1500, config=config, quiet=True) as agent:
        values = agent.algo.q_values([10, 11, 12, 13])
    np.testing.assert_allclose(values, env.unwrapped.optimal_values(0.8), atol=0.02)


def linear_dqn(online, target, **settings):
    """Each network's two values are its given slopes times the state."""
    plain = {"hidden_sizes": [], "duelling": False, "gamma": 0.9, "n_step": 1, "train_iter": 1}
    dqn = new_algo(DQN, SPEC, **{"loss": "squared", "max_grad_norm": None, **plain, **settings})
    for network, slopes in ((dqn.q_value_func, online), (dqn.target_q_value_func, target)):
        assign(dqn.workspace.session, network.network.variables, [[slopes], [0, 0]])
    return dqn


@pytest.mark.parametrize(("double", "next_value"), [(True, 2 * 2.5), (False, 2 * 4.0)])
def test_the_target_bootstraps_unless_the_episode_terminated(double, next_value):
    dqn = linear_dqn([3, 1], [2.5, 4], double=double, learning_rate=0, batch_size=1)
    bootstrapped = 1 + 0.9 * next_value
    for done, truncated, target in ((0, 0, bootstrapped), (1, 1, bootstrapped), (1, 0, 1)):
        steps = steps_of(SPEC, ([1.0], -1, [2.0], done, 1.0, truncated))
        dqn.replay_buffer.reset()
        dqn.append_to_memory(steps)
        for results in (dqn.train(steps), dqn.train()):
            assert results["average_loss"] == pytest.approx((3 - target) ** 2)
            assert results["mean_q"] == pytest.approx(3)
    assert dqn.predict([1.0], deterministic=True) == -1
    assert dqn.target_q_value_func.forward([[1.0], [-1.0]]).tolist() == [[2.5, 4], [-2.5, -4]]


def test_an_update_looks_n_steps_ahead():
    settings = {"n_step": 3, "gamma": 0.5, "learning_rate": 0, "double": False, "batch_size": 4}
    dqn = linear_dqn([0, 0], [1, 1], prioritised=True, **settings)  # It draws each step once.
    dqn.append_to_memory(steps_of(SPEC, *[([s], 0, [s + 1], s == 4, 8) for s in (1, 2, 3, 4)]))
    targets = np.array([8 + 4 + 2 + 4 / 8, 8 + 4 + 2, 8 + 4, 8])
    assert dqn.train()["average_loss"] == pytest.approx(np.mean(targets**2))


def test_the_importance_weights_grow_to_their_whole_size_over_the_run():
    settings = {"prioritised": True, "priority_alpha": 1, "priority_beta": 0.2, "batch_size": 4}
    dqn = linear_dqn([0, 0], [0, 0], learning_rate=0, **settings)
    dqn.append_to_memory(steps_of(SPEC, ([1], 0, [1], True, 1), ([1], 0, [1], True, 3)))
    dqn.append_to_memory(steps_of(SPEC, *[([1], 0, [1], True, 0)] * 2))
    dqn.train()  # From now on a batch has the first step once, and the second three times.
    for dqn.planned_steps, beta in ((16, 0.4), (4, 1)):
        expected = (1 + 3 * 9 / 3**beta) / 4
        assert dqn.train()["average_loss"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "loss", "gradient"),
    [
        ({"loss": "huber"}, (2.5 + 0.125) / 2, [-0.5, -0.25]),
        ({"loss_reduction": "sum"}, 9.25, [-6, -1]),
        ({"max_grad_value": 1}, 9.25 / 2, [-1, -0.5]),
        ({"max_grad_norm": 1}, 9.25 / 2, np.array([-3, -0.5]) / np.sqrt(2 * 9.25)),
    ],
)
def test_losses_and_gradient_limits(settings, loss, gradient):
    # With so large an epsilon, Adam's first step is the gradient times rate / epsilon.
    dqn = linear_dqn([0, 0], [0, 0], learning_rate=1e6, adam_epsilon=1e6, **settings)
    steps = steps_of(SPEC, ([1.0], -1, [0], True, 3.0), ([1.0], 0, [0], True, 0.5))
    assert dqn.train(steps)["average_loss"] == pytest.approx(loss)
    np.testing.assert_allclose(dqn.q_values([0.0])[0], np.negative(gradient), rtol=1e-4)


def test_the_duelling_head_centres_its_advantages():
    dqn = new_algo(DQN, SPEC, hidden_sizes=[], duelling=True)
    assign(dqn.workspace.session, dqn.q_value_func.network.variables, [[[10, 1, 4]], [0, 0, 0]])
    np.testing.assert_allclose(dqn.q_values([1.0]), [[8.5, 11.5]])
    np.testing.assert_allclose(dqn.q_value_func.forward([1.0], 0), [[11.5]])


def test_targets_move_on_time_however_updates_are_grouped():
    dqn = linear_dqn([8, 8], [0, 0], learning_rate=0, tau=0.5, target_update_every=3, batch_size=1)
    dqn.append_to_memory(steps_of(SPEC, STEP))
    for updates, slope in ((2, 0), (1, 4), (1, 4), (7, 7), (1, 7.5)):
        dqn.train(train_iter=updates)
        assert dqn.target_q_value_func.forward([1.0]).max() == slope
    dqn.train(train_iter=6, update_target=False)
    assert dqn.target_q_value_func.forward([1.0]).max() == 7.5


def test_a_greedy_dqn_on_a_schedule_moves_its_target_by_calls():
    network = MLPQValueFunction(SPEC, "q", "q", make_mlp_config([], 1))
    config = {"gamma": 0.9, "learning_rate": 0.5, "double": False, "loss_reduction": "sum"}
    config |= {"target_decay": 0.75, "target_update_every": 2, "target_update_unit": "call"}
    config |= {"epsilon_initial": 0, "epsilon_final": 0, "warm_up_steps": 0, "n_step": 1}
    config |= {"scale_observations": False}
    clock = [1]
    rate = LinearScheduler(lambda: clock[0], 1, final_p=0.0, initial_p=0.5)
    dqn = DQN(SPEC, config, network, [{"param_key": "learning_rate", "scheduler": rate}])
    dqn.init()
    np.testing.assert_array_equal(weights_of(network), weights_of(dqn.target_q_value_func))
    assign(dqn.workspace.session, network.network.variables, [[[0], [8], [16]], [0]])
    assign(dqn.workspace.session, dqn.target_q_value_func.network.variables, [[[0]] * 3, [0]])
    assert dqn.predict([[0.0]] * 50, batch_flag=True) == [0] * 50

    steps = steps_of(SPEC, STEP, STEP)
    assert dqn.train(steps, train_iter=3)["average_loss"] == pytest.approx(2 * (8 - 1) ** 2)
    for best in (4, 4, 7):
        values = dqn.target_q_value_func.forward([[0.0], [0.0]], [-1, 0])
        assert (values.argmax(), values.max()) == (1, best)
        dqn.train(steps, train_iter=3)
    clock[0] = 0
    dqn.train(steps, train_iter=1)
    assert dqn.q_values([0.0])[0, 0] != 8

    assert dqn.get_status()["train_counter"] == 5
    dqn.save(0, "saved")
    with baconian.load("saved/dqn-0") as loaded:
        np.testing.assert_array_equal(loaded.algo.q_values([3.0]), dqn.q_values([3.0]))


def test_random_actions_in_the_warm_up_and_then_as_epsilon_falls():
    settings = {"warm_up_steps": 20, "epsilon_final": 0.1, "epsilon_decay_fraction": 0.5}
    dqn = linear_dqn([1, 0], [0, 0], **settings)
    dqn.planned_steps = 200
    for steps, epsilon, random_share in ((19, 0.829, 1), (31, 0.55, 0.55), (100, 0.1, 0.1)):
        dqn.append_to_memory(steps_of(SPEC, *[STEP] * steps))
        assert dqn.epsilon == pytest.approx(epsilon)
        actions = dqn.predict(np.ones((10_000, 1)), batch_flag=True)
        assert actions.count(0) / 10_000 == pytest.approx(random_share / 2, abs=0.015)
        if steps == 19:
            with pytest.raises(error.MemoryBufferLessThanBatchSizeError, match="20 steps"):
                dqn.train()


def test_a_run_keeps_its_ratio_of_updates_to_steps_after_the_warm_up():
    config = {"xla": False, "batch_size": 4, "warm_up_steps": 30, "train_every": 6, "train_iter": 5}
    with baconian.train("dqn", "CartPole-v1", 62, config=config, quiet=True) as agent:
        assert agent.algo.learner.updates == 5 * len(range(30, 61, 6))


def test_parts_and_settings_that_do_not_fit_are_named():
    wider = EnvSpec(SPEC.obs_space, spaces.Discrete(3))
    network = MLPQValueFunction(wider, "q", "q", make_mlp_config([], 1))
    with pytest.raises(error.UsageError, match=r"network q was built for .*Discrete\(3\)"):
        DQN(SPEC, {}, network)
    buffer = UniformRandomReplayBuffer(1000, (), (1,))
    with pytest.raises(error.UsageError, match="prioritised is set"):
        DQN(wider, {"prioritised": True}, network, name="second", replay_buffer=buffer)


def test_what_is_not_finite_or_outside_the_space_is_an_error():
    dqn = linear_dqn([np.nan, 0], [0, 0])
    with pytest.raises(error.NonFiniteError, match="output of dqn is not finite"):
        dqn.predict([1.0], deterministic=True)
    with pytest.raises(error.NonFiniteError, match="average_loss"):
        dqn.train(steps_of(SPEC, STEP))
    with pytest.raises(error.NonFiniteError, match=r"Step 1 .* reward_set"):
        dqn.append_to_memory(steps_of(SPEC, STEP, ([0], 0, [0], False, np.inf)))
    with pytest.raises(error.StateOrActionOutOfBoundError):
        dqn.append_to_memory(steps_of(SPEC, ([0], 1, [0], False, 0)))
    assert dqn.replay_buffer.nb_entries == 0


def test_the_settings_that_no_other_test_reaches_have_an_effect():
    def learned(**change):
        config = {
            **QUICK_REPLAY,
            "prioritised": True,
            "eval_every": 0,
            "eval_episodes": 1,
            **change,
        }
        with baconian.train("dqn", "CartPole-v1", 40, config=config, quiet=True) as agent:
            return weights_of(agent.algo.q_value_func)

    plain = learned()
    changes = {"activation": "tanh", "orthogonal_init": False, "scaler_epsilon": 0.5}
    changes |= {"observation_clip": 0.5, "priority_beta": 0.0, "priority_alpha": 0.1}
    assert [key for key in changes if (learned(**{key: changes[key]}) == plain).all()] == []
