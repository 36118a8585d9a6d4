"""The temporal-difference loss and the gradient step that an algorithm's settings describe."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from baconian.algo.maths import losses
from baconian.config.dict_config import DictConfig
from baconian.tf.optimizers import Adam, clip_by_global_norm, gradients_of


def td_loss(errors: tf.Tensor, weights: tf.Tensor, config: DictConfig) -> tf.Tensor:
    terms = losses.huber(errors) if config("loss") == "huber" else tf.square(errors)
    mean = losses.weighted_mean(terms, weights)
    if config("loss_reduction") == "mean":
        return mean
    return mean * tf.reduce_sum(tf.cast(weights > 0, tf.float32))


class Descent:
    """Adam for `weights`. Gradients are limited by variable, then by entry, then all together."""

    def __init__(
        self,
        name: str,
        weights: Sequence[tf.Variable],
        config: DictConfig,
        variable_norm: float | None = None,
        norm: float | None = None,
    ) -> None:
        self._adam = Adam(name, weights, config("adam_epsilon"), join_small=True)
        self._variable_norm = variable_norm
        self._entry_limit, self._norm = config("max_grad_value"), norm or config("max_grad_norm")
        self.variables = self._adam.variables

    def __call__(self, loss_of: Callable[[], Any], rate: tf.Tensor) -> Any:
        """One step down `loss_of()`, a loss or a tuple that starts with one, which is returned."""
        outputs, gradients = gradients_of(loss_of, self._adam.weights)
        if self._variable_norm is not None:
            gradients = [clip_by_global_norm([each], self._variable_norm)[0] for each in gradients]
        self._adam.apply(gradients, rate, self._clipped)
        return outputs

    def _clipped(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        if limit := self._entry_limit:
            gradients = [tf.clip_by_value(each, -limit, limit) for each in gradients]
        return clip_by_global_norm(gradients, self._norm) if self._norm else gradients
