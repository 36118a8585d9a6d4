"""Checkpoints that Baconian 0.2.6 saved, and others that are written here in its layouts."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian import algo
from baconian.algo.dynamics import ContinuousMLPGlobalDynamicsModel, ModelEnsemble
from baconian.common import RunningStandardScaler
from baconian.common.error import CheckpointError, DamagedCheckpointError
from baconian.envs import make
from baconian.tf import MultiPlaceholderInput, ParametersWithTensorflowVariable, Workspace
from baconian.tf.checkpoint import _write_saver_files, read_saver_files
from helpers import TESTS, steps_of, weights_of

OLD = TESTS / "baconian_0_2_checkpoints"
FRESH_DIVISOR = 1.01  # of PPO's scaler, which the stored values did not pass through


def expected_of(kind):
    return json.loads((OLD / kind / "expected.json").read_text())


def build(kind, **changes):
    expected = expected_of(kind)
    spec = make(expected["env_id"].replace("-v0", "-v1")).env_spec
    *networks, (name, arguments) = expected["constructor_args"].items()
    parts = {}
    for cls, own in networks:
        policy = "stochastic_policy" if kind == "ppo" else "policy"
        role = policy if "Policy" in cls else "value_func"
        parts[role] = getattr(algo, cls)(spec, **own | changes.get(role, {}))
    arguments["config_or_config_dict"] |= {"xla": False, **changes.get("config", {})}
    return getattr(algo, name)(spec, **arguments, **parts)


def loaded(kind):
    expected, built = expected_of(kind), build(kind)
    built.init()
    built.load(**expected["load_args"] | {"path_to_model": OLD / kind})
    return built, np.array(expected["observations"]), expected


def assert_outputs(expected, **outputs):
    assert outputs.keys() == expected["outputs"].keys()
    for key, value in outputs.items():
        np.testing.assert_allclose(value, expected["outputs"][key], rtol=0, atol=1e-5, err_msg=key)


def test_dqn_gives_its_outputs_and_goes_on_with_its_optimiser(workspace):
    dqn, observations, expected = loaded("dqn")
    values = {
        key: np.hstack([network.forward(observations, [action] * 8) for action in range(3)])
        for key, network in (
            ("q_values", dqn.q_value_func),
            ("target_q_values", dqn.target_q_value_func),
        )
    }
    assert_outputs(expected, greedy_actions=[dqn.predict(obs=o) for o in observations], **values)

    # The output's bias has the gradient 2 (Q - r) on a last step, and 300 updates lie behind it.
    stored = read_saver_files(OLD / "dqn/demo_dqn-300")
    moment = "demo_dqn/train/demo_mlp_q/demo_mlp_q_OUPTUT/bias/Adam"
    gradient = 2 * (values["q_values"][0, 0] - 1)
    first = (0.9 * stored[moment] + 0.1 * gradient) / (1 - 0.9**301)
    second = (0.999 * stored[f"{moment}_1"] + 0.001 * gradient**2) / (1 - 0.999**301)
    bias = dqn.q_value_func.network.variables[-1]
    before = workspace.session.run(bias)
    dqn.train(steps_of(dqn.env_spec, (observations[0], 0, observations[0], True, 1.0)))
    step = before - workspace.session.run(bias)
    np.testing.assert_allclose(step, 0.001 * first / np.sqrt(second), rtol=1e-3)


def test_ddpg_gives_its_outputs(workspace):
    ddpg, observations, expected = loaded("ddpg")
    assert_outputs(
        expected,
        actor_actions=ddpg.predict(obs=observations),
        critic_values=ddpg.critic.forward(observations, expected["actions"]),
        target_actor_actions=ddpg.target_actor.forward(observations),
        target_critic_values=ddpg.target_critic.forward(observations, expected["actions"]),
    )


def test_ppo_gives_its_outputs_and_says_that_it_has_no_scaler(workspace):
    with pytest.warns(UserWarning, match="did not save the observation scaler of demo_ppo"):
        ppo, observations, expected = loaded("ppo")
    policy, run = ppo.policy, workspace.session.run
    assert_outputs(
        expected,
        mean=run(policy.mean_output, {policy.state_input: observations}),
        log_variance=run(policy.logvar_output),
        state_values=ppo.value_func.forward(FRESH_DIVISOR * observations),
        beta=ppo.parameters("beta", require_true_value=True),
        lr_multiplier=ppo.parameters("lr_multiplier", require_true_value=True),
        mean_through_fresh_scaler=ppo.predict(observations, deterministic=True),
    )
    assert run([ppo._job._policy_adam.variables[0], ppo._job._value_adam.variables[0]]) == [50, 395]


def test_a_moved_checkpoint_loads_by_its_newest_step_and_last_document(workspace):
    folder = shutil.copytree(OLD / "dqn", Path("moved [1] é"))
    with (folder / "demo_dqn-300.json").open("a") as file:
        file.write('{"_parameters": {}, "_source_config": {"DECAY": 0, "BATCH_SIZE": 5}}')
    dqn = build("dqn")
    with pytest.warns(UserWarning, match="BATCH_SIZE was saved as 5, and stays 32"):
        assert dqn.load(folder, "demo_dqn")["check_point_load_global_step"] == 300
    assert dqn.parameters("DECAY") == 0
    dqn.save(400, folder)
    assert dqn.load(folder, "demo_dqn")["check_point_load_global_step"] == 400
    with pytest.raises(FileNotFoundError, match=r"at the steps \[300\], but not at 0"):
        dqn.load(folder, "demo_dqn", 0)
    with pytest.raises(CheckpointError, match=r"saved by Baconian 0\.2"):
        baconian.load(OLD / "dqn")


def layer(name, units, act="TANH"):
    return {"NAME": name, "N_UNITS": units, "ACT": act}


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([layer("1", 8), layer("OUPTUT", 1)], r"q_1/kernel has shape \(9, 16\), where .* \(9, 8\)"),
        ([layer("1", 16), layer("OUTPUT", 1)], "lacks demo_mlp_q/demo_mlp_q_OUTPUT/kernel. It has"),
        ([layer("1", 16) | {"B_INIT_VALUE": None}, layer("OUPTUT", 1)], "q_1/bias, which demo"),
    ],
)
def test_a_variable_that_does_not_match_is_named_and_nothing_changes(layers, words, workspace):
    dqn = build("dqn", value_func={"mlp_config": layers}, config={"GAMMA": 0.5})
    dqn.init()
    before = weights_of(dqn.q_value_func)
    with pytest.raises(CheckpointError, match=words):
        dqn.load(OLD / "dqn", "demo_dqn", 300)
    np.testing.assert_equal((weights_of(dqn.q_value_func), dqn.parameters("GAMMA")), (before, 0.5))


def test_other_activations_and_damage_are_told(workspace):
    layers = [layer("1", 16, "RELU"), layer("OUPTUT", 1, "LINEAR")]
    network = build("dqn", value_func={"mlp_config": layers}).q_value_func
    folder = shutil.copytree(OLD / "dqn/q_value_func", Path("q"))
    with pytest.warns(UserWarning, match="demo_mlp_q was saved with other activations"):
        network.load(folder, "demo_mlp_q")
    (data,) = folder.glob("*.data-*")
    data.write_bytes(data.read_bytes()[::-1])
    with pytest.raises(DamagedCheckpointError, match="demo_mlp_q-300"):
        network.load(folder, "demo_mlp_q")


def write_old(prefix, arrays, **parameters):
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    _write_saver_files(Path(prefix), {key: np.float32(value) for key, value in arrays.items()})
    Path(f"{prefix}.json").write_text(json.dumps({"_parameters": parameters, "_source_config": {}}))


def old_model(spec, name, prefix, change, **scalers):
    """A model of Pendulum, and a checkpoint in which it adds `change` to the state."""
    arrays = {f"{name}/mlp_1/kernel": np.zeros((4, 3)), f"{name}/mlp_1/bias": [change] * 3}
    for key, value in list(arrays.items()):
        arrays |= {f"{name}/train/{key}/{slot}": np.abs(value) for slot in ("Adam", "Adam_1")}
    write_old(prefix, arrays | {f"{name}_2/train/beta2_power": 0.0}, learning_rate=0.25)
    return ContinuousMLPGlobalDynamicsModel(
        spec, name, name, [layer("1", 3, "LINEAR")], 0.1, **scalers
    )


def test_mpc_loads_its_model_from_under_its_own_name(workspace):
    spec = make("Pendulum-v1").env_spec
    model = old_model(spec, "m", "old/mpc-7", 0.5, state_input_scaler=RunningStandardScaler(3))
    mpc = algo.ModelPredictiveControl(
        spec, model, {"xla": False}, reward_func=lambda s, *_: s[:, 0]
    )
    with pytest.warns(UserWarning, match="did not save the scalers of m"):
        mpc.load("old", "mpc")
    np.testing.assert_allclose(model.step([0], state=[0, 0, 1]), [0.5, 0.5, 1.5])
    assert model.parameters("learning_rate") == 0.25


@pytest.mark.parametrize("is_ensemble", [False, True])
def test_dyna_loads_its_learner_and_each_model_from_their_folders(is_ensemble, workspace):
    shutil.copytree(OLD / "ddpg", "old/demo_ddpg")
    ddpg, folder = build("ddpg"), "old/all_env" if is_ensemble else "old/m0_env"
    spec = ddpg.env_spec
    members = [
        old_model(spec, f"m{n}", f"{folder}/m{n}-100", n / 2) for n in range(1 + is_ensemble)
    ]
    model = (
        ModelEnsemble(members, prediction_type="mean", name="all") if is_ensemble else members[0]
    )
    cls = algo.ModelEnsembleAlgo if is_ensemble else algo.Dyna
    dyna = cls(spec, model, ddpg, {}, reward_func=lambda s, *_: s[:, 0])
    dyna.init()
    dyna.load("old", dyna.name)
    expected = expected_of("ddpg")
    actions = dyna.predict(np.array(expected["observations"]))
    np.testing.assert_allclose(actions, expected["outputs"]["actor_actions"], atol=1e-5)
    np.testing.assert_allclose(model.step([0], state=[0, 0, 0]), [is_ensemble / 4] * 3)


def test_a_scripts_own_class_loads_by_the_names_of_its_variables():
    write_old("old/mine-1", {"own/w": [1, 2], "own/other_w": [0, 0]}, rate=0.5, tensor="Tensor()")
    shutil.copytree(OLD / "ppo/value_func", "old/critic")
    for path in Path("old/critic").glob("*-5.*"):
        path.rename(path.with_name(path.name.replace("-5.", "-1.")))
    with Workspace() as workspace:
        weight, critic = tf.Variable([0.0, 0.0], name="own/w"), build("ppo").value_func
        parameters = ParametersWithTensorflowVariable(
            [weight], {"rate": 1.0, "tensor": weight}, "p"
        )
        MultiPlaceholderInput([{"obj": critic, "attr_name": "critic"}], parameters).load(
            "old", "mine"
        )
        assert (*workspace.session.run(weight), parameters("rate")) == (1, 2, 0.5)
        assert parameters("tensor") is weight
        expected = expected_of("ppo")
        values = critic.forward(FRESH_DIVISOR * np.array(expected["observations"]))
    np.testing.assert_allclose(values, expected["outputs"]["state_values"], atol=1e-5)
