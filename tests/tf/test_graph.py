import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from baconian import tf as graph_tools
from baconian.common import LinearScheduler, error
from baconian.tf import MLP, Adam, CompiledCall, GraphCall, draws, make_mlp_config
from baconian.tf.devices import resolve_device
from baconian.tf.variables import assign, get_variable
from helpers import run_python

placeholder = tf.compat.v1.placeholder


def initialise(workspace):
    workspace.session.run(tf.compat.v1.global_variables_initializer())


@pytest.mark.parametrize("has_private_route", [True, False])
def test_a_call_works_with_and_without_tensorflows_private_route(
    workspace, monkeypatch, has_private_route
):
    base = tf.compat.v1.Session.__mro__[1]
    assert hasattr(base, "_make_callable_from_options"), "calls would be several times slower"
    if not has_private_route:
        monkeypatch.delattr(base, "_make_callable_from_options")
    x = placeholder(tf.float32, [None])
    np.testing.assert_equal(GraphCall([x], [2 * x, x + 1])([1, 2]), [[2, 4], [2, 3]])


def test_a_network_computes_its_layers_norms_bounds_and_penalty(workspace):
    config = [
        {"N_UNITS": 2, "ACT": "LEAKY_RELU", "B_INIT_VALUE": 0.5, "L1_NORM": 0.1},
        {"N_UNITS": 1, "B_INIT_VALUE": None, "L2_NORM": 2.0},
    ]
    net = MLP("net", 1, config, ([1], [2]), ([3], [-1]), output_low=[0], output_high=[10])
    initialise(workspace)
    first, _, second = net.variables
    assign(workspace.session, [first, second], [[[1, -2]], [[0.1], [0.4]]])
    output, penalty = workspace.session.run([net(tf.constant([[5.0]])), net.regularisation()])
    # (5 - 1) / 2 = 2; the hidden layer is (2.5, -0.7); the last gives -0.03.
    assert output.item() == pytest.approx(5 + 5 * np.tanh(-0.03 * 3 - 1))
    assert penalty == pytest.approx(0.1 * 4 + 0.17)


def test_first_weights_have_the_right_size(workspace):
    orthogonal = MLP("a", 5, make_mlp_config([20], 3, output_gain=0.01))
    he = MLP("b", 200, make_mlp_config([], 200, orthogonal=False))
    initialise(workspace)
    wide, _, narrow, _, kernel, _ = workspace.session.run(orthogonal.variables + he.variables)
    np.testing.assert_allclose(wide @ wide.T, 2 * np.eye(5), atol=1e-5)
    np.testing.assert_allclose(narrow.T @ narrow, 1e-4 * np.eye(3), atol=1e-9)
    assert kernel.std() == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize(
    "layer",
    [
        {"N_UNITS": 0},
        {"N_UNITS": 1, "ACT": "SWISH"},
        {"N_UNITS": 1, "TYPE": "CONV"},
        {"N_UNITS": 1, "ACTIVATION": "RELU"},
        {},
    ],
)
def test_a_bad_layer_is_named(workspace, layer):
    with pytest.raises(error.InappropriateParameterSetting, match="Layer 2 of mlp_config"):
        MLP("net", 1, [{"N_UNITS": 1}, layer])


@pytest.mark.parametrize("driver", ["xla", "graph", "host"])
@pytest.mark.parametrize("copies", [1, 5000])  # A wide weight moves by other ops.
def test_every_driver_takes_the_steps_of_adam(workspace, driver, copies):
    expected, first, second = np.tile([3.0, -0.2], copies), 0, 0
    for t in range(1, 21):
        gradient = 2 * expected * min(1, 1.5 / np.linalg.norm(2 * expected))
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        expected -= 0.15 * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-3)

    weight = get_variable("weight", np.tile(np.float32([3, -0.2]), copies))
    adam = Adam("adam", [weight], epsilon=1e-3)

    def step(index, state):
        loss, gradients = graph_tools.gradients_of(lambda: tf.reduce_sum(weight**2), [weight])
        if driver == "host":
            gradients = [tf.numpy_function(np.copy, gradients, tf.float32)]
        adam.apply(graph_tools.clip_by_global_norm(gradients, 1.5), 0.15)
        return loss

    call = CompiledCall(
        lambda x: {"steps": graph_tools.repeat(x["times"], step, 0.0)[0]},
        {"times": placeholder(tf.int32, [])},
        xla=driver == "xla",
    )
    initialise(workspace)
    assert [call({"times": times})["steps"] for times in (7, 13)] == [7, 13]
    np.testing.assert_allclose(workspace.session.run(weight), expected, atol=2e-5)


