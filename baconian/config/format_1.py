"""The migration of what release 1.0 stored, in format 1.

It took other names for some settings, filled a plain dict with defaults of its own, and ignored
some keys and arguments. `format_1.json` has those defaults, by template.
"""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.state import Snapshot
from baconian.config.dict_config import DictConfig
from baconian.config.template import Template, load_template

_RENAMED = {
    "actor_learning_rate": "actor_lr",
    "critic_learning_rate": "critic_lr",
    "decay": "target_decay",
    "replay_buffer_size": "replay_size",
    "sampled_horizon": "horizon",
    "sampled_path_num": "paths",
    "train_iteration": "train_iter",
    "update_target_q_frequency": "target_update_every",
}
_NOISE = ("noise_colour", "early_noise")
_EARLIER_DEFAULTS = {"epsilon_decay_fraction": 0.1, "eval_episode_limit": 10_000}
_DQNS, _ACTOR_CRITICS = ("dqn", "dqn-rnd", "dqn-crw"), ("ddpg", "ddpg-popart", "td3", "sac")
_SMALL_DQN = {"train_iter": 8, "scale_observations": False, "hidden_sizes": [64, 64]}
_SMALL_ACTOR_CRITIC = {"train_iter": 8, "batch_size": 128, "hidden_sizes": [64, 64]}
_EARLIER_CHOICES: list[tuple[tuple[str, ...], str | None, dict[str, Any]]] = [
    (("dqn-rnd", "dqn-crw"), None, {"epsilon_final": 0.05, "target_update_every": 200}),
    (("dqn-rnd",), None, {"bonus": "rnd", "bonus_scale": 0.3}),
    (("dqn-crw",), None, {"bonus": "crw-standardised", "bonus_scale": 0.1}),
    (_DQNS, "Acrobot-v1", {**_SMALL_DQN, "train_every": 16, "target_update_every": 50}),
    (_DQNS, "MountainCar-v0", {**_SMALL_DQN, "train_every": 32, "target_update_every": 100}),
    (_DQNS, "MountainCar-v0", {"batch_size": 64, "epsilon_final": 0.02, "learning_rate": 0.002}),
    (_ACTOR_CRITICS, "Pendulum-v1", {**_SMALL_ACTOR_CRITIC, "train_every": 8, "gamma": 0.98}),
    (_ACTOR_CRITICS, "FetchReach-v4", {"gamma": 0.99}),
    (("mpo",), "LunarLanderContinuous-v3", {"replay_size": 100_000, "final_lr_fraction": 0.1}),
]
"""Defaults and tuned settings that have changed since, by algorithms and task. Later ones win."""
_SCALERS = ("state_input_scaler", "action_input_scaler", "state_output_scaler")
_IGNORED_ARGUMENTS = {
    "FixedEpisodeLengthTerminalFunc": ("status",),
    "GaussianMixtureDynamicsPrior": ("epsilon", "init_sequential", "eigreg", "name_scope"),
    "GaussianProcessDynamicsModel": ("gp_kernel_type",),
    "LinearDynamicsModel": _SCALERS,
    "LinearRegressionDynamicsModel": _SCALERS,
    "NormalDistributionMLPPolicy": ("distribution_tensors_tuple",),
}
_HEEDED_LAYER_KEYS = {
    *("TYPE", "NAME", "N_UNITS", "ACT", "B_INIT_VALUE", "L1_NORM", "L2_NORM", "W_INIT", "W_GAIN")
}


def upgraded_document(node: Any) -> Any:
    """A config or a manifest. Only its `learner_config` has keys as the user spelled them."""
    match node:
        case {"learner_config": dict(table)}:
            return node | {"learner_config": {_new_name(k): v for k, v in table.items()}}
        case ["learner_config", {"dict": pairs}]:
            return ["learner_config", {"dict": [[_new_name(k), v] for k, v in pairs]}]
        case dict():
            return {key: upgraded_document(item) for key, item in node.items()}
        case list():
            return list(map(upgraded_document, node))
    return node


