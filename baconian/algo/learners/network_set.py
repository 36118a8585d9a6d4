"""The networks of an algorithm that learns from replay, and their targets."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from baconian.algo.encoders import Encoder, check_takes, or_none
from baconian.algo.networks.mlp_owner import MLPOwner
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.algo.networks.viewpoint import Viewpoint
from baconian.algo.value_func import ValueFunction
from baconian.core.env import EnvSpec
from baconian.tf.mlp import MLP

_Network = TypeVar("_Network", bound=NetworkOwner)


class NetworkSet:
    """Those that are added are initialised, saved and copied with the algorithm, by their roles.

    Flat observations reach them through `encoder`, and their targets through `target_encoder`.
    """

    def __init__(
        self, owner: str, env_spec: EnvSpec, encoder: Encoder | None, view: Viewpoint
    ) -> None:
        self.by_role: dict[str, NetworkOwner] = {}
        self.feature_spec = env_spec
        """What the networks that are added next must take."""
        self.target_movers: list[Callable[[tf.Tensor], Any]] = []
        """Each is given the share `tau`, in the graph, whenever the targets have moved."""
        self._owner, self._view, self._target_view = owner, view, view
        self._followed: list[tuple[NetworkOwner, NetworkOwner]] = []
        self.encoder = self.target_encoder = or_none(encoder, env_spec)
        if encoder is not None:
            self.target_encoder = self.add_with_target("encoder", encoder)
            for each in (encoder, self.target_encoder):  # Features are no values.
                each.viewpoint = dataclasses.replace(view, reward_unit=None)
            self.feature_spec = encoder.feature_spec
            self._view = dataclasses.replace(view, encode=encoder.features_of)
            self._target_view = dataclasses.replace(view, encode=self.target_encoder.features_of)

    def add(self, role: str, network: NetworkOwner) -> None:
        check_takes(network, self.feature_spec)
        self.by_role[role], network.viewpoint = network, self._view

    def add_with_target(self, role: str, network: _Network) -> _Network:
        """Gives the target, a copy that follows `network` slowly."""
        self.add(role, network)
        target = network.make_copy(name=f"{self._owner}_target_{role}")
        self.by_role[f"target_{role}"], target.viewpoint = target, self._target_view
        self._followed.append((network, target))
        return target

    def init(self) -> None:
        for network in self.by_role.values():
            network.init()
        for network, target in self._followed:
            target.copy_from(network)

    def move_targets(self, tau: Any) -> list[Any]:
        """Moves each a share `tau` of the way to its source: exactly so for 0 and for 1."""
        moves = [
            new.assign((1 - tau) * new + tau * old)
            for pair in self._followed
            for old, new in zip(*([*x.variables, *x.statistics] for x in pair), strict=True)
        ]
        for move in self.target_movers:
            move(tau)
        return moves

    def value_layers(self) -> list[tf.Variable]:
        """The weights to which the values are in proportion, where a network has such."""
        owners: list[Any] = [x for x in self.by_role.values() if isinstance(x, ValueFunction)]
        networks = (
            getattr(x, "network", None) for x in owners if getattr(x, "atoms", None) is None
        )
        return [v for x in networks if isinstance(x, MLP) and x.is_rescalable for v in x.last_layer]

    @property
    def have_training_mode(self) -> bool:
        owners = (each for each in self.by_role.values() if isinstance(each, MLPOwner))
        return any(owner.network.has_training_mode for owner in owners)

    @property
    def bytes_per_row(self) -> int:
        """About what a row of a batch takes in an update."""
        owners = (each for each in self.by_role.values() if isinstance(each, MLPOwner))
        return sum(owner.network.bytes_per_row for owner in owners) // 2  # Half are targets.
