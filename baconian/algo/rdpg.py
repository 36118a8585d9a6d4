"""Recurrent policy gradients (Heess et al., 2015): deterministic, and through a sampled action."""

from typing import Any

import tensorflow as tf

from baconian.algo.learners.default_networks import default_squashed_policy
from baconian.algo.learners.noisy_actor import NoisyActorCritic
from baconian.algo.learners.recurrent_actor_critic import Recall, RecurrentActorCritic, ValueOf
from baconian.algo.learners.temperature import Temperature
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.policy import SquashedNormalMLPPolicy
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors


class RDPG(RecurrentActorCritic, NoisyActorCritic):
    """DDPG with memory."""

    template = default_name = "rdpg"

    def next_actions(self, features: tf.Tensor, moment: Moment) -> tf.Tensor:
        return self.target_actor(features)

    def improve_actor(
        self, recall: Recall, value_of: ValueOf, batch: Batch, moment: Moment
    ) -> Tensors:
        def loss_of() -> tf.Tensor:
            gain = losses.weighted_mean(value_of(self.actor(recall())), batch.weights)
            return self.actor.regularisation() - gain

        return {"average_actor_loss": self.descend_actor(loss_of)}


class RSVG(RecurrentActorCritic):
    """RSVG(0): the critic's gradient reaches a Gaussian actor through the action that it drew."""

    template = default_name = "rsvg"
    actor_kinds = (SquashedNormalMLPPolicy,)

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        return default_squashed_policy(spec, config, owner)

    def build(self) -> None:
        super().build()
        self.temperature = Temperature(self)

    def next_actions(self, features: tf.Tensor, moment: Moment) -> tf.Tensor:
        return self.target_actor.choose(features, moment.new_key())

    def improve_actor(
        self, recall: Recall, value_of: ValueOf, batch: Batch, moment: Moment
    ) -> Tensors:
        temperature = self.temperature.value()

        def loss_of() -> tuple[tf.Tensor, tf.Tensor]:
            actions, log_probs = self.actor.sample_with_log_prob(recall(), moment.new_key())
            gain = losses.weighted_mean(value_of(actions) - temperature * log_probs, batch.weights)
            entropy = -losses.normalised_mean(log_probs, batch.weights)
            return self.actor.regularisation() - gain, entropy

        loss, entropy = self.descend_actor(loss_of)
        self.temperature.tune(entropy)
        return {"average_actor_loss": loss, "entropy": entropy, "temperature": temperature}
