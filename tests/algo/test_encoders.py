import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.signal import correlate

import baconian
from baconian.algo import AWR, DQN, MPO, PPO, SAC, TD3, AtariEncoder, Encoder, ImageEncoder
from baconian.algo.encoders import KerasNetwork
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common import Role, error
from baconian.common.images import image_form
from baconian.common.spaces import from_gymnasium
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.experiment.training_folder import TrainingFolder
from baconian.testing import SeekGoal
from baconian.testing.contract import differences
from baconian.tf import Workspace, convolution, dense
from helpers import QUICK_REPLAY, new_algo, steps_of, weights_of
from toy_envs import Bandit, spaces

CHOICE, LEVER = spaces.Discrete(2), spaces.Box(-1, 1, (1,))


def picture(*shape, high=255):
    return spaces.Box(0, high, shape, np.uint8)


MIXED = spaces.Dict(
    camera=picture(6, 5, 3),
    more=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 9, (2,))]),
)


def samples_of(space, count):
    space.seed(0)
    return [space.sample() for _ in range(count)]


def what_a_network_sees(space, observations):
    seen = []

    def network(observation):
        seen.append(observation)
        return tf.nest.flatten(observation)[0]

    encoder = Encoder(EnvSpec(space, CHOICE), network=network)
    rows = ObservationInput(from_gymnasium(space), keeps_images=True)(observations)
    return encoder.parameters.workspace.session.run(seen[0], {encoder._forward.inputs[0]: rows})


@pytest.mark.parametrize(
    ("shape", "to_channels_last"),
    [
        ((6, 7), lambda x: x[..., None]),
        ((6, 7, 1), lambda x: x),
        ((6, 7, 3), lambda x: x),
        ((3, 6, 7), lambda x: x.transpose(1, 2, 0)),
        ((9, 6, 6), lambda x: x.transpose(1, 2, 0)),
        ((6, 6, 9), lambda x: x),
        ((2, 6, 7, 3), lambda x: np.concatenate(x, axis=2)),
        ((2, 3, 6, 7), lambda x: np.concatenate(x).transpose(1, 2, 0)),
    ],
)
def test_every_layout_of_an_image_arrives_channels_last(workspace, shape, to_channels_last):
    images = samples_of(picture(*shape), 2)
    expected = [to_channels_last(image) / 255 for image in images]
    np.testing.assert_allclose(what_a_network_sees(picture(*shape), images), expected, rtol=1e-6)


@pytest.mark.parametrize("space", [picture(128), picture(4, 128), spaces.Box(0, 1, (8, 8, 3))])
def test_bytes_of_memory_and_floats_are_no_images(space):
    assert image_form(from_gymnasium(space)) is None


def test_a_network_gets_the_observations_own_structure(workspace):
    image = np.full((6, 5, 3), 51, np.uint8)
    seen = what_a_network_sees(MIXED, {"more": (3, [4.0, 5.0]), "camera": image})
    np.testing.assert_allclose(seen["camera"], np.full((1, 6, 5, 3), 0.2))
    assert [part.tolist() for part in seen["more"]] == [[[0, 0, 1]], [[4, 5]]]


def test_the_scaler_leaves_images_alone_on_the_host_and_in_the_graph(workspace):
    space, observations = from_gymnasium(MIXED), samples_of(MIXED, 20)
    reader = ObservationInput(space, clip=1.5, keeps_images=True)
    reader.update(observations)
    flat = space.flatten_n(observations)
    rest = flat[:, 90:]
    expected = np.hstack([flat[:, :90], ((rest - rest.mean(0)) / rest.std(0)).clip(-1.5, 1.5)])
    np.testing.assert_allclose(reader(observations), expected, atol=1e-5)
    numbers = tf.constant(space.to_numbers(space.as_batch(observations)[0]), tf.float32)
    in_graph = reader.in_graph(numbers, tf.constant(reader.moments()))
    np.testing.assert_allclose(workspace.session.run(in_graph), expected, atol=1e-5)


