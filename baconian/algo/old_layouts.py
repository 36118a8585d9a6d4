"""Where each of Baconian 0.2's classes put its parts in a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from baconian.algo.ddpg import DDPG
from baconian.algo.dqn import DQN
from baconian.algo.dyna import Dyna
from baconian.algo.dynamics import ContinuousMLPGlobalDynamicsModel, DynamicsModel, ModelEnsemble
from baconian.algo.mlp_owner import MLPOwner
from baconian.algo.model_based import ModelBasedAlgo
from baconian.algo.policy import NormalDistributionMLPPolicy
from baconian.algo.ppo import PPO
from baconian.common.scalers import IdenticalDataScaler
from baconian.tf.old_checkpoint import OldLoading, read_old


@read_old.register
def _network(owner: MLPOwner, loading: OldLoading, folder: Path, name: str) -> None:
    part = loading.open(folder, name, owner.parameters)
    part.take(owner.network.variables_by_ending)
    if isinstance(owner, NormalDistributionMLPPolicy):
        part.take({"/normal_distribution_variance": owner._log_var_rows})
    part.check_no_layer_is_left(owner.name)
    for what in _differences(owner, part.document.get("_parameters") or {}):
        loading.notes.append(f"{owner.name} was saved with other {what}, and computes differently.")


@read_old.register
def _dqn(dqn: DQN, loading: OldLoading, folder: Path, name: str) -> None:
    part = loading.open(folder, name, dqn.parameters)
    target = f"{dqn.name}_targe_q_value_net"
    _read_parts(dqn, loading, folder, q_value_func=None, target_q_value_func=target)
    part.take_adam(dqn._descend._adam)


@read_old.register
def _ddpg(ddpg: DDPG, loading: OldLoading, folder: Path, name: str) -> None:
    part = loading.open(folder, name, ddpg.parameters)
    roles = dict.fromkeys(("actor", "critic", "target_actor", "target_critic"))
    _read_parts(ddpg, loading, folder, **roles)
    part.take_adam(ddpg._descend_critics._adam)
    part.take_adam(ddpg._descend_actor._adam, is_second=True)


@read_old.register
def _ppo(ppo: PPO, loading: OldLoading, folder: Path, name: str) -> None:
    part = loading.open(folder, name, ppo.parameters)
    _read_parts(ppo, loading, folder, policy=None, value_func=None)
    part.take_adam(ppo._job._policy_adam)
    part.take_adam(ppo._job._value_adam, is_second=True)
    loading.afterwards.append(lambda: ppo._unit.write({}))
    loading.notes.append(
        f"Baconian 0.2 did not save the observation scaler of {ppo.name}, so it acts as it was "
        "trained to only once that is fitted again, by warm_up or scaler.update_scaler."
    )


@read_old.register
def _mlp_model(
    model: ContinuousMLPGlobalDynamicsModel, loading: OldLoading, folder: Path, name: str
) -> None:
    part = loading.open(folder, name, model.parameters)
    part.take(model._regressor.network.variables_by_ending)
    part.check_no_layer_is_left(model.name)
    part.take_adam(model._regressor._adam)
    if not all(isinstance(scaler, IdenticalDataScaler) for scaler in model._scalers):
        loading.notes.append(
            f"Baconian 0.2 did not save the scalers of {model.name}. Train it before using it."
        )


@read_old.register
def _ensemble(ensemble: ModelEnsemble, loading: OldLoading, folder: Path, name: str) -> None:
    for member in ensemble.model:
        _read_model(member, loading, folder, member.name)


@read_old.register
def _planner(algo: ModelBasedAlgo, loading: OldLoading, folder: Path, name: str) -> None:
    _read_model(algo.dynamics_model, loading, folder, name)


@read_old.register
def _dyna(dyna: Dyna, loading: OldLoading, folder: Path, name: str) -> None:
    learner, model = dyna.model_free_algo, dyna.dynamics_model
    inner, outer = folder / learner.name, folder / f"{model.name}_env"
    read_old(learner, loading, inner, loading.stem_in(inner, learner.name))
    _read_model(model, loading, outer, loading.stem_in(outer, model.name))


def _read_model(model: DynamicsModel, loading: OldLoading, folder: Path, name: str) -> None:
    is_saved = isinstance(model, ContinuousMLPGlobalDynamicsModel | ModelEnsemble)
    if is_saved or not type(model).__module__.startswith("baconian."):
        read_old(model, loading, folder, name)
    elif model.learns:
        loading.notes.append(f"Baconian 0.2 did not save {model.name}. Train it again.")


def _read_parts(algo: Any, loading: OldLoading, folder: Path, **stems: str | None) -> None:
    """Each attribute has a subfolder, whose files bear its own name unless a stem is given."""
    for role, stem in stems.items():
        network = getattr(algo, role)
        read_old(
            network, loading, folder / role, loading.stem_in(folder / role, stem or network.name)
        )


def _differences(owner: MLPOwner, saved: Mapping[str, Any]) -> list[str]:
    """What changes a network's function, and yet leaves its shapes alone."""
    facts, found = owner.network.signature().read(), []
    layers = [layer for layer in saved.get("mlp_config") or () if layer.get("TYPE") == "DENSE"]
    activations = [str(layer.get("ACT")).replace("IDENTITY", "LINEAR") for layer in layers]
    if activations and activations != facts["activations"]:
        found.append("activations")
    if "output_low" in saved:
        theirs, ours = (saved["output_low"], saved.get("output_high")), facts["output_bounds"]
        had_bounds = all(bound is not None for bound in theirs)
        pairs: Any = zip(theirs, ours or (), strict=False)
        if had_bounds != bool(ours) or not all(np.allclose(*pair) for pair in pairs):
            found.append("output bounds")
    return found