@pytest.mark.parametrize("xla", [True, False])
def test_a_pass_uses_each_row_once_in_a_new_order(workspace, xla):
    uses = get_variable("uses", np.zeros(128, np.float32))
    last_batch = get_variable("last_batch", np.zeros(128, np.float32))

    def step(rows, weights):
        seen = tf.reduce_sum(tf.one_hot(rows, 128) * tf.sign(weights)[:, None], axis=0)
        uses.assign_add(seen)
        last_batch.assign(seen)
        return tf.reduce_sum(tf.cast(rows, tf.float32) * weights)

    def job(x):
        return {"mean": graph_tools.for_each_minibatch(step, x["rows"], x["count"], 24, x["key"])}

    shapes = {"rows": [None], "count": [], "key": [2]}
    call = CompiledCall(job, {name: placeholder(tf.int32, s) for name, s in shapes.items()}, xla)
    remainders = []
    for key in ([0, 1], [0, 2]):
        initialise(workspace)
        fed = {"rows": graph_tools.pad_rows(np.arange(1, 66)), "count": 65, "key": key}
        assert call(fed)["mean"] == pytest.approx(33)
        assert workspace.session.run(uses).tolist() == [0] + [1] * 65 + [0] * 62
        remainders.append(set(np.flatnonzero(workspace.session.run(last_batch))))
    assert len(remainders[0]) == 17
    assert remainders[0] != remainders[1]


def test_a_schedule_leaves_a_value_without_a_placeholder_a_number(workspace):
    parameters = graph_tools.ParametersWithTensorflowVariable([], {"rate": 4.0}, "p")
    parameters.set_scheduler("rate", LinearScheduler(lambda: 1, 4, final_p=0.0))
    assert parameters("rate") == 3.0


def test_graph_parameters_feed_and_save(workspace):
    weight, rate, now = get_variable("w", np.float32(1)), placeholder(tf.float32, []), [0]
    parameters = graph_tools.ParametersWithTensorflowVariable(
        [weight], {"rate": 4.0}, "p", max_to_keep=2, to_ph_parameter_dict={"rate": rate}
    )
    parameters.init()
    parameters.set_scheduler("rate", LinearScheduler(lambda: now[0], 4, final_p=0.0))
    now[0] = 1
    assert parameters("rate") is rate
    assert parameters.return_tf_parameter_feed_dict() == {rate: 3.0}

    for step in (0, 1, 2):
        assign(workspace.session, [weight], [10.0 + step])
        parameters.save("saved", step)
    parameters.load("saved", 1)
    assert workspace.session.run(weight) == 11
    with pytest.raises(FileNotFoundError, match=r"\[1, 2\], but not at 0"):
        parameters.load("saved", 0)


def test_closing_a_workspace_leaves_a_scripts_bijectors_their_exact_inverses():
    squash, raw = tfp.bijectors.Tanh(), tf.constant(12.0)
    squashed = squash.forward(raw)  # It rounds to 1, so only TFP's cache knows the way back.
    graph_tools.Workspace().close()
    assert float(squash.inverse(squashed)) == 12


def test_device_names():
    assert [resolve_device(name) for name in ("cpu", "/CPU:1", "/device:CPU:2")] == [
        f"/device:CPU:{index}" for index in range(3)
    ]
    for name, message in [("gpu:99", "GPU"), ("abacus", "Unknown device")]:
        with pytest.raises(error.DeviceError, match=message):
            resolve_device(name)


THREADS_SCRIPT = """
import os, psutil, tensorflow as tf
from baconian.tf import Workspace
for threads in (1, 1, 7):
    with Workspace(device="cpu", threads=threads).active() as workspace:
        output = tf.function(tf.square)(tf.constant(2.0))  # Tracing must not settle the count.
        before = psutil.Process().num_threads()
        workspace.session
        print(psutil.Process().num_threads() - before)
assert "TF_OVERRIDE_GLOBAL_THREADPOOL" not in os.environ
"""


def test_each_workspace_gets_the_threads_that_it_asks_for():
    result = run_python("-c", THREADS_SCRIPT)
    assert result.returncode == 0, result.stderr
    _, one, seven = map(int, result.stdout.split())
    assert seven - one == 6


def test_draws_are_the_same_inside_xla_and_out_and_have_their_moments():
    def job(key):
        return [draws.uniform([20_000], key), draws.normal([20_000], key, 1)]

    key = tf.constant([5, 9])
    plain, compiled = job(key), tf.function(job, jit_compile=True, autograph=False)(key)
    np.testing.assert_allclose(plain, compiled, atol=1e-3)
    np.testing.assert_allclose(np.mean(plain, 1), [0.5, 0], atol=0.02)
    np.testing.assert_allclose(np.std(plain, 1), [12**-0.5, 1], atol=0.02)
    assert abs(np.corrcoef(plain)[0, 1]) < 0.03