def test_a_convolution_agrees_with_scipys(workspace):
    image = np.random.default_rng(0).normal(size=(7, 7, 2)).astype(np.float32)
    outputs = convolution("conv", tf.constant(image[None]), 3, 3, stride=2, padding="VALID")
    workspace.session.run(tf.compat.v1.global_variables_initializer())
    result, kernel = workspace.session.run([outputs[0], tf.compat.v1.global_variables()[0]])
    planes = [correlate(image, kernel[..., i], "valid")[::2, ::2, 0] for i in range(3)]
    np.testing.assert_allclose(result, np.maximum(np.stack(planes, axis=2), 0), atol=1e-5)


def test_the_atari_network_has_its_published_size_and_stays_out_of_xla(workspace):
    settings = {"encoder": "atari", "hidden_sizes": [512], "duelling": False, "xla": True}
    dqn = new_algo(DQN, EnvSpec(picture(4, 84, 84), spaces.Discrete(6)), **settings)
    assert weights_of(dqn.encoder, dqn.q_value_func).size == 1_687_206
    assert not dqn.encoder.suits_xla
    assert b"_XlaMustCompile\x12\x02(\x01" not in workspace.graph.as_graph_def().SerializeToString()


@pytest.mark.parametrize(
    ("cls", "actions", "settings"),
    [
        (TD3, LEVER, {"bonus": "rnd", "n_step": 2, "prioritised": True}),
        (SAC, LEVER, {}),
        (MPO, LEVER, {}),
        (PPO, CHOICE, {"clipping_range": None}),
        (AWR, LEVER, {"actor_train_iter": 2, "critic_train_iter": 2}),
    ],
)
def test_each_algorithm_trains_every_weight_of_its_encoders(workspace, cls, actions, settings):
    spec = EnvSpec(MIXED, actions)
    if cls in (PPO, AWR):
        algo = cls.from_config(spec, DictConfig.from_template(cls.template, **settings))
        algo.init()
    else:
        algo = new_algo(cls, spec, scale_observations=True, **settings)
    states, taken = samples_of(MIXED, 11), samples_of(actions, 10)
    steps = steps_of(spec, *zip(states, taken, states[1:], [False] * 10, range(10), strict=False))
    encoders = filter(None, [algo.encoder, getattr(algo, "value_encoder", None)])
    variables = [variable for encoder in encoders for variable in encoder.variables]
    before = workspace.session.run(variables)
    algo.append_to_memory(steps)
    algo.train()
    assert len(variables) == (8 if cls in (PPO, AWR) else 4)
    assert not any(map(np.array_equal, before, workspace.session.run(variables)))
    assert all(map(actions.contains, algo.predict(states)))


def test_an_encoders_target_gives_the_next_values(workspace):
    def network(observation):
        return observation * tf.compat.v1.get_variable("gain", initializer=np.float32(1))

    spec = EnvSpec(LEVER, CHOICE)
    settings = {**QUICK_REPLAY, "double": False, "gamma": 0.5, "learning_rate": 0.0}
    settings |= {"scale_observations": False, "reward_scaling": "none"}
    config = DictConfig.from_template("dqn", **settings)
    dqn = DQN.from_config(spec, config, network=network)
    dqn.init()
    following = dqn.q_values([0.9]).max()
    workspace.session.run(dqn.encoder.variables[0].assign(-3.0))
    error_ = dqn.q_values([0.4])[0, 1] - (2 + 0.5 * following)
    loss = dqn.train(steps_of(spec, ([0.4], 1, [0.9], False, 2.0)))["average_loss"]
    assert loss == pytest.approx(error_**2, rel=1e-5)


def shade(observation):
    return dense("shade", observation["image"], 4, "tanh") * observation["position"][:, :1]


class Shade(Encoder):
    def encode(self, observation):
        return shade(observation)


def keras_model(middle=None):
    inputs = {name: keras.Input(value.shape, name=name) for name, value in GOOD.items()}
    frozen = keras.layers.Conv2D(2, 4, 4, trainable=False)(inputs["image"])
    features = keras.layers.Flatten()((middle or keras.layers.Dropout(0.5))(frozen))
    joined = keras.layers.Concatenate()([features, inputs["position"]])
    return keras.Model(inputs, keras.layers.Dense(3, "tanh")(joined))


