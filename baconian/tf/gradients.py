"""Functions of tensors that come with their own gradients."""

import functools
import weakref
from collections.abc import Callable

import tensorflow as tf

from baconian.tf.workspace import current_workspace

_COLLECTION = ("baconian", "gradients")  # Not a string, so that exported graphs leave it out.


def custom_gradient(
    function: Callable[..., tuple[tf.Tensor, Callable]],
) -> Callable[..., tf.Tensor]:
    """`tf.custom_gradient`, for graphs that must be freed when their agent is.

    TensorFlow keeps each gradient function until the process ends, and with it the graph of the
    tensors that it uses. Here the graph owns the function, and TensorFlow gets a weak reference.
    """

    @tf.custom_gradient  # noqa: TID251
    @functools.wraps(function)
    def owned_by_the_graph(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        output, gradients = function(*inputs)
        if tf.executing_eagerly():  # Only the tape keeps it.
            return output, gradients
        current_workspace().graph.add_to_collection(_COLLECTION, gradients)
        weak_gradients = weakref.proxy(gradients)
        return output, lambda *by_outputs: weak_gradients(*by_outputs)

    return owned_by_the_graph
