import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax, softmax

import baconian
from baconian.algo import TDMPC2, Dyna, heads
from baconian.algo.dynamics import LinearRegressionDynamicsModel
from baconian.algo.memory import UniformRandomReplayBuffer
from baconian.algo.memory.rows import Columns
from baconian.algo.memory.sources import Moment, Slices
from baconian.algo.planning.latent_search import LatentSearch
from baconian.algo.tdmpc2 import central_range, simplicial
from baconian.common import Role, TransitionData, error
from baconian.common.spaces import Box
from baconian.common.state import take_snapshot
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.testing import ScaledReward, SeekGoal
from baconian.testing.contract import differences
from baconian.tf.variables import assign
from helpers import LATENT_FOR_THE_CONTRACT, change, rewinder, scramble, steps_of, weights_of

LINE = EnvSpec(Box(-9, 9, (1,)), Box(0, 4, (1,)))
PLAIN = {**LATENT_FOR_THE_CONTRACT, "xla": False}
ATOMS = np.linspace(-2, 2, 5, dtype="f")


def new_tdmpc2(**settings):
    unscaled = {"reward_scaling": "none", "scale_observations": False, "warm_up_steps": 0}
    config = DictConfig.from_template("tdmpc2", **PLAIN | unscaled | settings)
    algo = TDMPC2.from_config(LINE, config)
    algo.init()
    return algo


def trained(env, steps, out=None, **settings):
    config = PLAIN | {"eval_episodes": 0} | settings
    return baconian.train("tdmpc2", env, steps, out=out, config=config, quiet=True)


def test_two_hot_shares_a_squeezed_value_between_two_atoms_and_gives_it_back(workspace):
    values = np.array([0, np.e**0.25 - 1, 1 - np.e**1.5, 1e9], "f")
    shares = [[0, 0, 1, 0, 0], [0, 0, 0.75, 0.25, 0], [0.5, 0.5, 0, 0, 0], [0, 0, 0, 0, 1]]
    encoded = heads.two_hot(tf.constant(values), ATOMS)
    found = workspace.session.run([encoded, heads.from_two_hot(tf.math.log(encoded), ATOMS)])
    np.testing.assert_allclose(found[0], shares, atol=1e-6)
    np.testing.assert_allclose(found[1], [*values[:3], np.e**2 - 1], atol=1e-5)


def test_simnorm_is_a_softmax_of_each_eight_and_the_spread_that_of_percentiles(workspace):
    odds = np.array([[*[1] * 8, 9, *[1] * 7], [*range(1, 9), *[5] * 8]], "f")
    values = np.random.default_rng(0).normal(size=30).astype("f")
    found = workspace.session.run(
        [simplicial(tf.math.log(odds)), central_range(tf.constant(values))]
    )
    np.testing.assert_allclose(found[0], odds / np.repeat([[8, 16], [36, 40]], 8, 1), rtol=1e-5)
    assert found[1] == pytest.approx(np.ptp(np.percentile(values, [5, 95])))


def test_a_slice_follows_its_own_episode_and_has_no_weight_beyond_it(workspace):
    buffer, steps = UniformRandomReplayBuffer(5, (1,), (1,)), steps_of(LINE)
    # Two environments take turns. The first one terminates, and the table forgets its first step.
    for state in (0, 5, 1, 6, 2, 7):
        steps.append([state], [0], [state + 1], state == 2, state)
    steps.env_index_set[:] = [0, 1] * 3
    columns = (steps.state_set, steps.new_state_set, steps.action_set, steps.reward_set)
    rows = buffer.layout.join(Columns(*columns, steps.terminated_set))
    buffer.add_rows(rows[:4], buffer.link(steps.take(slice(4)), rows[:4]))
    buffer.add_rows(rows[4:], buffer.link(steps.take(slice(4, 6)), rows[4:]))
    source = Slices(buffer, {"batch_size": 64, "n_step": 1, "horizon": 3}.__getitem__)
    moment = Moment(lambda: tf.constant([1, 2]), 0, 0)
    batch = source.batch({"size": tf.constant(5), "gamma": 0.5, "priority_beta": 1.0}, moment)[1]
    states, *by_row = buffer.table.flush().run([batch.states, batch.rewards, batch.weights])
    rewards, weights = (np.reshape(each, (3, 64)).T for each in by_row)
    found = {tuple(row[is_real]) for row, is_real in zip(rewards, weights > 0, strict=True)}
    assert found == {(1, 2), (2,), (5, 6, 7), (6, 7), (7,)}
    np.testing.assert_array_equal(states[:, 0], rewards[:, 0])
    assert weights.sum() == pytest.approx(1)


