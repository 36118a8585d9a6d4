"""Baconian 0.2's import paths, which resolve to the same objects as today's."""

import importlib
import importlib.abc
import importlib.util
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
    "algo.policy.ilqr_policy": ("algo",),
    "algo.policy.lqr_policy": ("algo",),
    "algo.misc": ("algo", "tf"),
    "algo.misc.epsilon_greedy": ("algo",),
    "algo.misc.placeholder_input": ("tf",),
    "algo.misc.replay_buffer": ("algo",),
    "algo.misc.sample_processor": ("algo",),
    "algo.rl_algo": ("algo",),
    "common.data_pre_processing": ("common.scalers",),
    "common.logging": ("core",),
    "common.misc": ("config.dict_config",),
    "common.sampler": (),
    "common.sampler.sample_data": ("common",),
    "common.sampler.sampler": ("envs",),
    "core.agent": ("experiment",),
    "core.core": ("core",),
    "core.experiment": ("experiment",),
    "core.flow": (),
    "core.flow.dyna_flow": ("experiment",),
    "core.flow.me_ppo_flow": ("experiment",),
    "core.flow.train_test_flow": ("experiment",),
    "tf.util": ("tf",),
}
# An old module that has one of these names has 0.2's spelling of it too.
_OLD_SPELLINGS = {
    "GaussianProcessDynamicsModel": "GaussianProcessDyanmicsModel",
    "LocalDynamicsModel": "LocalDyanmicsModel",
    "TrainableDynamicsModel": "TrainableDyanmicsModel",
    "iLQRAlgoWrapper": "iLQRAlogWrapper",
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
        for new_path in _OLD_PATHS[module.__name__.removeprefix("baconian.")]:
            vars(module).update(_exports(importlib.import_module(f"baconian.{new_path}")))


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
