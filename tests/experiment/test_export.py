import zlib
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import baconian
from baconian.algo import ModelPredictiveControl
from baconian.algo.dynamics import EquationsModel
from baconian.algo.planning.planner import keys_of_states
from baconian.cli import main
from baconian.common import error
from baconian.tf import from_numpy
from helpers import QUICK_REPLAY, TESTS, quick_train, run_python, scramble
from model_helpers import LINE
from toy_envs import Bandit, spaces

STORED = TESTS / "stored_runs"
ENDINGS = ("", ".tflite", ".onnx")

pytestmark = pytest.mark.filterwarnings(
    r"ignore:\s*Warning. tf.lite.Interpreter is deprecated", "ignore:.*precision lowered"
)


def export_with_actions(run, name, inputs=("observation",), endings=("",)):
    """The models' paths. Beside them are three steps of two episodes, for `play_exported.py`."""
    paths = [name + ending for ending in endings]
    for path in paths:
        assert main(["export", str(run), path]) == 0
    with baconian.load(run) as agent:
        spec, rng = agent.algo.env_spec, np.random.default_rng(0)
        steps = np.stack([spec.obs_space.sample_batch(2, rng) for _ in range(3)])
        arrays = dict(zip(inputs, spec.obs_space.split_leaves(steps), strict=True))
        masks = [None] * 3
        if spec.has_masks:
            masks = arrays["action_mask"] = np.arange(6 * spec.mask_size).reshape(3, 2, -1) % 2 > 0
        actions = [agent.predict(x, action_mask=mask) for x, mask in zip(steps, masks, strict=True)]
    np.savez(name, action=np.stack(actions), **arrays)
    return paths


def check_played(paths):
    played = run_python(TESTS / "play_exported.py", *paths)
    assert played.returncode == 0, played.stderr
    assert len(played.stdout.splitlines()) == len(paths)


def test_exported_policies_act_as_the_agents_do_without_the_package():
    paths = export_with_actions(STORED / "format-1-rsvg", "rsvg", endings=("", ".onnx"))
    paths += export_with_actions(STORED / "format-1-dqn", "dqn", ("image", "position"), ENDINGS)
    parts = {
        "front camera": spaces.Box(0, 255, (16, 16, 1), np.uint8),
        "memory": spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(-1, 1, (2, 1))]),
    }
    choices = Bandit(spaces.Dict(parts), spaces.MultiDiscrete([3, 4], start=[-1, 2]))
    with quick_train(choices, 64) as agent:
        scramble(agent.algo.policy)
        agent.save("mixed run")
    inputs = ("front_camera", "memory_0", "memory_1")
    export_with_actions("mixed run", "mixed [1] é", inputs, ENDINGS)
    for ending in (*ENDINGS, ".npz"):  # TensorFlow cannot load from such a path.
        Path(f"mixed [1] é{ending}").rename(f"mixed{ending}")
    paths += [f"mixed{ending}" for ending in ENDINGS]

    # Float32 could not tell these observations apart.
    precise = Bandit(spaces.Box(1e9, 1e9 + 1, (2,), float), spaces.Box(1, 3, (2, 1), float))
    with baconian.train("td3", precise, 20, config=QUICK_REPLAY, quiet=True) as agent:
        scramble(agent.algo.actor)
        agent.save("precise run")
    paths += export_with_actions("precise run", "precise", endings=("", ".onnx"))

    check_played([path for path in paths if path.endswith(".onnx")])
    check_played([path for path in paths if not path.endswith(".onnx")])


@pytest.mark.parametrize("name", ["pets", "ilqr", "mbpo"])
def test_an_exported_model_based_agent_acts_as_it_did(name):
    check_played(export_with_actions(STORED / f"format-1-{name}", name))


def test_a_planners_key_in_the_graph_is_the_checksum_of_its_state(workspace):
    states = np.random.default_rng(0).normal(size=(3, 5)).astype("f")
    keys = workspace.session.run(keys_of_states(tf.constant(states)))
    assert keys.tolist() == [[0, zlib.crc32(state.tobytes()) >> 1] for state in states]


