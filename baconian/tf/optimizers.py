"""Computing, clipping and applying gradients, as separate steps inside a compiled call."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from baconian.tf.variables import get_variable


def gradients_of(
    loss_fn: Callable[[], tf.Tensor], variables: Sequence[tf.Variable]
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The loss, and its gradient for each variable."""
    # Unlike `tf.gradients`, a tape does not follow tensors that a loop's body captures.
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(list(variables))
        loss = loss_fn()
    return loss, tape.gradient(loss, list(variables), unconnected_gradients="zero")


def clip_by_global_norm(gradients: Sequence[tf.Tensor], limit: tf.Tensor) -> list[tf.Tensor]:
    """Shrinks the gradients so that their joint norm is at most `limit`, which may be infinite."""
    norm = tf.sqrt(tf.add_n([tf.reduce_sum(tf.square(gradient)) for gradient in gradients]))
    factor = tf.minimum(1.0, limit / norm)
    return [gradient * factor for gradient in gradients]


class Adam:
    """Adam (Kingma and Ba, 2015) for `weights`. Its own `variables` are a count and the moments."""

    _FIRST_DECAY, _SECOND_DECAY = 0.9, 0.999

    def __init__(self, name: str, weights: Sequence[tf.Variable], epsilon: float = 1e-8) -> None:
        self.weights = list(weights)
        self._epsilon = epsilon

        def moments(kind: str) -> list[tf.Variable]:
            zeros = (np.zeros(weight.shape, np.float32) for weight in self.weights)
            return [get_variable(f"{name}/{kind}_{i}", z, False) for i, z in enumerate(zeros)]

        # int64, since TensorFlow keeps int32 variables off the GPU.
        self._count = get_variable(f"{name}/count", np.zeros((), np.int64), False)
        self._first, self._second = moments("first"), moments("second")
        self.variables = [self._count, *self._first, *self._second]

    def apply(self, gradients: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> None:
        count = tf.cast(self._count.assign_add(1), tf.float32)
        step_size = learning_rate / _unbias(self._FIRST_DECAY, count)
        second_scale = tf.math.rsqrt(_unbias(self._SECOND_DECAY, count))
        slots = zip(self.weights, gradients, self._first, self._second, strict=True)
        for weight, gradient, first_slot, second_slot in slots:
            first = first_slot + (1 - self._FIRST_DECAY) * (gradient - first_slot)
            second = second_slot + (1 - self._SECOND_DECAY) * (tf.square(gradient) - second_slot)
            first_slot.assign(first)
            second_slot.assign(second)
            weight.assign_sub(step_size * first / (tf.sqrt(second) * second_scale + self._epsilon))


def _unbias(decay: float, count: tf.Tensor) -> tf.Tensor:
    """1 - decay ** count, without float32's loss of digits at a small count."""
    return -tf.math.expm1(count * float(np.log(decay)))