def test_a_slice_is_drawn_and_weighted_by_the_priority_of_its_first_step(workspace):
    settings = {"prioritised": True, "priority_alpha": 1, "batch_size": 4, "horizon": 2}
    algo = new_tdmpc2(gamma=0, model_lr=0, **settings)  # Its critics start at 0.
    algo.append_to_memory(steps_of(LINE, *(([t], [1], [t + 1], t == 3, t + 1) for t in range(4))))
    algo.train(train_iter=1)  # It draws each step once.
    buffer = algo.replay_buffer
    masses = take_snapshot(buffer.declare_state())["priorities"]["masses"]
    np.testing.assert_allclose(masses, [1, 2, 3, 4], rtol=1e-4)

    buffer.update_priorities(range(4), [3, 1e-9, 1e-9, 1])
    fed = {"size": tf.constant(4), "gamma": 0.5, "priority_beta": 1.0}
    source = Slices(buffer, algo.config)
    places, batch = source.batch(fed, Moment(lambda: tf.constant([1, 2]), 0, 0))
    places, weights = buffer.table.flush().run([places, batch.weights])
    assert places.tolist() == [0, 0, 0, 3, 1, 1, 1, 3]
    np.testing.assert_allclose(weights, np.array([1, 1, 1, 3, 1, 1, 1, 0]) / 3 / 7, rtol=1e-5)


def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


def normalised(x, gain, shift):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * gain + shift


class ByHand:
    """The networks of an agent with one hidden layer and a horizon of 2, on one row at a time."""

    def __init__(self, algo):
        self.run, self.algo = algo.workspace.session.run, algo

    def outputs(self, owner, inputs, member=...):
        weights = [x[member] for x in self.run(owner.network.variables)]
        kernel, bias, gain, shift, last_kernel, last_bias, *norm = weights
        outputs = mish(normalised(inputs @ kernel + bias, gain, shift)) @ last_kernel + last_bias
        return normalised(outputs, *norm) if norm else outputs.ravel()

    def latent(self, state):
        kernel, bias, *norm = self.run(self.algo.embedding.network.variables)
        return softmax(normalised(state * kernel[0] + bias, *norm).reshape(2, 8), axis=1).ravel()

    def of_step(self, owner, latent, action, member=...):
        return self.outputs(owner, np.append(latent, action / 2 - 1), member)

    def next_latent(self, latent, action):
        return softmax(self.of_step(self.algo.dynamics, latent, action).reshape(2, 8), 1).ravel()

    def values(self, critics, latent, action):
        means = [softmax(self.of_step(critics, latent, action, i)) @ ATOMS for i in range(2)]
        return np.sign(means) * np.expm1(np.abs(means))

    @staticmethod
    def cross_entropy(logits, value):
        squeezed = np.sign(value) * np.log1p(abs(value))
        return -np.interp(squeezed, ATOMS, log_softmax(logits))


