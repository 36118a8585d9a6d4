import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo import DQN, PPO
from baconian.algo.value_func import MLPVValueFunc
from baconian.common import LinearScheduler, PiecewiseScheduler, error
from baconian.config import DictConfig, format_1
from baconian.envs import make
from baconian.testing.contract import differences
from baconian.tf import checkpoint
from helpers import quick_train

FILES = [
    "manifest.json",
    "arrays.npz",
    "bulk.npz",
    "variables.index",
    "variables.data-00000-of-00001",
]


@pytest.fixture(scope="module")
def agent():
    with quick_train("Pendulum-v1") as trained:
        yield trained


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_or_missing_file_is_named(agent, name):
    agent.save("model")
    assert {path.name for path in Path("model").iterdir()} == set(FILES)
    path = Path("model", name)
    content = bytearray(path.read_bytes())
    content[content.index(b"gamma") if name == "manifest.json" else len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(error.CheckpointError, match=f"{name} is damaged"):
        baconian.load("model")
    path.unlink()
    with pytest.raises(error.UsageError, match=r"is missing|is no checkpoint"):
        baconian.load("model")


def test_a_newer_format_is_explained(agent):
    agent.save("model")
    Path("model/manifest.json").write_text('{"format_version": 3}')
    with pytest.raises(error.CheckpointError, match="Upgrade"):
        baconian.load("model")


def test_tensorflow_reads_the_variables_and_no_path_is_stored(agent, tmp_path):
    agent.save(tmp_path / "model")
    stored = tf.train.load_variable("model/variables", "model/policy/parameters/variables/0")
    np.testing.assert_array_equal(
        stored, agent.algo.workspace.session.run(agent.algo.policy.variables[0])
    )
    assert not any(tmp_path.name.encode() in Path("model", name).read_bytes() for name in FILES)


def test_a_failed_save_keeps_the_old_checkpoint(agent, monkeypatch):
    agent.save("model")

    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(checkpoint, "_write_manifest", full_disk)
        agent.save("model")
    assert [path.name for path in Path().iterdir()] == ["model"]
    with baconian.load("model") as loaded:
        assert not differences(agent.algo, loaded.algo)


def test_saving_never_replaces_other_files(agent):
    agent.save("model")
    Path("model/notes.txt").write_text("mine")
    for target in ("model", "model/notes.txt", "."):
        with pytest.raises(error.FolderInUseError):
            agent.save(target)
    assert Path("model/notes.txt").read_text() == "mine"


def test_a_load_that_does_not_fit_changes_nothing(agent):
    agent.algo.save(0, "models")
    options = {"seed": 1, "config": {"hidden_sizes": [9], "gamma": 0.5}}
    with (
        quick_train("Pendulum-v1", **options) as other,
        quick_train("Pendulum-v1", **options) as twin,
    ):
        with pytest.raises(error.CheckpointError, match=r"has shape \(8,\), where \(9,\)"):
            other.algo.load("models")
        assert not differences(other.algo, twin.algo)


@pytest.mark.parametrize(
    ("key", "value"),
    [("activation", "relu"), ("scale_observations", False), ("clipping_range", None)],
)
def test_state_that_would_mean_something_else_is_refused(agent, key, value):
    other = quick_train("Pendulum-v1", steps=1, config={key: value})
    with other, pytest.raises(error.CheckpointError, match="does not fit"):
        other.algo.copy_from(agent.algo)


def test_a_schedule_leaves_its_present_value_and_is_asked_for_again():
    with quick_train(steps=1) as source:
        source.algo.parameters.set_scheduler("gamma", LinearScheduler(lambda: 5, 10, final_p=0.01))
        source.algo.parameters("gamma", require_true_value=True)
        source.algo.parameters.set_scheduler("lam", PiecewiseScheduler([(0, 1)], lambda: 5))
        source.save("model")  # though that schedule has run out
    with baconian.load("model") as loaded:
        assert loaded.algo.config("gamma") == pytest.approx(0.5)
        parameters = loaded.algo.parameters
        with pytest.raises(error.UsageError, match="gamma followed a schedule"):
            loaded.learn(64)
        parameters.set_scheduler("gamma", LinearScheduler(lambda: 5, 10, final_p=0.01))
        with pytest.raises(error.UsageError, match="lam followed a schedule"):
            loaded.learn(64)
        parameters.set("lam", 0.9)
        loaded.learn(64)


def test_the_migration_drops_a_setting_and_a_layers_key_that_did_nothing():
    stored = {"config_or_config_dict": {"STRAY": 3, "GAMMA": 0.5}}
    settings = format_1.upgraded_arguments(DQN, stored)["config_or_config_dict"]
    assert settings["gamma"] == 0.5 and "STRAY" not in settings
    stored = {"mlp_config": [{"N_UNITS": 1, "NOTE": "Release 1.0 only warned of it."}]}
    assert format_1.upgraded_arguments(MLPVValueFunc, stored) == {"mlp_config": [{"N_UNITS": 1}]}


def test_a_manifest_cannot_call_an_arbitrary_class(agent):
    agent.save("model")
    manifest = json.loads(Path("model/manifest.json").read_text())
    del manifest["checksum"]
    manifest["blueprint"] = {"class": "logging:FileHandler", "arguments": {"filename": "made"}}
    checkpoint._write_manifest(Path("model"), manifest)
    with pytest.raises(error.UsageError, match="not a subclass"):
        baconian.load("model")
    assert not Path("made").exists()


class ShapedPPO(PPO):
    def __init__(self, shaping, **arguments):
        super().__init__(**arguments)
        self.shaping = shaping


def test_a_users_class_is_rebuilt_and_its_function_passed_again(workspace):
    parts = PPO.from_config(make("CartPole-v1").env_spec, DictConfig.from_template("ppo"))
    mine = ShapedPPO(abs, **{**parts.constructor_arguments(), "name": "mine"})
    mine.init()
    mine.save(0, "models")
    with pytest.raises(error.CheckpointError, match=r"supply=\{'shaping'"):
        baconian.load("models/mine-0")
    with baconian.load("models/mine-0", supply={"shaping": abs}) as loaded:
        assert (type(loaded.algo), loaded.algo.shaping) == (ShapedPPO, abs)
        assert not differences(mine, loaded.algo)
