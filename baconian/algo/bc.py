"""Behaviour cloning."""

from typing import Any

import tensorflow as tf

from baconian.algo.learners.acting import Sight
from baconian.algo.learners.default_networks import default_stochastic_policy
from baconian.algo.learners.fixed_data_algo import FixedDataAlgo
from baconian.algo.learners.replay_update import Logs
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.tf.calls import Tensors


class BC(FixedDataAlgo):
    """Makes the data's actions as likely as it can, whatever they earned (Pomerleau, 1988)."""

    template = "bc"

    def build(self) -> None:
        networks = self.learner.networks
        self.actor = default_stochastic_policy(networks.feature_spec, self.config, self.name)
        networks.add("actor", self.actor)
        self.descend = self.learner.add_descent("actor", [self.actor, self.encode], "actor_lr")

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        return self.actor.propose(self.encode(sight.states), key, sight.allowed), sight.memory

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        loss = self.descend(lambda: self.actor_loss(batch))
        return {"average_actor_loss": loss}, tf.zeros_like(batch.rewards)

    def actor_loss(self, batch: Batch) -> tf.Tensor:
        """The mean of -log pi(a | s)."""
        surprise = self.actor.surprise(self.encode(batch.states), batch.actions, batch.allowed)
        penalty = self.encode.regularisation(batch.states, batch.weights)
        return losses.weighted_mean(surprise, batch.weights) + penalty

    def losses(self, batch: Batch, moment: Moment) -> Tensors:
        return {"actor_loss": self.actor_loss(batch)}

    def answers(self) -> dict[str, Any]:
        return self.actor.answers()
