import tracemalloc

import numpy as np
import pytest

from baconian.algo import DQN, UniformRandomReplayBuffer
from baconian.algo.memory.frames import Frames
from baconian.common import error
from baconian.common.spaces import from_gymnasium
from baconian.config import DictConfig
from baconian.core import EnvSpec
from helpers import new_algo, rewinder, steps_of, weights_of
from toy_envs import spaces

CHOICE = spaces.Discrete(2)


def picture(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def film(spec, count, seed=0, axis=0):
    """`count` steps of one episode, whose observations are stacks of 4 moving along `axis`."""
    shape = np.delete(spec.obs_space.shape, axis)
    frames = np.random.default_rng(seed).integers(256, size=(count + 4, *shape), dtype=np.uint8)
    stacks = [np.stack(frames[t : t + 4], axis) for t in range(count + 1)]
    return steps_of(spec, *((stacks[t], t % 2, stacks[t + 1], False, 1.0) for t in range(count)))


@pytest.mark.parametrize(
    "space",
    [
        *(picture(6, 7), picture(6, 7, 3), picture(3, 6, 7), picture(6, 7, 4), picture(2, 6, 7, 3)),
        spaces.Dict(a=spaces.Discrete(3, start=5), b=picture(6, 6), c=picture(2, 5, 5)),
        spaces.Tuple([picture(6, 6), spaces.Box(-1, 1, (2,))]),
    ],
    ids=str,
)
def test_kept_and_lent_observations_come_back_whole(space):
    space = from_gymnasium(space)
    frames, batch = Frames(space), space.sample_batch(5, np.random.default_rng(0))
    for rows in (frames.keep(batch, coming_steps=5), frames.lend(batch)):
        np.testing.assert_array_equal(frames.expand(rows.astype("f")), space.to_numbers(batch))


@pytest.mark.parametrize(("shape", "axis"), [((4, 6, 7), 0), ((6, 7, 4), 2), ((4, 6, 7, 3), 0)])
def test_each_frame_is_held_once_and_only_while_a_step_shows_it(workspace, shape, axis):
    spec = EnvSpec(picture(*shape), CHOICE)
    dqn, steps = new_algo(DQN, spec, replay_size=10), film(spec, 35, axis=axis)
    frames = dqn.learner.memory.frames
    for t in range(35):
        dqn.append_to_memory(steps.take(slice(t, t + 1)))
        assert len(frames) == min(t + 1, 10) + 4
    stored = dqn.replay_buffer.newest(10)
    for rows, shown in ((stored.states, steps.state_set), (stored.new_states, steps.new_state_set)):
        np.testing.assert_array_equal(frames.expand(rows), shown[-10:].reshape(10, -1))


def test_a_steps_budget_is_one_image_of_a_stack_and_all_of_any_other():
    shapes = [(4, 8, 8), (3, 8, 8), (8, 8, 4), (4, 3, 8, 8), (4, 8, 8, 3)]
    budgets = [Frames(from_gymnasium(picture(*shape))).bytes_per_step for shape in shapes]
    assert budgets == [64, 192, 256, 192, 192]


def test_steps_that_repeat_frames_at_random_never_lose_one():
    rng, space = np.random.default_rng(0), from_gymnasium(picture(5, 5))
    stock, frames, table = space.sample_batch(12, rng), Frames(space), []
    for count in rng.integers(1, 9, 200):
        shown = stock[rng.integers(12, size=count)]
        table = [*table, *zip(frames.keep(shown, count), shown, strict=True)][-5:]
        frames.note_stored(count, len(table))
        rows, expected = map(np.array, zip(*table, strict=True))
        np.testing.assert_array_equal(frames.expand(rows).reshape(-1, 5, 5), expected)


def test_a_step_of_stacked_atari_frames_takes_under_ten_kilobytes():
    spec = EnvSpec(picture(4, 84, 84), CHOICE)
    frames, steps = Frames(spec.obs_space), film(spec, 500)
    tracemalloc.start()
    for observations in (steps.state_set, steps.new_state_set):
        frames.keep(observations, 500)
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 84 * 84 < taken / 500 < 8000


def test_an_update_from_replay_equals_one_on_the_same_images_given(workspace):
    spec = EnvSpec(picture(4, 6, 6), CHOICE)
    rewound, step = rewinder(new_algo(DQN, spec, batch_size=1)), film(spec, 1)
    dqn = rewound()
    given = dqn.train(step)["average_loss"], weights_of(dqn.encoder)
    assert not len(dqn.learner.memory.frames)
    rewound().append_to_memory(step)
    assert dqn.train()["average_loss"] == pytest.approx(given[0])
    np.testing.assert_allclose(weights_of(dqn.encoder), given[1], atol=1e-6)


def test_images_that_would_not_fit_and_a_buffer_of_floats_are_refused(workspace):
    spec = EnvSpec(picture(200, 200), CHOICE)
    dqn = new_algo(DQN, spec, replay_size=10**8)
    dqn.prepare_to_train()
    dqn.last_step = 50_000_000
    with pytest.raises(error.UsageError, match=r"needs 2,002.00 GB.*Lower replay_size"):
        dqn.prepare_to_train()
    parts = {"replay_buffer": UniformRandomReplayBuffer(9, (), (1,)), "encoder": dqn.encoder}
    with pytest.raises(error.UsageError, match="Images need the algorithm's own replay buffer"):
        DQN(spec, DictConfig.from_template("dqn"), dqn.q_value_func, name="other", **parts)
