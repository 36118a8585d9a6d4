"""Properties that must hold for any input. The examples are the same on every run."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from baconian.algo import UniformRandomReplayBuffer
from baconian.algo.maths import returns
from baconian.algo.networks.flattener import Flattener
from baconian.common import TransitionData, error
from baconian.common.spaces import from_gymnasium
from baconian.common.state import restore, take_snapshot
from baconian.config import algorithm_names
from baconian.config.spec import resolve_spec
from baconian.config.template import load_template
from baconian.core import EnvSpec
from baconian.core.blueprint import from_blueprint, to_blueprint
from baconian.tf import Workspace
from baconian.tf.calls import on_arrays
from toy_envs import spaces

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

sizes, seeds = st.integers(1, 3), st.integers(0, 2**31 - 1)
shapes = st.lists(sizes, max_size=3).map(tuple)
leaves = st.one_of(
    st.builds(spaces.Box, st.just(0), st.just(9), shapes, st.sampled_from("fdBl").map(np.dtype)),
    st.builds(spaces.Discrete, sizes, start=st.integers(-5, 5)),
    st.builds(spaces.MultiDiscrete, st.lists(sizes, min_size=1, max_size=3)),
    st.builds(spaces.MultiBinary, sizes),
)
any_space = st.recursive(
    leaves,
    lambda parts: (
        st.builds(spaces.Tuple, st.lists(parts, min_size=1, max_size=3))
        | st.builds(spaces.Dict, st.dictionaries(st.sampled_from("abé"), parts, min_size=1))
    ),
    max_leaves=4,
)


@given(any_space, seeds)
def test_any_space_packs_flattens_and_is_rebuilt_faithfully(original, seed):
    original.seed(seed)
    space, items = from_gymnasium(original), [original.sample() for _ in range(4)]
    batch = np.stack([space.pack(item) for item in items])
    expected = [gymnasium.spaces.flatten(original, item) for item in items]
    np.testing.assert_allclose(space.flatten_n(batch), expected)
    np.testing.assert_allclose(Flattener(space)(space.to_numbers(batch)), expected)
    assert all(original.contains(space.unpack(packed)) for packed in batch)
    assert from_blueprint(json.loads(json.dumps(to_blueprint(space))), {}) == space


steps_flags = st.lists(
    st.tuples(st.integers(0, 2), st.sampled_from("..te")), min_size=1, max_size=30
)
"""For each step its environment, and whether it goes on, is truncated or ends."""


def numbered_steps(flags):
    steps = TransitionData(EnvSpec(spaces.Box(0, 99, (1,)), spaces.Discrete(2)))
    for number, (env, end) in enumerate(flags):
        steps.append([number], 0, [number], end != ".", float(number), end == "t")
        steps.env_index_set[-1] = env
    return steps


@given(steps_flags)
def test_any_steps_split_into_their_episodes_and_survive_a_restore(flags):
    episodes, running = [], {}
    for number, (env, end) in enumerate(flags):
        running.setdefault(env, []).append(number)
        if end != ".":
            episodes.append(running.pop(env))
    episodes += sorted(running.values(), key=max)
    restored = numbered_steps([])
    restore(restored.declare_state(), take_snapshot(numbered_steps(flags).declare_state()))
    assert [each.reward_set.tolist() for each in restored.split_episodes()] == episodes


@given(steps_flags, st.floats(0, 1), st.floats(0, 1), seeds)
def test_any_advantages_are_the_discounted_errors_of_their_own_episode(flags, gamma, lam, seed):
    steps = numbered_steps(flags)
    rewards, values, next_values = np.random.default_rng(seed).normal(size=(3, len(steps)))
    discounts = gamma * ~steps.terminated_set
    errors, expected = rewards + discounts * next_values - values, np.zeros(len(steps))
    for episode in steps.split_episodes():
        rows = episode.reward_set.astype(int)
        for t, row in enumerate(rows):
            expected[row] = sum((gamma * lam) ** k * errors[r] for k, r in enumerate(rows[t:]))
    order, continues = steps.chain()
    columns = (rewards[order], discounts[order], continues, values[order], next_values[order])
    found = on_arrays(returns.generalised_advantages, *columns, lam)
    np.testing.assert_allclose(found, expected[order], atol=1e-9)


@pytest.fixture(scope="module")
def two_buffers():
    with Workspace(seed=0, device="cpu").active() as workspace:
        buffers = [UniformRandomReplayBuffer(7, (), (1,)) for _ in range(2)]
    yield buffers
    workspace.close()


@given(st.lists(st.integers(0, 20), max_size=8))
def test_any_appends_and_restores_leave_replay_with_the_newest_steps(two_buffers, counts):
    """A count of 0 goes on in the other buffer, restored from this one."""
    (buffer, spare), total = two_buffers, 0
    buffer.reset()
    for count in counts:
        numbers, total = np.arange(total, total + count), total + count
        buffer.append_batch(numbers, numbers + 1, 0 * numbers, numbers, 0 * numbers)
        if not count:
            restore(spare.declare_state(), take_snapshot(buffer.declare_state()))
            buffer, spare = spare, buffer
    stored = buffer.newest(buffer.nb_entries)
    assert stored.rewards.tolist() == stored.states.ravel().tolist() == list(range(total))[-7:]


@given(
    st.sampled_from(algorithm_names()),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", " // a note: é\n", " /* {} */ "]),
    st.randoms(),
)
@settings(max_examples=25)
def test_any_way_of_typing_a_spec_gives_the_clean_one(algorithm, encoding, gap, rng):
    def recased(word):
        return rng.choice([str.upper, str.title, str.lower])(word)

    def typed(value):
        return rng.choice([f"{value}.0", f"{value:e}"]) if type(value) is int else json.dumps(value)

    chosen = dict(rng.sample(sorted(load_template(algorithm).defaults().items()), 4))
    lines = gap.join(f'"{recased(key)}": {typed(value)},' for key, value in chosen.items())
    text = f"{{{recased('algorithm')}: '{recased(algorithm)}',{gap}config: {{{lines}{gap}}},}}"
    Path("spec.json").write_bytes(text.encode(encoding))
    assert resolve_spec("spec.json") == resolve_spec(algorithm, config=chosen)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda items: (
        st.lists(items, max_size=3) | st.dictionaries(st.text(max_size=2), items, max_size=2)
    ),
    max_leaves=4,
)
FIELDS = ["format_version", "algorithm", "env", "steps", "seed", "config", "origin"]
SETTINGS = sorted({*load_template("ppo").settings, *load_template("run").settings})


@given(st.sampled_from(FIELDS + SETTINGS), json_values)
@settings(max_examples=400)
def test_any_value_in_a_spec_is_kept_for_good_or_refused_as_a_mistake(key, value):
    stored = {"algorithm": "ppo"} | ({key: value} if key in FIELDS else {"config": {key: value}})
    Path("spec.json").write_text(json.dumps(stored))
    try:
        spec = resolve_spec("spec.json")
    except error.UsageError:
        return
    Path("spec.json").write_text(json.dumps(spec.to_json()))
    assert resolve_spec("spec.json") == spec