def test_an_update_has_the_published_losses_and_heeds_its_settings(workspace, monkeypatch):
    monkeypatch.setattr(  # Every slice then begins with the first step.
        UniformRandomReplayBuffer,
        "draw",
        lambda _, key, count, *__: (tf.zeros([count], "int32"), tf.ones([count])),
    )
    algo = new_tdmpc2(atoms=5, value_limit=2, batch_size=2, gamma=0.9, step_decay=0.25)
    scramble(*algo.learner.networks.by_role.values())
    # The policy's action is then 4, whatever it draws.
    assign(workspace.session, algo.actor.network.variables[-2:], [np.zeros((32, 2)), [99, 0]])
    steps = steps_of(LINE, ([1], [3], [2], False, 0.5), ([2], [1], [-1], True, -2))
    algo.append_to_memory(steps)
    rewound = rewinder(algo)
    check_the_losses(algo)
    check_that_each_weight_and_rate_counts(rewound)
    with pytest.raises(error.UsageError, match="tdmpc2 draws its sequences from replay"):
        algo.train(steps)


def check_the_losses(algo):
    hand, expected = ByHand(algo), np.zeros(4)
    bootstrap = hand.values(algo.target_critics, hand.latent(2), 4).min()
    latent = hand.latent(1)
    assert algo.answers()["q_values"](np.array([[1.0]]), [[3.0]]) == pytest.approx(
        [hand.values(algo.critics, latent, 3).mean()], abs=1e-5
    )
    for weight, action, new_state, reward, target, has_ended in (
        (1, 3, 2, 0.5, 0.5 + 0.9 * bootstrap, False),
        (0.25, 1, -1, -2, -2, True),
    ):
        reward_logits = hand.of_step(algo.reward, latent, action)
        (end_logit,) = hand.of_step(algo.termination, latent, action)
        value_logits = [hand.of_step(algo.critics, latent, action, i) for i in range(2)]
        latent = hand.next_latent(latent, action)
        terms = [
            np.mean((latent - hand.latent(new_state)) ** 2),
            hand.cross_entropy(reward_logits, reward),
            np.mean([hand.cross_entropy(logits, target) for logits in value_logits]),
            np.log1p(np.exp(-end_logit if has_ended else end_logit)),
        ]
        expected += weight * np.array(terms) / 2
    results = algo.train()
    found = [results[f"{x}_loss"] for x in ("consistency", "reward", "value", "termination")]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def check_that_each_weight_and_rate_counts(rewound):
    def after(**settings):
        algo = change(rewound(), **settings)
        algo.train(train_iter=2)
        return weights_of(algo.embedding), weights_of(algo.actor)

    model, actor = after()
    for term in ("consistency", "reward", "value", "termination"):
        assert (after(**{f"{term}_weight": 0})[0] != model).any(), term
    assert (after(entropy_weight=0)[1] != actor).any()
    first = weights_of(rewound().embedding), weights_of(rewound().actor)
    for place, rate in enumerate(("model_lr", "actor_lr")):
        has_moved = [(new != old).any() for new, old in zip(after(**{rate: 0}), first, strict=True)]
        assert has_moved == [place == 1, place == 0]


class Ledge:
    """An action is added to the latent, and pays as much. Passing 3 ends the episode."""

    def next_latents(self, latents, actions):
        return latents + actions

    def outcomes(self, latents, actions):
        return actions[:, 0], tf.cast((latents + actions)[:, 0] > 3, tf.float32)

    def propose(self, latents, key):
        return tf.ones_like(latents) * 0.75

    def final_values(self, latents, key):
        """Only the policy's own path from 0 finds this prize."""
        return 100 * tf.cast(tf.equal(latents[:, 0], 1.5), tf.float32)


