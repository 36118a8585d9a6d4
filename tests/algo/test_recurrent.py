import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

import baconian
from baconian.algo import RDPG, RSVG
from baconian.algo.maths import returns
from baconian.algo.memory.sequences import UniformSequenceBuffer
from baconian.common import TrajectoryData, error
from baconian.common.state import restore, take_snapshot
from baconian.core import EnvSpec
from baconian.testing import RecallCue
from baconian.tf import Workspace
from baconian.tf.recurrent import Recurrent
from helpers import change, new_algo, rewinder, scramble, steps_of
from toy_envs import spaces

SPEC = EnvSpec(spaces.Box(-1e4, 1e4, (1,)), spaces.Box(0, 4, (1,)))
SMALL = {"recurrent_size": 4, "batch_size": 2, "sequence_length": 4, "burn_in": 1}


def gru_step(x, h, w, u, b):
    (xr, xz, xn), (hr, hz, hn) = np.split(x @ w + b, 3, 1), np.split(h @ u, 3, 1)
    keep = expit(xz + hz)
    return keep * h + (1 - keep) * np.tanh(xn + expit(xr + hr) * hn)


def lstm_step(x, state, w, u, b):
    h, c = np.split(state, 2, 1)
    i, f, g, o = np.split(x @ w + h @ u + b, 4, 1)
    c = expit(f) * c + expit(i) * np.tanh(g)
    return np.hstack([expit(o) * np.tanh(c), c])


@pytest.mark.parametrize(("cell", "step"), [("gru", gru_step), ("lstm", lstm_step)])
def test_a_cell_follows_its_equations_over_a_sequence_and_step_by_step(workspace, cell, step):
    layer, inputs = Recurrent("layer", 2, 3, cell), np.random.default_rng(0).normal(size=(5, 2, 2))
    workspace.session.run([variable.initializer for variable in layer.variables])
    weights, states = workspace.session.run(layer.variables), [np.zeros((2, layer.state_size))]
    for x in inputs:
        states.append(step(x, states[-1], *weights))
    inputs, state = (tf.constant(array, tf.float32) for array in (inputs, states[-2]))
    outputs, last = workspace.session.run([layer(inputs), layer.step(inputs[-1], state)])
    np.testing.assert_allclose(outputs, np.array(states)[1:, :, :3], atol=1e-6)
    np.testing.assert_allclose(last, states[-1], atol=1e-6)


def test_returns_along_a_sequence_stop_at_padding_and_at_its_end(workspace):
    rewards, values = tf.constant([[1.0, 1], [2, 2], [4, 4], [8, 99]]), tf.fill([4, 2], 10.0)
    discounts = tf.constant([[0.5, 0.5], [0.5, 0.5], [0.5, 0], [0.5, 0.5]])
    is_real = tf.constant([[True, True]] * 3 + [[True, False]])
    targets = workspace.session.run(returns.n_step_returns(3, rewards, discounts, values, is_real))
    assert targets[:, 0].tolist() == [4.25, 7.25, 10.5, 13]
    assert targets[:3, 1].tolist() == [3, 4, 4]