GOOD = {"image": np.zeros((16, 16, 3), np.uint8), "position": np.zeros(2, np.float32)}
OBSERVATIONS = samples_of(SeekGoal().observation_space, 3)
SEEK = "baconian.testing:SeekGoalDiscrete-v0"
QUICK = {**QUICK_REPLAY, "eval_every": 0, "eval_episodes": 1, "target_update_every": 4}


def train(steps, env=SEEK, config=None, **options):
    config = {**QUICK, **(config or {})}
    return baconian.train("dqn", env, steps, config=config, quiet=True, **options)


def test_a_function_is_saved_with_the_rest_and_passed_again():
    with train(40, network=shade, out="run") as agent:
        values = agent.algo.q_values(OBSERVATIONS)
    with pytest.raises(error.CheckpointError, match=r"supply=\{'network'"):
        baconian.load("run")
    with pytest.raises(error.UsageError, match="encoder was given in Python"):
        baconian.train("run/config.json")
    assert "supply={'network': ...})" in TrainingFolder("run").how_to_resume()
    with baconian.resume("run", supply={"network": shade}, quiet=True) as resumed:
        np.testing.assert_array_equal(resumed.algo.q_values(OBSERVATIONS), values)


def test_a_class_is_named_in_a_spec_and_loads_by_itself():
    named = {"encoder": "test_encoders:Shade"}
    with train(40, config=named, out="run") as agent, baconian.load("run") as loaded:
        assert type(loaded.algo.encoder) is Shade
        assert not differences(agent.algo, loaded.algo)


def test_a_keras_model_starts_from_its_weights_keeps_frozen_ones_and_loads_by_itself():
    model = keras_model()
    model.compile("adam", "mse")
    first = model.get_weights()
    with train(40, network=model, out="run") as agent, baconian.load("run") as loaded:
        encoder = loaded.algo.encoder
        learned = loaded.algo.workspace.session.run(encoder.parameters("tf_var_list"))
        assert list(map(np.array_equal, first, learned)) == [True, True, False, False]
        assert all(map(np.array_equal, first, model.get_weights()))
        assert not differences(agent.algo, loaded.algo)

        rows = loaded.algo.observations(OBSERVATIONS)
        model.set_weights(learned)
        inputs = {"image": rows[:, :-2].reshape(3, 16, 16, 3) / 255, "position": rows[:, -2:]}
        raw = loaded.algo.env_spec.obs_space.flatten_n(OBSERVATIONS)
        np.testing.assert_allclose(encoder.evaluate(raw), model(inputs), atol=1e-5)


def test_a_keras_model_may_be_unbuilt_or_made_inside_the_graph(workspace):
    for name, inputs in (("unbuilt", []), ("built", [keras.Input((6, 6, 1))])):
        model = keras.Sequential([*inputs, keras.layers.Conv2D(2, 3)])
        encoder = Encoder(EnvSpec(picture(6, 6), CHOICE), name, model)
        encoder.init()
        assert encoder.evaluate(np.full((2, 36), 255)).shape == (2, 32)
        described = KerasNetwork(
            **encoder.constructor_arguments()["network"].constructor_arguments()
        )
        assert encoder.make_copy(name=f"{name}_copy", network=described).copy_from(encoder)
        assert weights_of(encoder).size == 20


@pytest.mark.parametrize("is_adapted", [False, True])
def test_a_keras_normalization_keeps_its_moments_in_training_and_loading(is_adapted):
    layer = keras.layers.Normalization(**({} if is_adapted else {"mean": 3.0, "variance": 4.0}))
    if is_adapted:
        layer.adapt(np.float32([[1], [5]]))
    model, env = keras.Sequential([keras.Input((1,)), layer]), Bandit(LEVER, CHOICE)
    config = {"scale_observations": False, "tau": 0.3}
    with train(24, env, config, network=model, out="run") as agent, baconian.load("run") as loaded:
        for algo in (agent.algo, loaded.algo):
            np.testing.assert_allclose(algo.encoder.evaluate([[1], [-1]]), [[-1], [-2]], rtol=1e-6)