def upgraded_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """All those of a run. Replay had no hindsight, and neither it nor AWR scaled rewards."""
    if _is_of_a_later_release(settings):
        return dict(settings)
    draws_steps = {"target_update_unit", "prioritised", "warm_up_steps"} <= settings.keys()
    earlier: dict[str, Any] = {"hindsight_share": 0} if draws_steps else {}
    if settings.keys() & {"target_update_unit", "max_weight"}:
        earlier["reward_scaling"] = "none"
    return {**earlier, **settings}


def settings_for(template: Template, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`upgraded_settings`, with the plain noise that it had, if its `template` now has a choice."""
    return {key: 0 for key in _NOISE if key in template.settings} | upgraded_settings(settings)


def own_choices(
    template: Template, algorithm: str, env: str | None, stored: Mapping[str, Any]
) -> dict[str, Any]:
    """Those of a run's `stored` settings that release 1.0 chose, and that may differ today."""
    if _is_of_a_later_release(stored):
        return {}
    defaults = template.defaults()
    chosen = {key: defaults[key] for key in template.sized_keys} | _EARLIER_DEFAULTS
    for algorithms, task, settings in _EARLIER_CHOICES:
        if algorithm in algorithms and task in (None, env):
            chosen |= settings
    return {
        key: value
        for key, value in settings_for(template, stored).items()
        if key in defaults and (key not in stored or (key, value) in chosen.items())
    }


def upgraded_snapshot(snapshot: Snapshot) -> Snapshot:
    """A planner's last paths become rows of its memory, which end in 1 if the episode goes on."""
    upgraded = {}
    for path, values in snapshot.items():
        if path.endswith("_plans/last") and len(paths := values["paths"]):
            rows = np.column_stack([paths.reshape(len(paths), -1), np.ones(len(paths))])
            path = path.removesuffix("_plans/last") + "_memory/episodes"
            values = {"rows": rows * values["is_running"][:, None]}
        upgraded[path] = values
    return upgraded


def upgraded_arguments(cls: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that build today what `arguments` built then."""
    ignored = {name for base in cls.__mro__ for name in _IGNORED_ARGUMENTS.get(base.__name__, ())}
    ignored -= inspect.signature(cls.__init__).parameters.keys()  # type: ignore[misc]
    return {
        name: _upgraded_argument(cls, name, value)
        for name, value in arguments.items()
        if name not in ignored
    }


def _is_of_a_later_release(settings: Mapping[str, Any]) -> bool:
    return "tuned" in settings  # Release 1.0 had no such setting.


def _upgraded_argument(cls: Any, name: str, value: Any) -> Any:
    if name == "mlp_config" and isinstance(value, list):
        return [{k: v for k, v in layer.items() if k in _HEEDED_LAYER_KEYS} for layer in value]
    if getattr(cls, "template", None) is None:
        return value
    if isinstance(value, DictConfig):
        return DictConfig({}, _whole_settings(cls, value.config_dict), value.cls_name)
    return _whole_settings(cls, value) if isinstance(value, dict) and "config" in name else value


def _whole_settings(cls: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    template, settings = load_template(cls.template), _defaults_of(cls)
    for spelling, value in given.items():
        if key := template.key_for(spelling) or template.key_for(_new_name(spelling)):
            settings[key] = value
        elif spelling in cls.required_key_dict:
            settings[spelling] = value
    return settings


def _new_name(key: str) -> str:
    return _RENAMED.get(str(key).lower(), key)


def _defaults_of(cls: Any) -> dict[str, Any]:
    """Those of its nearest stock template, but for what a template of the user's has changed."""
    by_template = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    for base in cls.__mro__:
        if (name := getattr(base, "template", "")) in by_template:
            stock, own = load_template(name).defaults(), load_template(cls.template).defaults()
            return {k: v for k, v in by_template[name].items() if k in own and own[k] == stock[k]}
    return {}
