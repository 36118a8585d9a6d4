"""Baconian 0.2's helpers for scripts that build with TensorFlow 1."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting
from baconian.tf.mlp import MLP, MLPConfig
from baconian.tf.workspace import current_workspace

__all__ = ["MLPCreator", "clip_grad", "get_tf_collection_var_list"]


def get_tf_collection_var_list(
    scope: str, key: str = tf.compat.v1.GraphKeys.GLOBAL_VARIABLES
) -> list[tf.Variable]:
    """The variables whose names start with `scope`, sorted by name."""
    variables = current_workspace().graph.get_collection(key)
    return sorted((v for v in variables if v.name.startswith(scope)), key=lambda v: v.name)


def clip_grad(
    optimizer: Any, loss: tf.Tensor, clip_norm: float | None, var_list: Sequence[tf.Variable]
) -> tuple[list[tuple[Any, tf.Variable]], list[Any]]:
    """The gradients of `loss`, each clipped by its own norm: with their variables, and alone."""
    if clip_norm is not None and clip_norm <= 0:
        raise InappropriateParameterSetting(f"clip_norm must be above 0 or None, not {clip_norm}.")
    with current_workspace().active():
        pairs = optimizer.compute_gradients(loss, var_list=list(var_list))
        if clip_norm is not None:
            pairs = [(g if g is None else tf.clip_by_norm(g, clip_norm), v) for g, v in pairs]
    return pairs, [gradient for gradient, _ in pairs]


class MLPCreator:
    """Builds an `MLP` on a tensor."""

    @staticmethod
    def create_network_with_tf_layers(
        input: tf.Tensor,
        network_config: MLPConfig,
        tf_var_scope: str,
        net_name: str = "",
        input_norm: Any = None,
        output_norm: Any = None,
        reuse: bool = False,
        output_low: Any = None,
        output_high: Any = None,
    ) -> tuple[tf.Tensor, tf.Tensor, list[tf.Variable]]:
        """The output, twice, and the variables. Penalties go to TensorFlow's collection."""
        norms = (input_norm, output_norm, output_low, output_high)
        with current_workspace().active(), tf.compat.v1.variable_scope(tf_var_scope, reuse=reuse):
            network = MLP(net_name, int(input.shape[-1]), network_config, *norms)
            output = network(input)
            if not reuse:
                penalties = tf.compat.v1.GraphKeys.REGULARIZATION_LOSSES
                tf.compat.v1.add_to_collection(penalties, network.regularisation())
        return output, output, sorted(network.variables, key=lambda variable: variable.name)
