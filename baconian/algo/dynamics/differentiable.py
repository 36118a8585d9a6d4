"""Derivatives of tensors that a script has already built."""

from collections.abc import Mapping

import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting


class DifferentiableDynamics:
    """Named input tensors [B, I], and output tensors [B, O] whose rows depend on theirs alone."""

    def __init__(
        self, input_node_dict: Mapping[str, tf.Tensor], output_node_dict: Mapping[str, tf.Tensor]
    ) -> None:
        self.input_node_dict, self.output_node_dict = input_node_dict, output_node_dict

    def grad_on_input(
        self, key_or_node: str | tf.Tensor, order: int = 1, batch_flag: bool = False
    ) -> list[tf.Tensor]:
        """For each output, its Jacobians [B, O, I], or for `order` 2 its Hessians [B, O, I, I]."""
        if batch_flag:
            raise NotImplementedError("The results are batches already: leave batch_flag out.")
        if order not in (1, 2):
            raise InappropriateParameterSetting(f"order must be 1 or 2, not {order!r}.")
        node = self.input_node_dict[key_or_node] if isinstance(key_or_node, str) else key_or_node
        results = list(self.output_node_dict.values())
        with node.graph.as_default():
            for _ in range(order):
                results = [_derivative(result, node) for result in results]
        return results


def _derivative(output: tf.Tensor, node: tf.Tensor) -> tf.Tensor:
    if output.shape.rank == 1:
        gradient = tf.gradients(output, node, unconnected_gradients="zero")[0]
        return tf.ensure_shape(gradient, node.shape)
    return tf.stack([_derivative(part, node) for part in tf.unstack(output, axis=1)], axis=1)