def interleaved_steps(count, envs, rng):
    """An observation is 100 times its episode's number, plus the step's number in it."""
    rows, upcoming = [], [100 * (index + 1) for index in range(envs)]
    for t in range(count):
        state, done = upcoming[t % envs], rng.random() < 0.15
        rows.append(([state], [1], [state + 1], done, 0.0, done and rng.random() < 0.5))
        upcoming[t % envs] = 100 * (max(upcoming) // 100 + 1) if done else state + 1
    steps = steps_of(SPEC, *rows)
    steps.env_index_set[:] = np.arange(count) % envs
    return steps


def fill(buffer, steps):
    columns = (steps.state_set, steps.new_state_set, steps.action_set, np.zeros((len(steps), 2)))
    rows = np.hstack(columns, dtype=np.float32)
    buffer.add_rows(rows, buffer.link(steps, rows))


@pytest.mark.parametrize("envs", [1, 3])
def test_a_sequence_never_leaves_its_episode_as_the_table_wraps_or_is_restored(workspace, envs):
    rng, (buffer, smaller) = (
        np.random.default_rng(0),
        (UniformSequenceBuffer(limit, (1,), (1,)) for limit in (37, 20)),
    )
    steps, longest = interleaved_steps(400, envs, rng), 0
    for rows in np.split(np.arange(400), np.sort(rng.choice(np.arange(1, 400), 25, replace=False))):
        fill(buffer, steps.take(rows))
        restore(smaller.declare_state(), take_snapshot(buffer.declare_state()))
        for each in (buffer, smaller):
            places, is_learned = each.sequences_around(rng.integers(each.nb_entries, size=50), 6, 0)
            states = each.table.read(places.ravel())[:, 0].reshape(6, 50)
            np.testing.assert_array_equal(np.diff(states, axis=0), is_learned[1:])
            stored = each.newest(each.nb_entries).states
            assert not np.isin(states[-1][~is_learned[-1]] + 1, stored).any(), "It ended early."
            longest = max(longest, is_learned.sum(axis=0).max())
    assert longest == 6


def test_burn_in_spares_only_an_episodes_start_and_every_step_gets_its_share(workspace):
    buffer = UniformSequenceBuffer(100, (1,), (1,))
    fill(buffer, steps_of(SPEC, *(([t], [1], [t + 1], t == 99, 0.0) for t in range(100))))
    places, is_learned = buffer.sequences_around(np.arange(100), 16, 4)
    np.testing.assert_array_equal(is_learned[:4], np.tile(places[0] == 0, (4, 1)))
    shares = np.bincount(places[is_learned]) / is_learned.sum() * 100
    assert shares.min() > 0.45 and shares.max() < 2.5
    assert not np.isin(places[0], range(1, 7)).any(), "It could have begun with the episode."


EPISODE = ([1.0], [3.0], [2.0], False, 1.0), ([2.0], [0.5], [-1.0], False, -2.0)
EPISODE += (([-1.0], [2.0], [0.5], True, 0.5, True),)


@pytest.fixture(scope="module")
def agents():
    """Each gives its algorithm as it was after storing `EPISODE` and one more step."""
    with Workspace(seed=0, device="cpu").active() as workspace:
        algos = {
            cls: new_algo(cls, SPEC, **SMALL, loss="squared", gamma=0.5, n_step=1)
            for cls in (RDPG, RSVG)
        }
        for algo in algos.values():
            scramble(*algo.learner.networks.by_role.values())
            episodes = TrajectoryData(SPEC)
            episodes.trajectories = [
                steps_of(SPEC, *EPISODE),
                steps_of(SPEC, ([9e3], [4], [-9e3], True, 1e6)),
            ]
            algo.append_to_memory(episodes)
    yield {cls: rewinder(algo) for cls, algo in algos.items()}
    workspace.close()


def train_on(algo, monkeypatch, places, is_learned):
    drawn = (np.array([places] * 2, np.int32).T, np.array([is_learned] * 2, bool).T)
    monkeypatch.setattr(algo.replay_buffer, "sequences_around", lambda *_: drawn)
    return algo.train(train_iter=1)


def along_the_episode(memory, head):
    """`head` of the features at each of the four observations, worked out with NumPy."""
    weights = memory.parameters.workspace.session.run(memory.variables)
    state, earlier, results = np.zeros((1, 4)), [0.0, 0.5, -0.75, 0.0], []
    for t, observation in enumerate([1.0, 2.0, -1.0, 0.5]):
        state = gru_step(np.array([[observation, earlier[t]]]), state, *weights)
        results.append(head(np.append(state, observation)[None], t))
    return np.ravel(results)


def test_rdpgs_losses_agree_with_a_pass_through_the_episode_by_hand(agents, monkeypatch):
    rdpg, taken = change(agents[RDPG](), critic_lr=0.0), [3.0, 0.5, 2.0, 0.0]

    def values(memory, critic, actions):
        return along_the_episode(memory, lambda x, t: critic._forward(x, [[actions[t]]]))

    next_actions = along_the_episode(
        rdpg.target_actor_memory, lambda x, _: rdpg.target_actor._forward(x)
    )
    next_values = values(rdpg.target_critic_memory, rdpg.target_critic, next_actions)[1:]
    present = values(rdpg.critic_memory, rdpg.critic, taken)[:3]
    errors = present - (np.array([1, -2, 0.5]) + 0.5 * next_values)  # A time limit bootstraps.
    chosen = along_the_episode(rdpg.actor_memory, lambda x, _: rdpg.actor._forward(x))
    gains = values(rdpg.critic_memory, rdpg.critic, chosen)[:3]

    observations = [[1.0], [2.0], [-1.0]]
    np.testing.assert_allclose(rdpg.q_values(observations, taken[:3]), present, atol=1e-5)
    logs = train_on(rdpg, monkeypatch, [0, 1, 2, 2], [0, 1, 1, 0])
    assert logs["average_critic_loss"] == pytest.approx(np.mean(errors[1:] ** 2), rel=1e-4)
    assert logs["average_actor_loss"] == pytest.approx(-gains[1:].mean(), rel=1e-4)


@pytest.mark.parametrize("cls", [RDPG, RSVG])
def test_padding_changes_no_gradient_and_every_weight_gets_one(agents, cls, monkeypatch):
    def adam_moments(padding):
        algo = agents[cls]()
        train_on(algo, monkeypatch, [0, 1, 2, padding], [1, 1, 1, 0])
        moments = [v for v in algo.learner.variables if "first" in v.name]
        return np.hstack(algo.workspace.session.run(moments))

    np.testing.assert_array_equal(adam_moments(padding=2), adam_moments(padding=3))
    learned = agents[cls]()
    variables = [
        v
        for role, part in learned.learner.networks.by_role.items()
        if "target" not in role
        for v in part.variables
    ]
    before = learned.workspace.session.run(variables)
    adam_moments(padding=2)
    assert not any(map(np.array_equal, before, learned.workspace.session.run(variables)))


def test_rsvgs_deviation_learns_through_its_draw_and_from_the_entropy(agents, monkeypatch):
    def deviation_step(temperature):
        rsvg = change(agents[RSVG](), temperature=temperature)
        bias = rsvg.actor.network.variables[-1]
        before = rsvg.workspace.session.run(bias)[1]
        logs = train_on(rsvg, monkeypatch, [0, 1, 2, 2], [1, 1, 1, 0])
        return rsvg.workspace.session.run(bias)[1] - before, logs

    (step, plain), (_, soft) = deviation_step(0.0), deviation_step(2.0)
    assert abs(step) == pytest.approx(5e-4, rel=0.01)  # Adam's first step, for any gradient but 0
    bonus = plain["average_actor_loss"] - soft["average_actor_loss"]
    assert bonus == pytest.approx(2 * soft["entropy"], rel=1e-4)
    assert plain["average_critic_loss"] == soft["average_critic_loss"]


def test_each_environment_has_its_own_memory_which_reset_clears_and_tests_leave_alone(agents):
    rdpg = agents[RDPG]()

    def act(*observations):
        return rdpg.predict(np.reshape(observations, (-1, 1)), deterministic=True).ravel()

    def as_one_episode(*observations):
        rdpg.reset()
        return [act(observation)[0] for observation in observations][-1]

    expected = [as_one_episode(1, 2, 3), as_one_episode(3)]
    assert expected[0] != pytest.approx(expected[1], abs=1e-3)
    rdpg.set_status("TRAIN")
    act(1, 5), act(2, 6)
    rdpg.set_status("TEST")
    act(7, 7), rdpg.reset()
    rdpg.set_status("TRAIN")
    rdpg.reset([1])
    np.testing.assert_allclose(act(3, 3), expected, atol=1e-6)


def test_what_sequences_cannot_do_is_refused(agents, workspace):
    with pytest.raises(error.UsageError, match="give the steps to append_to_memory"):
        agents[RDPG]().train(steps_of(SPEC, *EPISODE))
    with pytest.raises(error.UsageError, match="burn_in must be below sequence_length"):
        new_algo(RDPG, SPEC, sequence_length=4, burn_in=4)
    with pytest.raises(error.UsageError, match="no setting 'hindsight_share'"):
        new_algo(RSVG, SPEC, hindsight_share=0.5)


def test_a_sequence_is_drawn_and_weighted_by_the_priority_of_one_of_its_steps(workspace):
    fixed = {"gamma": 0, "critic_lr": 0, "actor_lr": 0, "loss": "squared", "n_step": 1}
    priorities = {"prioritised": True, "priority_alpha": 1, "priority_beta": 1, "batch_size": 4}
    rdpg = new_algo(RDPG, SPEC, **SMALL | fixed | priorities)
    values = rdpg.q_values([[1.0], [2.0]], [3.0, 3.0])
    episodes = TrajectoryData(SPEC)
    episodes.trajectories = [
        steps_of(SPEC, ([1], [3], [2], False, values[0] + a), ([2], [3], [0], True, values[1] + b))
        for a, b in ((1, -3), (2, 2))
    ]
    rdpg.append_to_memory(episodes)
    first = rdpg.train(train_iter=1)  # It draws each step once.
    assert first["average_critic_loss"] == pytest.approx((1 + 9 + 4 + 4) / 4, rel=1e-4)
    masses = take_snapshot(rdpg.replay_buffer.declare_state())["priorities"]["masses"]
    np.testing.assert_allclose(masses, [1, 3, 2, 2], rtol=1e-4)
    # Each quarter of the total now lies in one step: the first episode's second, twice, and then
    # the two of the other episode, which each weigh twice as much.
    rdpg.replay_buffer.update_priorities(range(4), [1e-9, 3, 1.5, 1.5])
    expected = (2 * 0.5 * (1 + 9) + 2 * (4 + 4)) / 8
    assert rdpg.train(train_iter=1)["average_critic_loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "own"),
    [  # A walk hardly moves in episodes of four steps.
        ("rdpg", {"action_noise_type": "gaussian", "action_noise": 0.3, "early_noise": 1}),
        ("rsvg", {"recurrent_cell": "lstm", "temperature": 0.05}),
    ],
)
def test_a_cue_is_remembered_between_calls_of_predict(algorithm, own):
    config = {**own, "recurrent_size": 16, "hidden_sizes": [32], "eval_every": 0}
    config |= {"sequence_length": 8, "burn_in": 0, "critic_lr": 0.005, "warm_up_steps": 400}
    with baconian.train(algorithm, RecallCue(3), 3000, config=config, quiet=True) as agent:
        assert agent.evaluate(20).mean_return > 0.9

        def answer(cue):
            return [agent.predict(obs) for obs in ([cue, 0], [0, 0], [0, 0], [0, 1])][-1].item()

        after_evaluation = answer(1)
        agent.reset()
        assert answer(1) == after_evaluation > 0.8
        agent.reset()
        assert answer(-1) < -0.8


def test_priorities_do_not_shrink_the_entropy_that_steers_the_temperature(workspace):
    fixed = {"critic_lr": 0, "actor_lr": 0, "batch_size": 1000}
    priorities = {"prioritised": True, "priority_alpha": 1, "priority_beta": 1}
    rsvg = new_algo(RSVG, SPEC, **SMALL | fixed | priorities)
    episodes = TrajectoryData(SPEC)
    episodes.trajectories = [steps_of(SPEC, ([1], [3], [1], True, 0)) for _ in range(1000)]
    rsvg.append_to_memory(episodes)
    even = rsvg.train(train_iter=1)["entropy"]
    # All states are alike, so no weights can change their mean entropy. These sum to 0.4.
    rsvg.replay_buffer.update_priorities(range(1000), [1, 3, 3, 3] * 250)
    assert rsvg.train(train_iter=1)["entropy"] == pytest.approx(even, rel=0.15)
