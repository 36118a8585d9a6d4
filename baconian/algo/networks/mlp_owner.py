"""What the policies and value functions that are built from an `mlp_config` share."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from baconian.algo.networks.keras_rows import KerasRows
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Parts
from baconian.tf.mlp import MLP, MLPConfig
from baconian.tf.network import RowNetwork

Layers = MLPConfig | Callable[..., Any]
"""An `mlp_config`, or in its place a Keras model from rows to rows."""


class MLPOwner(NetworkOwner):
    """An object around one network from rows to rows."""

    network: RowNetwork

    @property
    def statistics(self) -> list[tf.Variable]:
        return self.network.statistics

    def constructor_arguments(self) -> dict[str, Any]:
        arguments = super().constructor_arguments()
        if "mlp_config" in arguments and isinstance(self.network, KerasRows):
            arguments["mlp_config"] = self.network.layers
        return arguments

    def regularisation(self) -> tf.Tensor:
        return self.network.regularisation()

    def declare_state(self) -> Parts:
        return {"network": self.network.signature(), **super().declare_state()}

    def build_network(
        self,
        prefix: str,
        sizes: tuple[int, int],
        mlp_config: Layers,
        norms: Sequence[Any],
        members: int | None = None,
    ) -> None:
        """`sizes` are those of the input and the output, and the rest are `MLP`'s."""
        if isinstance(mlp_config, Sequence):
            self.network = MLP(prefix, sizes[0], mlp_config, *norms, members=members)
        else:
            self.network = KerasRows(self.name, sizes[0], mlp_config, *norms)
        if self.network.widths[-1] != sizes[1]:
            raise InappropriateParameterSetting(
                f"The last layer of {self.name} has {self.network.widths[-1]} units, "
                f"where {sizes[1]} are needed."
            )
        network = self.network
        variables = [*network.variables, *network.statistics, *network.frozen]
        self.own_variables(sorted(variables, key=lambda variable: variable.name))


def rows_placeholder(width: int, name: str, given: tf.Tensor | None = None) -> tf.Tensor:
    """A placeholder for rows of `width` numbers, unless the caller has `given` a tensor."""
    return tf.compat.v1.placeholder(tf.float32, [None, width], name) if given is None else given
