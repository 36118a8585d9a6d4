"""The model-free algorithm that the settings `learner` and `learner_config` describe."""

from typing import Any

from baconian.algo.algo import Algo
from baconian.common.error import InappropriateParameterSetting
from baconian.common.importing import import_class
from baconian.common.spaces import Discrete
from baconian.config.dict_config import DictConfig
from baconian.config.registry import class_reference_of
from baconian.config.template import load_template
from baconian.core.env import EnvSpec

# The learners' own defaults are for finding what lies far along a real episode.
_PLAIN_EXPLORATION = {"noise_colour": 0, "early_noise": 0, "epsilon_decay_fraction": 0.1}
_OWN_SETTINGS = {
    "train_every": "train_every",
    "rollout_steps": "rollouts",
    "warm_up_steps": "warm_up_steps",
    "xla": "xla",
    **dict.fromkeys(
        ("train_iter", "policy_train_iter", "value_func_train_iter"), "model_free_algo_train_iter"
    ),
}
"""A learner's settings, and those of its owner that take their place."""


def default_learner(env_spec: EnvSpec, config: DictConfig, owner: str) -> Algo:
    is_discrete = isinstance(env_spec.action_space, Discrete)
    kind = config("learner") or ("dqn" if is_discrete else "sac")
    template = load_template(kind)
    try:
        settings = template.check(config("learner_config"))
    except InappropriateParameterSetting as error:
        raise type(error)(f"In learner_config: {error}") from None
    for key in settings.keys() & _OWN_SETTINGS.keys():
        raise InappropriateParameterSetting(
            f"{key} has no effect in learner_config. Set {_OWN_SETTINGS[key]} beside it."
        )
    settings = {k: v for k, v in _PLAIN_EXPLORATION.items() if k in template.settings} | settings
    own = {"xla": config("xla"), "warm_up_steps": 0}
    settings |= {key: value for key, value in own.items() if key in template.settings}
    learner: Any = import_class(class_reference_of(kind), Algo)
    return learner.from_config(
        env_spec, DictConfig.from_template(kind, **settings), f"{owner}_learner"
    )