def test_a_search_counts_rewards_until_an_end_and_then_the_value(workspace):
    config = DictConfig.from_template("tdmpc2", horizon=2, paths=64, policy_paths=1, xla=False)
    planner = LatentSearch(Ledge(), Box(0, 2, (1,)), config)
    usual = {"gamma": 0.5, "deviation": 1, "min_deviation": 0, "temperature": 0}
    usual |= {"action_noise": 0, "iterations": 5}
    fed = {x: tf.compat.v1.placeholder(tf.float32, []) for x in (*usual, "state")}
    key = tf.compat.v1.placeholder(tf.int32, [2])
    start = {"state": fed["state"][None], "guess": tf.zeros([2, 1]), "key": key}
    search = planner.best_path(start | {"has_guess": tf.constant(False)}, fed)

    def found(state, seed=0, **settings):
        values = {fed[name]: x for name, x in (usual | settings | {"state": state}).items()}
        result = workspace.session.run(search, values | {key: [0, seed]})
        return [*result["path"][:, 0], result["return"]]

    assert found(0) == [0.75, 0.75, 0.75 + 0.5 * 0.75 + 0.25 * 100]
    assert found(-9) == pytest.approx([2, 2, 2 + 0.5 * 2], abs=0.02)
    assert found(4)[::2] == pytest.approx([2, 2], abs=0.02)  # The step that ends is still paid.
    # From 1.2, stopping at the edge and then leaping pays 1.8 + 1, and leaping at once pays 2.
    assert found(1.2) == pytest.approx([1.8, 2, 2.8], abs=0.1)

    noisy = {"action_noise": 0.5, "min_deviation": 0.4, "deviation": 0.01}
    firsts, seconds, _ = np.transpose(
        [found(0, seed, **noisy, iterations=1) for seed in range(200)]
    )
    assert (firsts.mean(), firsts.std()) == pytest.approx((0.75, 0.5 * 0.4), abs=0.04)
    assert (seconds == 0.75).all()
    for setting in ({"iterations": 1}, {"deviation": 0.1}, {"temperature": 9}):
        assert found(1.2, **setting) != found(1.2), setting


class CashOut(gymnasium.Env):
    """An action above 0 ends the episode. The action -0.5 pays 1, and the action 1 pays a prize.

    The observation shows the prize, which is 2.5 or 10. At a gamma of 0.8 staying is worth 5, so
    only the larger prize is worth taking.
    """

    observation_space = gymnasium.spaces.Box(0, 10, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prize, self.steps = self.np_random.choice(np.array([[2.5], [10]], "f")), 0
        return self.prize, {}

    def step(self, action):
        self.steps += 1
        reward = np.interp(action[0], [-1, -0.5, 0, 1], [0, 1, 0, self.prize[0]])
        return self.prize, float(reward), bool(action[0] > 0), self.steps == 5, {}


def test_it_learns_when_an_end_is_worth_its_prize():
    settings = {"gamma": 0.8, "tau": 0.1, "warm_up_steps": 400, "train_every": 4, "train_iter": 8}
    with trained(CashOut(), 1000, **settings, hidden_sizes=[32, 32], value_limit=3) as agent:
        prizes = np.array([[2.5], [10]], "f")
        stay, leave = agent.predict(prizes)[:, 0]
        assert stay == pytest.approx(-0.5, abs=0.2) and leave > 0.8
        # Staying beside the small prize is worth 3 or 5, by which peak the policy has climbed.
        values = agent.q_values(prizes[[0, 1, 1]], [[1], [1], [-0.5]])
        np.testing.assert_allclose(values, [2.5, 10, 1 + 0.8 * 10], rtol=0.1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"latent_size": 12}, "latent_size must be a multiple of 8"),
        ({"hindsight_share": 0.5}, "no setting 'hindsight_share'"),
        ({"policy_paths": 32}, "policy_paths must be below paths"),
        ({"paths": 2e9}, "A search needs .* Lower paths or horizon"),
    ],
)
def test_what_does_not_combine_is_refused_before_a_folder_is_made(settings, words, tmp_path):
    with pytest.raises(error.UsageError, match=words):
        trained("Pendulum-v1", 100, "run", **settings)
    assert not list(tmp_path.iterdir())


def test_each_observation_needs_one_action_for_its_value(workspace):
    with pytest.raises(error.ShapeNotCompatibleError, match="3 actions for 1 observations"):
        new_tdmpc2().answers()["q_values"](np.zeros((1, 1), "f"), np.ones((3, 1), "f"))


def test_dyna_cannot_hand_it_imagined_rows(workspace):
    model, config = LinearRegressionDynamicsModel(LINE), DictConfig.from_template("dyna")
    with pytest.raises(error.UsageError, match="tdmpc2 draws its sequences from replay"):
        Dyna(LINE, model, new_tdmpc2(), config).init()