def test_what_cannot_be_exported_says_why_and_leaves_nothing(workspace):
    with pytest.raises(error.UsageError, match="tflite is for feed-forward policies"):
        baconian.export(STORED / "format-1-rdpg", "model", format="tflite")
    equations = from_numpy(np.add)
    config = {"horizon": 1, "paths": 2, "dynamics_model_train_iter": 1}
    algo = ModelPredictiveControl(
        LINE, EquationsModel(LINE, equations), config, reward_func=lambda s, a, new: new[:, 0]
    )
    algo.init()
    algo.save(0, "saved")
    supply = {"equations": equations, "reward": lambda s, a, new: new[:, 0]}
    with pytest.raises(error.UsageError, match="calls a NumPy function"):
        baconian.export("saved/mpc-0", "model", supply=supply)
    assert not Path("model").exists()
    with pytest.raises(error.FolderInUseError, match="saved exists"):
        baconian.export("saved/mpc-0", "saved")


def models_of(run, **options):
    """The model in each format as a function, with the error that it raises."""
    baconian.export(run, "model", **options)
    baconian.export(run, "model.tflite", format="tflite", **options)
    baconian.export(run, "model.onnx", **options)
    saved, session = tf.saved_model.load("model"), onnxruntime.InferenceSession("model.onnx")
    lite = tf.lite.Interpreter("model.tflite").get_signature_runner()

    def act(**inputs):
        tensors = {name: tf.constant(x) for name, x in inputs.items()}
        outputs = saved.signatures["serving_default"](**tensors)
        return unwrapped({name: x.numpy() for name, x in outputs.items()})

    def act_in_onnx(**inputs):
        names = [end.name for end in session.get_outputs()]
        return unwrapped(dict(zip(names, session.run(names, inputs), strict=True)))

    def unwrapped(outputs):
        return outputs.get("action", outputs)

    return [
        (act, tf.errors.InvalidArgumentError),
        (lambda **x: unwrapped(lite(**x)), RuntimeError),
        (act_in_onnx, (InvalidArgument, Fail)),
    ]


def save_scrambled(env, **config):
    agent = quick_train(env, 64, config={"eval_episodes": 1, **config})
    scramble(agent.algo.policy)
    agent.save("run")
    return agent


def test_a_model_keeps_the_digits_of_large_inputs_and_refuses_what_lies_outside_its_space():
    parts = {
        "cell": spaces.Discrete(7),
        "count": spaces.Box(10**9, 10**9 + 1000, (1,), np.int64),
        "inner": spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[-1, 5]), spaces.MultiBinary(2)]),
        "level": spaces.Box(1e6, 1e6 + 2, (1,)),
    }
    with save_scrambled(Bandit(spaces.Dict(parts), spaces.Box(-9, 9, (2,)))) as agent:
        space = agent.algo.env_spec.obs_space
        batch = space.sample_batch(8, np.random.default_rng(0))
        expected = agent.predict(batch)
    leaves = map(np.ascontiguousarray, space.split_leaves(batch))
    sound = dict(zip(("cell", "count", "inner_0", "inner_1", "level"), leaves, strict=True))
    faults = [("cell", 9), ("cell", -1), ("inner_0", [1, 5]), ("inner_0", [0, 4])]
    faults += [("inner_1", 2), ("level", np.nan), ("level", np.inf), ("level", -np.inf)]
    for act, refusal in models_of("run"):
        for name, value in faults:
            spoilt = sound[name].copy()
            spoilt[-1] = value
            with pytest.raises(refusal, match=f"A.value.of.{name}|index out of bounds"):
                act(**sound | {name: spoilt})
        np.testing.assert_allclose(act(**sound), expected, atol=1e-4)


