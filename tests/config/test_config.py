import importlib.util
import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from baconian.common import error
from baconian.config import DictConfig, GlobalConfig, algorithm_names
from baconian.config.dict_config import construct_dict_config
from baconian.config.spec import resolve_spec
from baconian.config.template import TEMPLATE_FOLDER, load_template
from baconian.envs import GymEnv


class TakesPPOSettings:
    template = "ppo"


@pytest.mark.parametrize("name", algorithm_names())
def test_templates_are_schemas_that_their_own_settings_pass(name):
    jsonschema.Draft202012Validator.check_schema(
        json.loads((TEMPLATE_FOLDER / f"{name}.json").read_text())
    )
    template = load_template(name)
    assert template.check(template.defaults()) == template.defaults()
    for env, tuned in template.tuned.items():
        if not env.startswith("Fetch") or importlib.util.find_spec("gymnasium_robotics"):
            GymEnv(env).close()
        spec = resolve_spec(name, env)
        nested = tuned.get("learner_config", {})
        assert nested.items() <= spec.config.get("learner_config", {}).items()
        plain = {key: value for key, value in tuned.items() if value is not nested}
        assert plain.items() <= {**spec.config, "steps": spec.steps}.items()


def test_numpy_values_tuples_and_any_letter_case_are_accepted():
    config = DictConfig.from_template(
        "ppo", GAMMA=np.float32(0.5), batch_size=np.int64(8), hidden_sizes=(4, 1e1)
    )
    assert (config("gamma"), config["BATCH_SIZE"], config.hidden_sizes) == (0.5, 8, [4, 10])
    assert json.dumps(config("hidden_sizes")) == "[4, 10]"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("gamma", "0.9", "gamma must be a number at least 0 and at most 1; got '0.9'"),
        ("gamma", 1.5, "gamma must be .* at most 1; got 1.5"),
        ("gamma", float("nan"), "gamma must be finite"),
        ("batch_size", True, "batch_size must be a whole number"),
        ("batch_size", 0, "batch_size must be a whole number at least 1"),
        ("hidden_sizes", [8, 0], "hidden_sizes must be a list"),
        ("activation", "gelu", 'activation must be one of "tanh"'),
        ("polcy_lr", 0.1, "no setting 'polcy_lr'. Did you mean 'policy_lr'"),
    ],
)
def test_a_bad_setting_is_named(key, value, message):
    with pytest.raises(error.InappropriateParameterSetting, match=message):
        DictConfig.from_template("ppo", **{key: value})


def test_a_plain_dict_gets_the_defaults_and_no_misspelt_key():
    given = {"gamma": 0.9}
    with pytest.raises(error.InappropriateParameterSetting, match="Did you mean 'lam'"):
        construct_dict_config(given | {"lamda": 0.5}, TakesPPOSettings())
    config = construct_dict_config(given, TakesPPOSettings())
    assert config.config_dict == DictConfig.from_template("ppo", gamma=0.9).config_dict
    config.gamma = 0.5
    assert (given["gamma"], config("gamma")) == (0.9, 0.5)
    with pytest.raises(TypeError, match="gamma"):
        construct_dict_config({"gamma": "high"}, TakesPPOSettings())


def test_a_config_without_a_template_checks_on_assignment():
    config = DictConfig({"RATE": 0.1, "NAME": "x"}, {"RATE": 0}, "Thing")
    with pytest.raises(IndexError, match="NAME"):
        config.config_dict = {"RATE": 1}
    with pytest.raises(TypeError, match="RATE"):
        config.config_dict = {"RATE": "fast", "NAME": "y"}
    config.set("NAME", "é")
    assert config.config_dict == {"RATE": 0, "NAME": "é"}


def test_later_layers_of_a_spec_win():
    tuned = load_template("ppo").tuned["Pendulum-v1"]
    stored = {"algorithm": "ppo", "env": "Pendulum-v1", "seed": 7, "config": {"lam": 0.1, "eta": 1}}
    Path("spec.json").write_text(json.dumps(stored))
    spec = resolve_spec("spec.json", steps=1e3, seed=0, config={"eta": 2})
    assert (spec.steps, spec.seed) == (1000, 0)
    assert [spec.config[key] for key in ("beta", "gamma", "lam", "eta")] == [
        1,
        tuned["gamma"],
        0.1,
        2,
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_spec_may_be_saved_and_typed_as_people_do(encoding):
    text = '// café\r\n{algorithm: \'ppo\', steps: 1e4,\r\n "config": {"gamma": .5,},}\r\n'
    Path("My Spec.JSON").write_bytes(text.encode(encoding))
    spec = resolve_spec("My Spec.JSON")
    assert (spec.steps, spec.config["gamma"]) == (10_000, 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"algorithm": "ppo",\n "steps": }', "not valid JSON: line 2"),
        ('{"algorithm": "ppo", "seed": 1, "seed": 2}', "line 1: seed is given twice"),
        ('{algorithm: "ppo", seed: 1, // seed: 3\n\n seed: 2}', "line 1, 3: seed is given twice"),
        ('{"algorithm": "ppo",\n"Algorithm": "dqn"}', "line 1, 2: algorithm or Algorithm is given"),
        ('{"algorithm": "ppo", "config": {\n"lam": 1,\n"Lam": 0}}', "line 2, 3: lam or Lam is"),
        pytest.param("{" + " " * 300_000 + "}", "larger than a config may be", id="large"),
        pytest.param('{"a": ' + "[" * 17 + "]" * 17 + "}", "more than 16 levels", id="deep"),
        pytest.param("{a: " + "[" * 50_000, "more than 16 levels", id="bottomless"),
        ('{"algorithm": "ppo", "gamma": 0.9}', 'belong under "config"'),
        ('{"algorithm": "ppo", "config": [1]}', "config must map"),
        ('{"algorithm": "ppo", "seed": -1}', "seed must be at least 0"),
        ('{"algorithm": "ppo", "format_version": 2}', "newer release"),
        ("{}", 'needs an "algorithm"'),
        ("[]", "JSON object"),
        ("", "not valid JSON"),
    ],
)
def test_a_bad_spec_file_is_explained(text, message):
    Path("spec.json").write_text(text)
    with pytest.raises(error.UsageError, match=message):
        resolve_spec("spec.json")


