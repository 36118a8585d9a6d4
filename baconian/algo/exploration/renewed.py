"""Bonuses that follow what is rare in replay now. B is the number of steps."""

from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from baconian.algo.exploration.bonus import ExplorationBonus
from baconian.algo.maths import losses
from baconian.algo.networks.descent import Descent
from baconian.algo.networks.mlp_owner import rows_placeholder
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall, Tensors
from baconian.tf.mlp import MLP
from baconian.tf.optimizers import Adam
from baconian.tf.variables import get_variable

if TYPE_CHECKING:
    from baconian.algo.memory.rows import Batch

_MEAN_DECAY = 0.99


class RenewedBonus(ExplorationBonus):
    """min(root of a step's error / running mean of that root in replay - 1, 2).

    So it is about 0 on average, and makes an episode's end neither tempting nor feared. A subclass
    implements `errors`, and calls `build` with the network that learns to lower them.
    """

    is_renewed = True

    def __init__(self, env_spec: EnvSpec, lr_share: float, weight_decay: float, name: str) -> None:
        super().__init__(env_spec, name)
        self._lr_share, self._weight_decay = lr_share, weight_decay

    def errors(self, states: tf.Tensor, next_states: tf.Tensor) -> tf.Tensor:
        """[B], none of them below 0."""
        raise NotImplementedError

    def build(self, trained: MLP) -> None:
        with self.workspace.active(), tf.compat.v1.variable_scope(self.name):
            self._adam = Adam("adam", trained.variables, join_small=True)
            # 0 until the first update.
            self._mean_root = get_variable("mean_root", np.array(0, np.float32), False)
            size = self.env_spec.flat_obs_dim
            states = [rows_placeholder(size, "state"), rows_placeholder(size, "next_state")]
            self._evaluate = GraphCall(states, [self.renewed(*states)])
        self.variables += [*trained.variables, *self._adam.variables, self._mean_root]

    def compute(self, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        return self._evaluate(states, next_states)[0]

    def renewed(self, states: tf.Tensor, next_states: tf.Tensor) -> tf.Tensor:
        ratios = _roots(self.errors(states, next_states)) / self._mean_root
        return tf.where(self._mean_root > 0, tf.minimum(ratios - 1, 2.0), 0.0)

    def learn(self, batch: "Batch", key: tf.Tensor, value_lr: tf.Tensor) -> Tensors:
        def loss_of() -> tuple[tf.Tensor, tf.Tensor]:
            errors = self.errors(batch.states, batch.next_states)
            # The penalty makes the network forget, so a step's error stays high while it is rare.
            penalty = tf.add_n([tf.reduce_sum(tf.square(each)) for each in self._adam.weights])
            loss = losses.normalised_mean(errors, batch.weights) + self._weight_decay * penalty
            return loss, errors

        loss, errors = Descent(self._adam, lambda: self._lr_share * value_lr)(loss_of)
        latest = losses.normalised_mean(_roots(errors), batch.weights)
        running = _MEAN_DECAY * self._mean_root + (1 - _MEAN_DECAY) * latest
        self._mean_root.assign(tf.where(self._mean_root > 0, running, latest))
        return {"bonus_loss": loss}


def _roots(errors: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.maximum(errors, 0.0))  # Rounding can take an error just below 0.