class Choosy(Bandit):
    def action_masks(self):
        return np.ones(5, bool)

    def step(self, action):
        return self.observation, 0.0, True, False, {}


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_a_model_takes_a_mask_or_finds_it_in_the_observation(algorithm):
    rng, place = np.random.default_rng(0), spaces.Box(-1, 1, (2,))
    masks, places = rng.random((16, 5)) < 0.4, rng.uniform(-1, 1, (16, 2)).astype("f")
    masks[np.arange(16), np.arange(16) % 3] = masks[np.arange(16), 3 + np.arange(16) % 2] = True
    if algorithm == "dqn":
        env, inputs = Choosy(place, spaces.MultiDiscrete([3, 2])), {"observation": places}
        given = (places, masks)
    else:
        parts = {"action_mask": spaces.Box(1, 1, (5,)), "place": place}
        env, inputs = Bandit(spaces.Dict(parts), spaces.Discrete(5, start=2)), {"place": places}
        masks = masks.astype("f")
        given = ({**inputs, "action_mask": masks}, None)
    config = {**QUICK_REPLAY, "eval_episodes": 1}
    with baconian.train(algorithm, env, 20, config=config, quiet=True, out="run") as agent:
        expected = agent.predict(given[0], action_mask=given[1])
    empty = masks.copy()
    empty[-1, 3 * (algorithm == "dqn") :] = 0
    other = {"neither 0 nor 1": 2 * masks} if algorithm == "sac" else {"needs a row": masks[:1]}
    faults = {"allows no action": empty, **other}
    for act, refusal in models_of("run"):
        np.testing.assert_array_equal(act(**inputs, action_mask=masks), expected)
        for words, mask in faults.items():
            pattern = words.replace(" ", "[ _]")
            with pytest.raises(refusal, match=f"{pattern}|index out of bounds|failed to prepare"):
                act(**inputs, action_mask=mask)


def test_each_part_of_an_action_is_an_output():
    inner = spaces.Tuple([spaces.Box(-0.1, 0.1, (2, 1)), spaces.MultiBinary(1)])
    actions = spaces.Dict({"gear": spaces.Discrete(3, start=1), "the rest": inner})
    observations = np.linspace(-1, 1, 12, dtype="f").reshape(6, 2)
    masks = np.tile([[False, True, True, True, False], [True, False, False, True, True]], (3, 1))
    with save_scrambled(Choosy(spaces.Box(-1, 1, (2,)), actions)) as agent:
        packed = agent.predict(observations, action_mask=masks)
        expected = agent.algo.env_spec.action_space.split_leaves(packed)
    for act, _ in models_of("run"):
        found = act(observation=observations, action_mask=masks)
        names = ("action_gear", "action_the_rest_0", "action_the_rest_1")
        for name, part in zip(names, expected, strict=True):
            np.testing.assert_allclose(found[name], part, atol=1e-5, strict=True)


def test_litert_refuses_an_input_whose_digits_float32_lacks():
    parts = {
        "fixed": spaces.Box(1e5, 1e5, (1,), float),
        "time": spaces.Box(1e6, 1e6 + 1, (), float),
    }
    save_scrambled(Bandit(spaces.Dict(parts), spaces.Discrete(2))).close()
    with pytest.raises(error.UsageError, match="too coarse for entry 0 of the input 'time'"):
        baconian.export("run", "model", format="tflite")


def test_a_step_that_is_refused_leaves_the_memory_as_it_was():
    baconian.export(STORED / "format-1-rdpg", "model")
    model = tf.saved_model.load("model")
    act = model.signatures["serving_default"]
    ones = tf.ones([1, act.structured_input_signature[1]["observation"].shape[1]])
    expected = [act(observation=ones)["action"].numpy() for _ in range(2)]
    model.signatures["reset"]()
    act(observation=ones)
    with pytest.raises(tf.errors.InvalidArgumentError, match="observation is not finite"):
        act(observation=ones * np.nan)
    np.testing.assert_array_equal(act(observation=ones)["action"], expected[1])