def test_keys_names_and_choices_may_be_in_any_letter_case():
    settings = '{"Gamma": 0.5, "ACTIVATION": "ReLU", "Env_Kwargs.G": 2, "batch_size": 32.0}'
    Path("spec.json").write_text(f'{{"Algorithm": "PPO-kl", "STEPS": 1e5, "Config": {settings}}}')
    clean = {"gamma": 0.5, "activation": "relu", "env_kwargs": {"G": 2}, "batch_size": 32}
    assert resolve_spec("spec.json") == resolve_spec("Ppo-KL", None, 100_000, 0, clean)
    assert resolve_spec("spec.json").algorithm == "ppo-kl"


def test_global_config():
    config = GlobalConfig()
    config.set("DEFAULT_LOG_PATH", Path("logs"))
    assert Path(GlobalConfig().DEFAULT_MODEL_CHECKPOINT_PATH) == Path("logs/model_checkpoints")
    with pytest.raises(TypeError):
        config.set("DEFAULT_MAX_TF_SAVER_KEEP", "five")
    config.freeze()
    with pytest.raises(error.AttemptToChangeFreezeGlobalConfigError):
        config.MINE = 1
    config.unfreeze()
    config.MINE = 1
    assert config.return_all_as_dict()["MINE"] == 1


def test_tuned_settings_can_be_turned_off():
    assert resolve_spec("dqn", "LunarLander-v3").config["gamma"] == 0.995
    spec = resolve_spec("dqn", "LunarLander-v3", config={"TUNED": False})
    assert (spec.config["gamma"], spec.steps) == (0.99, 100_000)


@pytest.mark.parametrize(
    ("numbers", "width", "n_step"), [(3, 64, 3), (12, 64, 3), (13, 128, 3), (365, 256, 1)]
)
def test_sizes_follow_the_task_unless_they_are_given(numbers, width, n_step):
    spec = resolve_spec("sac", "Any-v0", config={"batch_size": 7}).sized_for(numbers)
    assert (spec.config["hidden_sizes"], spec.config["batch_size"]) == ([width, width], 7)
    assert spec.config["train_every"] == spec.config["train_iter"]
    assert spec.config["n_step"] == n_step


# Release 1.0's resolve_spec gave these.
EARLIER = json.loads(Path(__file__).with_name("settings_of_release_1.json").read_text())


@pytest.mark.parametrize("case", EARLIER)
def test_what_the_first_release_began_keeps_the_settings_that_it_chose(case):
    spec = resolve_spec(*case.split()).with_threads(1).as_it_began(EARLIER[case])
    assert EARLIER[case].items() <= spec.config.items()
    assert spec.config.get("noise_colour", 0) == 0


def test_a_users_choice_is_neither_replaced_nor_taken_for_the_first_releases():
    stored = EARLIER["sac Pendulum-v1"]
    assert (
        resolve_spec("sac", "Pendulum-v1", config={"gamma": 0.5})
        .as_it_began(stored)
        .config["gamma"]
        == 0.5
    )
    spec = resolve_spec("sac", "Pendulum-v1")
    assert spec.as_it_began(stored | {"gamma": 0.5}).config["gamma"] == 0.99
    assert spec.as_it_began(stored | {"tuned": True}) == spec


def test_a_templates_own_default_is_not_sized(tmp_path):
    file = tmp_path / "own.json"
    file.write_text('{"extends": "sac", "defaults": {"hidden_sizes": [5]}}')
    sized = load_template(file).sized_for(3)
    assert "hidden_sizes" not in sized and sized["batch_size"] == 128


@pytest.mark.parametrize(("given", "ratio"), [({"train_iter": 2}, 2), ({"train_every": 1}, 1)])
def test_half_of_the_update_ratio_is_never_sized(given, ratio):
    config = resolve_spec("sac", "Any-v0", config=given).sized_for(3).config
    assert config["train_iter"] / config["train_every"] == ratio


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"extend": "ppo"}, "Did you mean 'extends'"),
        ({"extends": "ppo", "default": {"gamma": 0.9}}, "Did you mean 'defaults'"),
        ({"extends": "ppo", "defaults": {"gama": 0.9}}, "Did you mean 'gamma'"),
        ({"shares": {"ppo": ["gama"]}}, "is no setting of ppo"),
    ],
)
def test_a_slip_in_a_template_is_named(content, words):
    Path("mine.json").write_text(json.dumps(content | {"note": "Any other key may stay."}))
    with pytest.raises(error.UsageError, match=words):
        load_template("mine.json")