def after_an_update(algorithm, **options):
    """The weights of encoders whose one kernel starts at 0.5, and whose outputs no loss needs."""
    ones = keras.initializers.Constant(0.5)
    first = keras.layers.Dense(1, use_bias=False, kernel_initializer=ones, **options)
    model = keras.Sequential([keras.Input((1,)), first, keras.layers.Rescaling(0.0)])
    spec = EnvSpec(LEVER, CHOICE if algorithm is DQN else LEVER)
    small = {"xla": False, "hidden_sizes": [], "batch_size": 2, "scale_observations": False}
    if algorithm not in (PPO, AWR):
        small |= {"warm_up_steps": 0, "replay_size": 10}
    config = DictConfig.from_template(algorithm.template, **small)
    algo = algorithm.from_config(spec, config, network=model)
    algo.init()
    algo.append_to_memory(steps_of(spec, *[([1.0], 0, [1.0], True, 1.0)] * 2))
    algo.train(train_iter=1)
    encoders = filter(None, [algo.encoder, getattr(algo, "value_encoder", None)])
    return weights_of(*encoders)


@pytest.mark.parametrize(
    ("algorithm", "option"),
    [(DQN, "activity"), (MPO, "kernel"), (PPO, "kernel"), (AWR, "kernel")],
)
def test_a_keras_regulariser_shrinks_its_weights(workspace, algorithm, option):
    assert (after_an_update(algorithm, **{f"{option}_regularizer": "l2"}) < 0.49999).all()


def test_a_keras_constraint_holds_after_an_update(workspace):
    limit = keras.constraints.MaxNorm(0.2)
    assert after_an_update(DQN, kernel_constraint=limit) == pytest.approx([0.2], rel=1e-5)


def test_a_keras_model_that_could_carry_code_is_neither_described_nor_loaded():
    model = keras_model(keras.layers.Lambda(lambda x: 2 * x))
    assert KerasNetwork(model).constructor_arguments() == {"network": model}
    for plain in (keras.layers.PReLU(), keras.layers.AveragePooling2D(2)):
        assert isinstance(KerasNetwork(keras_model(plain)).constructor_arguments()["network"], str)
    with pytest.raises(error.CheckpointError, match="more than plain layers"):
        KerasNetwork(json.dumps(keras.saving.serialize_keras_object(model)))


def test_tensorflows_own_initialisers_follow_the_seed():
    def first_weights(seed):
        with Workspace(seed):
            encoder = Encoder(
                EnvSpec(LEVER, CHOICE), network=lambda x: x * tf.compat.v1.get_variable("w", [4])
            )
            encoder.init()
            return weights_of(encoder).tolist()

    assert first_weights(1) == first_weights(1) != first_weights(2)


@pytest.mark.parametrize(
    ("cls", "network", "words"),
    [
        (Encoder, lambda x: x * tf.Variable(1.0), "neither copy nor save its variable"),
        (Encoder, lambda x: keras.layers.Dense(2)(x), "give a whole Keras model"),
        (Encoder, tf.reduce_sum, "a row of a fixed size"),
        (Encoder, lambda x: [x, x], "one tensor"),
        (Encoder, lambda x: x["camera"], r"shapes \(B, 1\) with TypeError: .*'camera'$"),
        (Encoder, Shade, "as module:Class"),
        (Encoder, "cnn", "a function or a Keras model"),
        (Encoder, None, "needs a network"),
        (ImageEncoder, None, "needs an image"),
    ],
)
def test_a_faulty_network_is_refused_with_its_cause(workspace, cls, network, words):
    with pytest.raises(error.UsageError, match=words):
        cls(EnvSpec(LEVER, CHOICE), network=network)