class Echo(Bandit):
    """Keeps the actions that reach it."""

    received = []  # noqa: RUF012

    def __init__(self):
        low, high = np.array([[0, -30]], "f"), np.array([[0.5, 70]], "f")
        super().__init__(spaces.Box(-1, 1, (3,)), spaces.Box(low, high))

    def step(self, action):
        self.received.append(action)
        return self.observation, 0.0, True, False, {}


RESCALE = {"gymnasium.wrappers:RescaleAction": {"min_action": -1.0, "max_action": 0.5}}
DISCRETIZE = "gymnasium.wrappers:DiscretizeAction"


@pytest.mark.parametrize(
    "wrappers",
    [
        [RESCALE, {"time_limit": {"max_episode_steps": 5}}, "gymnasium.wrappers:ClipAction"],
        [{DISCRETIZE: {"bins": [3, 4]}}],
        [RESCALE, {DISCRETIZE: {"bins": 5, "multidiscrete": True}}],
    ],
)
def test_a_model_gives_the_action_that_reaches_the_environment(wrappers):
    with save_scrambled(Echo, wrappers=wrappers) as agent:
        agent.record("played.npz", episodes=12)
    expected, observations = np.array(Echo.received[-12:]), np.load("played.npz")["observations"]
    with pytest.raises(error.UsageError, match="Action takes its bounds from the environment"):
        baconian.export("run", "model")
    if DISCRETIZE not in wrappers[-1]:
        with pytest.raises(error.UsageError, match="Give the environment that it trained in"):
            baconian.export("run", "model", env=lambda: Bandit(*[spaces.Box(0, 1, (2,))] * 2))
    for act, _ in models_of("run", env=Echo):
        np.testing.assert_allclose(act(observation=observations), expected, atol=1e-4, strict=True)


def test_the_wrappers_of_the_users_own_environment_stay_outside_the_model():
    env = gymnasium.wrappers.RescaleAction(Mirrored(Echo()), np.float32(-0.1), np.float32(0.1))
    observations = np.linspace(-1, 1, 12, dtype="f").reshape(4, 3)
    with save_scrambled(env, wrappers=[RESCALE]) as agent:
        expected = np.interp(agent.predict(observations), [-1, 0.5], [-0.1, 0.1])
    for act, _ in models_of("run", env=env):
        np.testing.assert_allclose(act(observation=observations), expected, atol=1e-5)


class Mirrored(gymnasium.ActionWrapper):
    def action(self, action):
        return -action


class Guarded(gymnasium.Wrapper):
    def step(self, action):
        if self.np_random.random() < 1e-9:
            action[0] = 0
        return self.env.step(action)


class Sly(gymnasium.Wrapper):
    def step(self, action):
        same = action
        same *= 0.5
        return self.env.step(action)


class Thrifty(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - np.square(action).sum(), *rest


def test_a_wrapper_that_would_make_the_actions_wrong_is_refused_by_name(monkeypatch):
    save_scrambled(Echo, wrappers=[RESCALE, "test_export:Thrifty"]).close()
    with pytest.raises(error.UsageError, match=r"Thrifty reads the actions that go into .*Rescale"):
        baconian.export("run", "model", env=Echo)
    for changing in (Mirrored, Guarded, Sly):
        monkeypatch.setitem(globals(), "Thrifty", changing)
        with pytest.raises(error.UsageError, match="test_export:Thrifty may change actions"):
            baconian.export("run", "model", env=Echo)
    assert not Path("model").exists()


def test_wrappers_that_leave_actions_alone_need_no_environment():
    repeat, stack = {"action_repeat": {"num_repeats": 2}}, {"frame_stack": {"stack_size": 2}}
    wrappers = ["test_export:Thrifty", "gymnasium.wrappers:FlattenObservation", repeat, stack]
    stacks = np.linspace(-1, 1, 12, dtype="f").reshape(2, 2, 3)
    with save_scrambled(Echo, wrappers=wrappers) as agent:
        expected = agent.predict(stacks)
    for act, _ in models_of("run"):
        np.testing.assert_allclose(act(observation=stacks), expected, atol=1e-4)
