"""The replay buffers: what they keep, what they draw, and the returns that they give."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import baconian
from baconian.algo import DQN, PrioritisedReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.memory import table
from baconian.algo.memory.sources import Moment, Passes
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common import TrajectoryData, error
from baconian.common.spaces import from_gymnasium
from baconian.common.state import restore, take_snapshot
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.tf.workspace import WORKING_STORAGE
from helpers import QUICK_REPLAY, new_algo, steps_of

pytestmark = pytest.mark.usefixtures("workspace")

LINE = EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2))


def filled(buffer, numbers):
    """Step k goes from state k to k + 0.5, and pays -k."""
    numbers = np.array(numbers, float)
    buffer.append_batch(numbers, numbers + 0.5, numbers % 2, -numbers, numbers % 3 == 0)
    return buffer


def stored_states(buffer):
    return take_snapshot(buffer.declare_state())["rows"]["rows"][:, 0].tolist()


def draws(buffer, batches, size):
    samples = [buffer.sample(size) for _ in range(batches)]
    return {name: np.concatenate([s(name) for s in samples]) for name in samples[0].as_dict()}


def test_draws_whole_steps_evenly_from_all_that_it_keeps():
    buffer = filled(UniformRandomReplayBuffer(10, (), (1,)), range(25))
    buffer.append([25], [25.5], 1, -25, False)
    drawn = draws(buffer, 500, 10)
    states = drawn["state_set"][:, 0]
    np.testing.assert_array_equal(drawn["new_state_set"][:, 0], states + 0.5)
    np.testing.assert_array_equal(drawn["reward_set"], -states)
    np.testing.assert_array_equal(drawn["action_set"], states % 2)
    np.testing.assert_array_equal(drawn["done_set"], states % 3 == 0)
    values, counts = np.unique(states, return_counts=True)
    assert values.tolist() == list(range(16, 26))
    np.testing.assert_allclose(counts / 5000, 0.1, atol=0.015)


def test_a_restored_ring_replaces_its_oldest_step_next_whatever_its_limit():
    saved = take_snapshot(
        filled(UniformRandomReplayBuffer(50, (), (1,)), range(70)).declare_state()
    )
    for limit, first in ((50, 21), (30, 41), (90, 20)):
        buffer = UniformRandomReplayBuffer(limit, (), (1,))
        restore(buffer.declare_state(), saved)
        assert stored_states(filled(buffer, [70])) == list(range(first, 71))


def test_bad_steps_are_refused_and_leave_the_buffer_whole():
    buffer = filled(UniformRandomReplayBuffer(10, (), (1,)), range(3))
    with pytest.raises(error.ShapeNotCompatibleError, match="obs1"):
        buffer.append([0], [1, 2], 0, 0, False)
    with pytest.raises(error.NonFiniteError):
        buffer.append([0], [1], 0, np.nan, False)
    with pytest.raises(error.MemoryBufferLessThanBatchSizeError, match="holds 3"):
        buffer.sample(4)
    assert stored_states(buffer) == [0, 1, 2]
    buffer.reset()
    assert stored_states(filled(buffer, [7])) == [7]


@pytest.mark.parametrize("limit", [4, 2000], ids=["one level", "three levels"])
def test_prioritised_frequencies_and_weights(limit):
    buffer = filled(PrioritisedReplayBuffer(limit, (), (1,), 0.5, 0.5, 0.0), range(limit))
    buffer.update_priorities(range(limit), np.full(limit, 1e-30))
    places = [0, 1, limit - 2, limit - 1]
    buffer.update_priorities(places, [1, 4, 9, 16])
    drawn = draws(buffer, 20_000 // limit // 4 + 2, limit)
    shares = [np.mean(drawn["index_set"] == place) for place in places]
    np.testing.assert_allclose(shares, [0.1, 0.2, 0.3, 0.4], atol=0.02)
    np.testing.assert_array_equal(drawn["state_set"][:, 0], drawn["index_set"])

    batch = buffer.sample(limit)
    expected = (np.searchsorted(places, batch("index_set")) + 1.0) ** -0.5
    np.testing.assert_allclose(batch("weight_set"), expected / expected.max(), rtol=1e-5)


def test_a_new_step_has_the_highest_priority_even_after_a_restore():
    source = filled(PrioritisedReplayBuffer(100, (), (1,), 1.0, 0.9, 0.06), range(50))
    source.update_priorities([3], [50.0])
    source.update_priorities([3], [1.0])
    buffer = filled(PrioritisedReplayBuffer(100, (), (1,), 1.0, 0.0, 0.06), range(80))
    restore(buffer.declare_state(), take_snapshot(source.declare_state()))
    batch = filled(buffer, [50]).sample(50)
    assert (np.sum(batch("index_set") == 50), batch("index_set").max()) == (25, 50)
    assert buffer.beta == pytest.approx(0.96)
    buffer.sample(1)
    assert buffer.beta == 1
    with pytest.raises(error.InappropriateParameterSetting, match="from 0 to 50"):
        buffer.update_priorities([51], [1.0])


def test_an_update_sets_priorities_from_its_errors_and_weights_its_loss():
    settings = {"gamma": 0, "learning_rate": 0, "loss": "squared", "batch_size": 4, "n_step": 1}
    dqn = new_algo(DQN, LINE, prioritised=True, priority_alpha=1, priority_beta=1, **settings)
    value = dqn.q_values([1.0])[0, 0]
    dqn.append_to_memory(steps_of(LINE, *[([1], 0, [1], True, value + e) for e in (1, -1, 1, 5)]))
    assert dqn.train(train_iter=1)["average_loss"] == pytest.approx(28 / 4)  # each step once
    masses = take_snapshot(dqn.replay_buffer.declare_state())["priorities"]["masses"]
    np.testing.assert_allclose(masses, [1, 1, 1, 5], rtol=1e-4)
    # With k draws of the last step, whose weight is 1/5: (4 - k + 25 k / 5) / 4, for k of 2 or 3.
    assert round(dqn.train(train_iter=1)["average_loss"], 3) in (3, 4)


def three_step_returns(dqn):
    """By state: the return at gamma 1/2, the discount, and the state to bootstrap from."""
    buffer = dqn.replay_buffer
    buffer.table.flush()
    batch = buffer.batch_at(tf.range(buffer.nb_entries), None, tf.constant(0.5), 3)
    columns = [batch.states[:, 0], batch.rewards, batch.discounts, batch.next_states[:, 0]]
    return {row[0]: row[1:] for row in np.array(dqn.workspace.session.run(columns)).T.tolist()}


def walk(state, done=False, truncated=False):
    return [state], 0, [state + 1], done, state, truncated


def test_n_step_returns_stop_at_each_kind_of_episode_end():
    dqn = new_algo(DQN, LINE, n_step=3)
    steps = [walk(1), walk(2), walk(3), walk(4, True), walk(10), walk(11, True, True), walk(20)]
    for step in steps:
        dqn.append_to_memory(steps_of(LINE, step))
    separate = TrajectoryData(LINE)
    separate.append(steps_of(LINE, walk(30)))
    dqn.append_to_memory(separate)
    dqn.append_to_memory(steps_of(LINE, walk(31), walk(40)))  # Neither follows the one before.
    assert three_step_returns(dqn) == {
        1: [1 + 2 / 2 + 3 / 4, 1 / 8, 4],
        2: [2 + 3 / 2 + 4 / 4, 0, 5],
        3: [3 + 4 / 2, 0, 5],
        4: [4, 0, 5],
        10: [10 + 11 / 2, 1 / 4, 12],
        11: [11, 1 / 2, 12],
        20: [20, 1 / 2, 21],
        30: [30, 1 / 2, 31],
        31: [31, 1 / 2, 32],
        40: [40, 1 / 2, 41],
    }


def test_n_step_returns_follow_each_environment_round_the_ring():
    dqn = new_algo(DQN, LINE, n_step=3, replay_size=7, batch_size=2)
    for times in ((0, 1), (2,), (3, 4, 5)):
        steps = steps_of(LINE, *[walk(start + time) for time in times for start in (0, 100)])
        steps.env_index_set[1::2] = 1
        dqn.append_to_memory(steps)
    assert three_step_returns(dqn) == {
        102: [102 + 103 / 2 + 104 / 4, 1 / 8, 105],
        3: [3 + 4 / 2 + 5 / 4, 1 / 8, 6],
        103: [103 + 104 / 2 + 105 / 4, 1 / 8, 106],
        4: [4 + 5 / 2, 1 / 4, 6],
        104: [104 + 105 / 2, 1 / 4, 106],
        5: [5, 1 / 2, 6],
        105: [105, 1 / 2, 106],
    }


def test_stored_numbers_become_the_inputs_that_acting_sees(workspace):
    parts = {"a": spaces.Discrete(3, start=-1), "b": spaces.Box(0, 900, (2, 2))}
    parts["c"] = spaces.Tuple([spaces.MultiDiscrete([2, 4], start=[5, 0]), spaces.MultiBinary(2)])
    space = from_gymnasium(spaces.Dict(parts))
    batch = space.sample_batch(50, np.random.default_rng(0))
    direct, stored = ObservationInput(space, clip=1.5), ObservationInput(space, clip=1.5)
    direct.update(batch)
    numbers = space.to_numbers(batch).astype(np.float32)
    stored.update_with_numbers(numbers)
    in_graph = stored.in_graph(tf.constant(numbers), tf.constant(stored.moments()))
    assert numbers.shape == (50, 9)
    np.testing.assert_allclose(workspace.session.run(in_graph), direct(batch), atol=1e-5)


def test_the_scaler_sees_every_stored_state_once():
    dqn = new_algo(DQN, LINE, scale_observations=True, replay_size=300)
    for state in range(1024):
        dqn.append_to_memory(steps_of(LINE, walk(state)))
    np.testing.assert_allclose(list(dqn.scaler.get_param().values()), [[511.5], [87381.25]])


def test_a_full_table_takes_little_more_than_its_data(workspace):
    cart_pole = EnvSpec(spaces.Box(-1, 1, (4,)), spaces.Discrete(2))
    dqn = new_algo(DQN, cart_pole, replay_size=10**6, prioritised=True)
    held = workspace.graph.get_collection(WORKING_STORAGE)
    size = sum(v.shape.num_elements() * v.dtype.size for v in held)
    assert size == pytest.approx(dqn.replay_buffer.table.bytes_needed, rel=1e-3)
    assert size < 1.2 * 10**6 * (4 * (4 + 4 + 1 + 1) + 1)  # float32, and a byte for the ending


def test_the_table_stays_with_the_session_that_a_script_passes():
    with tf.Graph().as_default():
        settings = {**QUICK_REPLAY, "reward_scaling": "none"}
        config = DictConfig.from_template("dqn", **settings, gamma=0, learning_rate=0)
        dqn, own, other = DQN.from_config(LINE, config), *(tf.compat.v1.Session() for _ in "ab")
        dqn.init(own)
        dqn.replay_buffer.append_batch(*np.zeros((3, 2000)), np.full(2000, 100), np.zeros(2000))
        assert dqn.train()["average_loss"] == pytest.approx(100**2)
        dqn.save(0, "saved")
        with pytest.raises(error.UsageError, match="another session"):
            dqn.train(sess=other)
        assert dqn.train()["average_loss"] == pytest.approx(100**2)  # The refused one is forgotten.
        dqn.load("saved", sess=other)
        other.run(tf.compat.v1.global_variables_initializer())  # which spares the table
        assert dqn.train()["average_loss"] == pytest.approx(100**2)
        other.close()
        with own.as_default():
            assert dqn.train()["average_loss"] == pytest.approx(100**2)


def test_a_table_that_cannot_fit_is_refused_before_a_folder_is_made(monkeypatch):
    monkeypatch.setattr(table, "free_bytes", lambda *_: 10**9)
    with pytest.raises(error.UsageError, match=r"needs 4\.40 GB, and 1\.00 GB are free"):
        baconian.train("dqn", "CartPole-v1", out="run", config={"replay_size": 1e8})
    assert not Path("run").exists()


def test_a_data_set_that_would_push_itself_out_of_the_table_is_refused():
    dqn = new_algo(DQN, LINE, replay_size=50)
    steps = steps_of(LINE, *[([t], 0, [t + 1], False, 0.0) for t in range(60)])
    with pytest.raises(error.UsageError, match=r"60 steps .* holds 50\. Raise replay_size"):
        dqn.append_to_memory(steps)
    assert dqn.replay_buffer.nb_entries == 0


def test_a_pass_weighs_each_row_once_and_is_filled_up_with_other_real_rows(workspace):
    buffer = UniformRandomReplayBuffer(9, (1,), (1,))
    for state in range(5):
        buffer.append([state], [state], [0], 0.0, False)
    source = Passes(buffer, {"batch_size": 4, "n_step": 1}.__getitem__)
    x = {"order": tf.constant(source.feed(2, [1, 2])["order"], tf.int32), "gamma": tf.constant(0.5)}
    batches = [source.batch(x, Moment(None, 0, index))[1] for index in (0, 1)]
    found = buffer.table.flush().run([(each.states[:, 0], each.weights) for each in batches])
    (first, first_weights), (last, last_weights) = found
    assert (first_weights.tolist(), last_weights.tolist()) == ([0.25] * 4, [1, 0, 0, 0])
    assert {*first, last[0]} == set(range(5)) and len(set(last)) == 4
