import json

import gymnasium
import numpy as np
import pytest

from baconian.common import TrajectoryData, TransitionData, error, spaces
from baconian.common.state import restore, take_snapshot
from baconian.core import EnvSpec
from baconian.core.blueprint import from_blueprint, to_blueprint

gym = gymnasium.spaces
SPACES = [
    gym.Box(-1, 1, ()),
    gym.Box(-1, 1, (1,)),
    gym.Box(-np.inf, np.inf, (2, 3), np.float64),
    gym.Box(np.float32([0, -3]), np.float32([1, np.inf])),
    gym.Box(0, 255, (2, 2, 3), np.uint8),
    gym.Discrete(3, start=-1),
    gym.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, -2]]),
    gym.MultiBinary((2, 2)),
    gym.Tuple([gym.Discrete(2), gym.Box(0, 1, (2,))]),
    gym.Dict({"a": gym.Dict({"x": gym.Discrete(2)}), "b": gym.Box(0, 255, (2, 2), np.uint8)}),
]


@pytest.mark.parametrize("original", SPACES, ids=str)
class TestEverySpace:
    def test_flattens_as_gymnasium_does(self, original):
        space = spaces.from_gymnasium(original)
        original.seed(0)
        items = [original.sample() for _ in range(2)]
        expected = np.stack([gym.flatten(original, item) for item in items])
        np.testing.assert_array_equal(space.flatten_n(items), expected)
        np.testing.assert_array_equal(space.flatten(items[0]), expected[0])
        np.testing.assert_array_equal(space.flatten(space.unflatten(expected[0])), expected[0])

    def test_tells_one_item_from_a_batch(self, original):
        space = spaces.from_gymnasium(original)
        item = space.sample()
        for given, length, is_single in [
            (item, 1, True),
            ([item], 1, False),
            ([item] * 2, 2, False),
        ]:
            batch, single = space.as_batch(given)
            assert (len(batch), single) == (length, is_single)
            assert original.contains(space.unpack(batch[0]))

    def test_survives_a_blueprint(self, original):
        space = spaces.from_gymnasium(original)
        text = json.dumps(to_blueprint(space), allow_nan=False)
        rebuilt = from_blueprint(json.loads(text), {})
        assert rebuilt == space
        assert rebuilt.item_dtype == space.item_dtype


def test_the_order_of_a_dicts_keys_makes_no_difference():
    box = gym.Box(0, 9, (1,))
    for space in (gym.Dict(a=box, b=box), gym.Dict(b=box, a=box)):
        assert spaces.from_gymnasium(space).flatten({"b": [2], "a": [1]}).tolist() == [1, 2]


def test_an_item_that_does_not_fit_is_named():
    space = spaces.Dict({"speed": gym.Box(0, 1, (2,)), "gear": gym.Discrete(2)})
    with pytest.raises(error.ShapeNotCompatibleError, match=r"'speed'.*missing"):
        space.pack({"gear": 1})
    with pytest.raises(error.ShapeNotCompatibleError, match=r"'speed': Shape \(3,\)"):
        space.pack({"gear": 1, "speed": [0, 0, 0]})
    with pytest.raises(error.StateOrActionOutOfBoundError):
        spaces.Discrete(4, start=10).flatten(9)
    with pytest.raises(error.StateOrActionOutOfBoundError, match="whole numbers"):
        spaces.Discrete(3).pack(1.9)


def test_an_unseeded_space_follows_numpys_seed():
    draws = []
    for seed in (1, 1, 2):
        np.random.seed(seed)
        draws.append(float(spaces.Box(0, 100, ()).sample()))
    assert draws[0] == draws[1] != draws[2]


def test_env_spec_sizes():
    spec = EnvSpec(gym.Discrete(5), gym.Discrete(3))
    assert (spec.obs_shape, spec.action_shape) == ((1,), ())
    assert (spec.flat_obs_dim, spec.flat_action_dim) == (5, 3)
    spec.obs_space = gym.Box(0, 1, (2, 3))
    assert (spec.obs_shape, spec.flat_obs_dim) == ((2, 3), 6)


def counting(count, done_at=()):
    data = TransitionData(obs_shape=[1], action_shape=[1])
    for t in range(count):
        data.append([t], [[-t]], [t + 1], done=t in done_at, reward=10 * t)
    return data


def test_transitions_keep_their_order_through_growth():
    data = counting(100, done_at=[3])
    assert data.state_set[:, 0].tolist() == list(range(100))
    assert data.get_sum_of("reward_set") == data.get_copy().get_sum_of("reward_set") == 49_500
    state, new_state, action, reward, done = (
        data(f"{name}_set")[3] for name in ("state", "new_state", "action", "reward", "done")
    )
    assert (state[0], new_state[0], action[0], reward, done) == (3, 4, -3, 30, True)


def test_a_trajectory_keeps_a_copy():
    data, episodes = counting(3), TrajectoryData(obs_shape=[1], action_shape=[1])
    episodes.append(data)
    data.reset()
    data.append([7], [7], [7], False, 7)
    episodes.append(data)
    assert episodes.return_as_transition_data().reward_set.tolist() == [0, 10, 20, 7]
    assert (len(episodes), episodes.get_sum_of("reward_set")) == (2, 37)


def test_sets_move_together_and_keep_their_shape():
    data = counting(3)
    data.append_new_set("extra", [5, 6, 7], [])
    data = data.take([2, 0, 1])
    assert (data("extra").tolist(), data.reward_set.tolist()) == ([7, 5, 6], [20, 0, 10])
    with pytest.raises(error.ShapeNotCompatibleError, match="extra"):
        data.append([0], [0], [0], False, 0)
    assert len(data) == 3


def test_episodes_split_at_done():
    assert [len(part) for part in counting(6, done_at=[1, 4]).split_episodes()] == [2, 3, 1]


def test_trajectories_are_state():
    source, target = (TrajectoryData(obs_shape=[1], action_shape=[1]) for _ in range(2))
    source.append(counting(2))
    source.append(counting(3))
    restore(target.declare_state(), take_snapshot(source.declare_state()))
    assert [t.reward_set.tolist() for t in target.trajectories] == [[0, 10], [0, 10, 20]]


@pytest.mark.filterwarnings("error")
def test_flat_bounds_beyond_float32_are_infinite_without_a_warning():
    box = spaces.Box(np.array([[-1e300], [0.5]]), np.array([[2.0], [1e300]]), dtype=np.float64)
    low, high = box.flat_bounds
    assert (low.tolist(), high.tolist()) == ([-np.inf, 0.5], [2.0, np.inf])
    assert low.dtype == high.dtype == np.float32
