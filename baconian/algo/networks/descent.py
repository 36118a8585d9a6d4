"""The one gradient step that every algorithm takes."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from baconian.algo.networks.mlp_owner import MLPOwner
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.exchange import ALONE, Exchange
from baconian.tf.optimizers import Adam, Momentum, clip_by_global_norm, gradients_of
from baconian.tf.workspace import current_workspace

Adjust = Callable[[list[tf.Tensor]], list[tf.Tensor]]


class Descent:
    """Moves the weights of `optimizer` down a loss, at the learning rate that `rate()` gives.

    `adjust` gets a gradient for each weight, and then `clip` gets them as the optimiser has joined
    them. The networks of `learning` are in training mode while the loss is worked out. With an
    `exchange`, the gradients are the mean of all the workers'.
    """

    def __init__(
        self,
        optimizer: Adam | Momentum,
        rate: Callable[[], tf.Tensor],
        adjust: Adjust = list,
        clip: Adjust = list,
        learning: Sequence[MLPOwner] = (),
        exchange: Exchange = ALONE,
    ) -> None:
        self._exchange = exchange
        self._optimizer, self._rate, self._adjust, self._clip = optimizer, rate, adjust, clip
        seed_for = current_workspace().scope.seed_for
        self._seeds = {
            owner.network: seed_for("training mode", owner.name) % 2**31
            for owner in learning
            if owner.network.has_training_mode
        }
        self.weights, self.variables = optimizer.weights, optimizer.variables

    def __call__(self, loss_of: Callable[[], Any]) -> Any:
        """One step down `loss_of()`, a loss or a tuple that starts with one, which is returned."""
        with contextlib.ExitStack() as modes:
            for network, seed in self._seeds.items():
                assert isinstance(self._optimizer, Adam)
                count = tf.cast(self._optimizer.count % 2**31, tf.int32)
                modes.enter_context(network.training(draws.shifted(tf.constant([0, seed]), count)))
            outputs, gradients = gradients_of(loss_of, self.weights)
        gradients = self._exchange.mean_tensors(gradients)
        self._optimizer.apply(self._adjust(gradients), self._rate(), self._clip)
        return outputs


def each_within(norm: float | None) -> Adjust:
    """Limits the norm of each weight's gradient."""
    if norm is None:
        return list
    return lambda gradients: [clip_by_global_norm([each], norm)[0] for each in gradients]


def all_within(config: DictConfig, norm: float | None) -> Adjust:
    """Limits each entry to `max_grad_value`, and then the joint norm to `norm` or the setting's."""
    limit, norm = config("max_grad_value"), norm or config("max_grad_norm")

    def clipped(gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        if limit:
            gradients = [tf.clip_by_value(each, -limit, limit) for each in gradients]
        return clip_by_global_norm(gradients, norm) if norm else gradients

    return clipped
