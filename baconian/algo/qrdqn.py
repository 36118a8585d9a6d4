"""Quantile regression DQN. B is the number of rows, N of whole actions, and M of quantiles."""

import tensorflow as tf

from baconian.algo.dqn import DQN
from baconian.algo.maths import heads, losses
from baconian.algo.memory.rows import Batch
from baconian.algo.value_func import DiscreteMLPQValueFunction
from baconian.common.error import WrongTypeError


class QRDQN(DQN):
    """QR-DQN (Dabney et al., 2018): it learns quantiles of the return, and acts by their mean."""

    template = default_name = "qrdqn"
    q_value_func: DiscreteMLPQValueFunction
    target_q_value_func: DiscreteMLPQValueFunction

    def build(self) -> None:
        if not isinstance(self.q_value_func, DiscreteMLPQValueFunction):
            raise WrongTypeError(f"{self.name} needs a DiscreteMLPQValueFunction.")
        super().build()

    def targets(self, batch: Batch) -> tf.Tensor:
        """[B, M]: r + gamma z, for each of the target network's quantiles z at DQN's a'."""
        features = self.target_encode(batch.next_states)
        quantiles = self.target_q_value_func.action_quantiles(features)  # [B, N, M]
        best = self.next_actions(batch, tf.reduce_mean(quantiles, axis=2))
        return heads.backed_up(batch.rewards, batch.discounts, losses.at_actions(quantiles, best))

    def value_loss(self, batch: Batch, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        of_all = self.q_value_func.action_quantiles(self.encode(batch.states))
        quantiles = losses.at_actions(of_all, self.actions.places_of(batch.actions))  # [B, M]
        terms = quantiles.shape[1] * heads.quantile_huber(quantiles, targets)  # a sum over the M
        return losses.weighted_mean(terms, batch.weights), heads.mean_of(quantiles)
