"""Soft actor-critic. B is the number of rows."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from baconian.algo.learners.actor_critic import ActorCritic, lowest_value
from baconian.algo.learners.default_networks import default_squashed_policy
from baconian.algo.learners.replay_update import Logs
from baconian.algo.learners.temperature import Temperature
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.policy import SquashedNormalMLPPolicy
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec


class SAC(ActorCritic):
    """SAC with a tuned temperature (Haarnoja et al., 2018)."""

    template = default_name = "sac"
    actor_kinds = (SquashedNormalMLPPolicy,)

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        return default_squashed_policy(spec, config, owner)

    def build(self) -> None:
        super().build()
        self.temperature = Temperature(self)

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        fit = self.fit_critics(batch, self.targets(batch, moment))
        actor_loss, entropy = self.descend_actor(
            lambda: self.actor_loss(fit.encoded, batch.weights, moment)
        )
        logs = {"average_critic_loss": fit.loss, "average_actor_loss": actor_loss}
        logs |= {"mean_q": fit.mean_q, "entropy": entropy, "temperature": self.temperature.value()}
        self.temperature.tune(entropy)
        return logs, fit.errors

    def targets(self, batch: Batch, moment: Moment) -> tf.Tensor:
        """[B]: r + gamma (Q'(s', a') - alpha log pi(a' | s')), with a' drawn from the actor."""
        states = batch.next_states
        actions, log_probs = self.actor.sample_with_log_prob(self.encode(states), moment.new_key())
        values = self.value_of(self.target_critics, self.target_encode(states), actions)
        return batch.rewards + batch.discounts * (values - self.temperature.value() * log_probs)

    def actor_loss(
        self, features: tf.Tensor, weights: tf.Tensor, moment: Moment
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of alpha log pi(a | s) - Q(s, a), and the entropy."""
        actions, log_probs = self.actor.sample_with_log_prob(features, moment.new_key())
        gains = (
            self.value_of(self.critics, features, actions) - self.temperature.value() * log_probs
        )
        loss = -losses.weighted_mean(gains, weights) + self.actor.regularisation()
        return loss, -losses.normalised_mean(log_probs, weights)

    def value_of(self, critics: Sequence[Any], states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """[B]: Q, from all of `critics`."""
        return lowest_value(critics, states, actions)
