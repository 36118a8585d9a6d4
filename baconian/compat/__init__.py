"""Baconian 0.2's import paths, which resolve to the same objects as today's.

The other modules here hold what only its scripts need.
"""

import importlib
import importlib.abc
import importlib.util
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and the modules that now hold its names. All are under `baconian.`.
_OLD_PATHS = {
    **dict.fromkeys(
        (
            "algo.dynamics.dynamics_model",
            "algo.dynamics.gaussian_mixture_dynamics_prior",
            "algo.dynamics.gaussian_process_dynamiocs_model",
            "algo.dynamics.linear_dynamics_model",
            "algo.dynamics.mlp_dynamics_model",
            "algo.dynamics.random_dynamics_model",
            "algo.dynamics.reward_func",
            "algo.dynamics.reward_func.reward_func",
            "algo.dynamics.terminal_func",
            "algo.dynamics.terminal_func.terminal_func",
            "core.ensemble",
            "envs.envs_done_func",
            "envs.envs_reward_func",
        ),
        ("algo.dynamics",),
    ),
    "algo.distribution": (),
    "algo.distribution.mvn": ("compat.mvn",),
    "algo.misc": ("algo", "tf"),
    "algo.misc.epsilon_greedy": ("algo",),
    "algo.misc.placeholder_input": ("tf",),
    "algo.misc.replay_buffer": ("algo",),
    "algo.misc.sample_processor": ("algo",),
    "algo.policy.ilqr_policy": ("algo",),
    "algo.policy.lqr_policy": ("algo",),
    "algo.rl_algo": ("algo",),
    "common.data_pre_processing": ("common.scalers",),
    "common.log_data_loader": ("study",),
    "common.logging": ("core",),
    "common.misc": ("config.dict_config",),
    "common.sampler": (),
    "common.sampler.sample_data": ("common",),
    "common.sampler.sampler": ("envs",),
    "common.schedules": ("common.error", "common.schedulers"),
    "common.spaces.dict": ("common.spaces",),
    "common.spaces.tuple": ("common.spaces",),
    "common.special": ("compat.special",),
    "core.agent": ("experiment",),
    "core.core": ("core",),
    "core.experiment": ("experiment",),
    "core.experiment_runner": ("experiment",),
    "core.flow": (),
    "core.flow.dyna_flow": ("experiment",),
    "core.flow.me_ppo_flow": ("experiment",),
    "core.flow.train_test_flow": ("experiment",),
    "core.global_var": ("compat.global_state",),
    "core.util": ("compat.global_state",),
    "envs.dmcontrol_env": ("compat.dm_control",),
    "envs.env_wrapper": ("envs",),
    "tf.util": ("tf", "compat.tf_util"),
}
# What else a star import of an old module gave.
_LEAKS = {
    "algo.dynamics.terminal_func.terminal_func": {"np": "numpy"},
    "core.experiment_runner": {
        "np": "numpy",
        "os": "os",
        "tf": "tensorflow.compat.v1",
        "GlobalConfig": "baconian.config:GlobalConfig",
        "Logger": "baconian.core:Logger",
        "ConsoleLogger": "baconian.core:ConsoleLogger",
    },
}
# An old module that has one of these names has 0.2's spelling of it too.
_OLD_SPELLINGS = {
    "GaussianProcessDynamicsModel": "GaussianProcessDyanmicsModel",
    "LocalDynamicsModel": "LocalDyanmicsModel",
    "TrainableDynamicsModel": "TrainableDyanmicsModel",
    "iLQRAlgoWrapper": "iLQRAlogWrapper",
}
# The classes that it gives have these attributes too, each with what it stands for.
_OLD_ATTRIBUTES = {
    "Agent": {
        "explorations_strategy": property(
            lambda agent: agent.exploration_strategy,
            lambda agent, strategy: setattr(agent, "exploration_strategy", strategy),
        )
    },
    "LQRPolicy": {"Lqr_instance": property(lambda policy: policy)},
    "iLQRPolicy": {"iLqr_instance": property(lambda policy: policy)},
}


class _OldPathImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, old_path = fullname.partition(".")
        if package != "baconian" or old_path not in _OLD_PATHS:
            return None
        return importlib.util.spec_from_loader(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        old_path, names = module.__name__.removeprefix("baconian."), vars(module)
        for new_path in _OLD_PATHS[old_path]:
            names.update(_exports(importlib.import_module(f"baconian.{new_path}")))
        for name, reference in _LEAKS.get(old_path, {}).items():
            names[name] = pkgutil.resolve_name(reference)
        for owner in _OLD_ATTRIBUTES.keys() & names.keys():
            for name, attribute in _OLD_ATTRIBUTES[owner].items():
                setattr(names[owner], name, attribute)


def _exports(module: ModuleType) -> dict[str, Any]:
    names = getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])
    exports = {name: getattr(module, name) for name in names}
    if "PendulumRewardFunc" in exports:
        ids = ("Pendulum-v0", "Pendulum-v1")
        exports["REWARD_FUNC_DICT"] = dict.fromkeys(ids, exports["PendulumRewardFunc"])
    return exports | {old: exports[name] for name, old in _OLD_SPELLINGS.items() if name in exports}


def install_old_paths() -> None:
    """Makes the old paths importable. No name outside `baconian.` is affected."""
    sys.meta_path.append(_OldPathImporter())