def test_each_value_comes_from_two_different_critics_of_many(workspace):
    algo = new_tdmpc2(critics=4, atoms=5, value_limit=2)
    # Critic i is sure of atom i.
    assign(workspace.session, algo.critics.network.variables[-1:], [99 * np.eye(4, 5)[:, None]])
    key = tf.compat.v1.placeholder(tf.int32, [2])
    values = algo.two_values(algo.critics, tf.zeros([1, 16]), tf.zeros([1, 1]), key)[:, 0]
    drawn = np.array([workspace.session.run(values, {key: [0, seed]}) for seed in range(60)])
    pairs = np.rint(np.sign(drawn) * np.log1p(np.abs(drawn))) + 2
    assert {tuple(sorted(x)) for x in pairs} == {(i, j) for j in range(4) for i in range(j)}


def test_each_setting_of_the_graph_changes_a_run():
    def learned(**settings):
        with trained("Pendulum-v1", 80, **settings) as agent:
            return weights_of(agent.algo.critics).tolist()

    usual = learned()
    for setting in (
        *({"n_step": 2}, {"critic_dropout": 0.5}, {"elite_fraction": 0.5}, {"policy_paths": 16}),
        *({"bonus": "constant"}, {"orthogonal_init": False}),
    ):
        assert learned(**setting) != usual, setting


def test_a_run_in_a_tensor_env_takes_many_critics_under_xla():
    settings = {"xla": True, "critics": 3, "critic_dropout": 0.01, "num_envs": 2}
    with trained("baconian/Pendulum-v1", 200, **settings) as agent:
        assert agent.value([-1.0, 0, 0]) < 0  # It begins at 0, and every reward is negative.


def test_a_first_reward_is_one_unit_however_many_a_target_sums(workspace):
    class Spy(TDMPC2):
        def learn(self, batch, moment):
            logs, errors = super().learn(batch, moment)
            return logs | {"largest_reward": tf.reduce_max(batch.rewards)}, errors

    settings = PLAIN | {"warm_up_steps": 0, "n_step": 3}
    algo = Spy.from_config(LINE, DictConfig.from_template("tdmpc2", **settings))
    algo.init()
    for reward, count in ((0, 40), (7, 10)):
        steps = TransitionData(LINE)
        for _ in range(count):
            steps.append([0], [1], [0], True, reward)
        algo.append_to_memory(steps)
        logs = algo.train()
    assert logs["largest_reward"] == pytest.approx(1)


def test_a_run_is_the_same_in_any_unit_of_reward():
    def run(scale):
        with trained(ScaledReward(gymnasium.make("Pendulum-v1"), scale), 150) as agent:
            return agent.predict([1.0, 0, 0]), agent.value([1.0, 0, 0]) / scale

    small, large = run(2.0**-20), run(2.0**20)  # Powers of two round alike.
    assert small[1] < 0
    np.testing.assert_allclose(np.hstack(small), np.hstack(large), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Too few steps")
def test_images_in_several_environments_resume_exactly_and_export():
    task, settings = "baconian.testing:SeekGoal-v0", {"num_envs": 3, "replay_size": 80}
    with trained(task, 120, **settings) as unbroken:
        with trained(task, 3, "run", **settings) as stopped:
            first = weights_of(stopped.algo.encoder)
            stopped.algo.planned_steps = 120
            stopped.learn(90)
            assert (weights_of(stopped.algo.encoder) != first).mean() > 0.5
        with baconian.resume("run", 120, quiet=True) as resumed:
            assert not differences(unbroken.algo, resumed.algo, [Role.MODEL, Role.LEARNER])
        baconian.export("run", "policy")
        model = tf.function(tf.saved_model.load("policy").signatures["serving_default"])
        unbroken.reset()
        for seed in range(3):
            observation = SeekGoal().reset(seed=seed)[0]
            exported = model(**{name: x[None] for name, x in observation.items()})["action"]
            np.testing.assert_allclose(exported[0], unbroken.predict(observation), atol=1e-3)