def test_parts_that_do_not_fit_an_encoder_are_refused(workspace):
    spec = EnvSpec(picture(8, 8), CHOICE)
    with pytest.raises(error.UnsupportedSpaceError, match="at least 36 pixels, not 8 by 8"):
        AtariEncoder(spec)
    on_pixels = new_algo(DQN, spec, encoder="flat")
    assert on_pixels.encoder is None
    with pytest.raises(error.UsageError, match=r"dqn_q was built for .*\(8, 8\).*\(3,\)"):
        DQN(spec, on_pixels.config, on_pixels.q_value_func, name="b", encoder=Shrunk(spec, "e"))
    with pytest.raises(error.UsageError, match=r'"atari", "flat" or module:Class; got .cnn.'):
        DictConfig.from_template("dqn", encoder="cnn")
    with pytest.raises(error.UsageError, match="not a subclass of Encoder"):
        new_algo(DQN, spec, "c", encoder="os:system")


def test_a_network_that_cannot_be_copied_or_sent_to_workers_is_refused(workspace):
    class Narrow(Encoder):
        def __init__(self, env_spec, name):
            super().__init__(env_spec, name, tf.identity)

    with pytest.raises(error.UsageError, match=r"Narrow cannot be copied.*\*\*kwargs"):
        Narrow(EnvSpec(LEVER, CHOICE), "narrow").make_copy(name="copy")
    with pytest.raises(error.UsageError, match="workers cannot be given the argument 'network'"):
        baconian.train("awr", "CartPole-v1", 1, config={"workers": 2}, network=tf.identity)


class Shrunk(ImageEncoder):
    def encode_image(self, name, images):
        return dense(name, images, 3)


BAD_OBSERVATIONS = (
    ({"image": GOOD["image"]}, "Part 'position' of .* is missing"),
    (GOOD | {"image": np.zeros((3, 16, 16), np.uint8)}, r"Part 'image': Shape \(3, 16, 16\)"),
    (
        GOOD | {"image": np.full((16, 16, 3), 0.5)},
        "Part 'image': .* uint8, not 0.5",
    ),
)


def test_a_missing_key_or_a_wrong_shape_is_named_in_training_and_in_predict():
    with train(1) as agent:
        for observation, words in BAD_OBSERVATIONS:
            with pytest.raises(error.UsageError, match=words):
                agent.predict(observation)
            env = SeekGoal(discrete=True)
            env._observation = lambda given=observation: given
            with pytest.raises(error.UsageError, match=words):
                agent.evaluate(1, env=env)


@pytest.mark.parametrize("algorithm", ["mpc", "pets", "ilqr", "dyna", "me-ppo", "mbpo"])
@pytest.mark.parametrize("space", [picture(8, 8, 3), MIXED], ids=["image", "mixed"])
def test_a_model_based_algorithm_says_that_it_needs_vectors(algorithm, space):
    with pytest.raises(error.UnsupportedSpaceError, match=r"are vectors.* not the images of"):
        baconian.train(algorithm, Bandit(space, LEVER), 1)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_choice_that_needs_the_image_and_the_number_is_learned(algorithm):
    def is_right(observation, action):
        top_is_brighter = observation[0][:3].mean() > observation[0][3:].mean()
        return float(action == top_is_brighter ^ observation[1])

    class HalfLit(Bandit):
        def reset(self, **options):
            (image, flip), _ = super().reset(**options)
            image //= 4
            image[3 * self.np_random.integers(2) :][:3] += 150
            return (image, flip), {}

    env = HalfLit(spaces.Tuple([picture(6, 6), CHOICE]), CHOICE, is_right)
    small = {"hidden_sizes": [32], "batch_size": 32, "eval_every": 0}
    own = (
        {"warm_up_steps": 100} if algorithm == "dqn" else {"rollout_steps": 256, "policy_lr": 2e-3}
    )
    with baconian.train(algorithm, env, 1600, config=small | own, quiet=True) as agent:
        assert agent.evaluate(100).mean_return > 0.95


def test_a_run_on_stacked_images_resumes_bit_for_bit_as_its_table_wraps():
    config = {"wrappers": [{"frame_stack": {"stack_size": 3}}], "replay_size": 24, "num_envs": 2}
    with train(80, config=config) as unbroken:
        with train(1, config=config, out="run") as stopped:
            stopped.algo.planned_steps = 80
            stopped.learn(44)
        with baconian.resume("run", 80, quiet=True) as resumed:
            roles = [Role.MODEL, Role.LEARNER, Role.BULK]
            assert not differences(unbroken.algo, resumed.algo, roles)
