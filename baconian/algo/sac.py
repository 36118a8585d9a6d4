"""Soft actor-critic. B is the number of rows."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import tensorflow as tf

from baconian.algo.learners.acting import Sight
from baconian.algo.learners.actor_critic import ActorCritic, lowest_value
from baconian.algo.learners.default_networks import (
    default_squashed_policy,
    default_stochastic_policy,
)
from baconian.algo.learners.replay_update import Logs
from baconian.algo.learners.temperature import Temperature
from baconian.algo.maths import losses
from baconian.algo.maths.choices import masked
from baconian.algo.maths.noise import gaussian_noise
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.policy import CategoricalMLPPolicy, SquashedNormalMLPPolicy
from baconian.algo.value_func import DiscreteMLPQValueFunction, MLPQValueFunction
from baconian.common.spaces import Discrete
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec

_COLDEST = 1e-8  # A temperature of 0 then puts all the weight on the best action.


class SAC(ActorCritic):
    """SAC with a tuned temperature (Haarnoja et al., 2018), for bounded and Discrete actions."""

    template = default_name = "sac"
    actor_kinds: ClassVar[tuple[type, ...]] = (SquashedNormalMLPPolicy, CategoricalMLPPolicy)
    critic_kinds: ClassVar[tuple[type, ...]] = (MLPQValueFunction, DiscreteMLPQValueFunction)

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        if isinstance(spec.action_space, Discrete):
            return default_stochastic_policy(spec, config, owner)
        return default_squashed_policy(spec, config, owner)

    def build(self) -> None:
        super().build()
        self.temperature = Temperature(self)
        if isinstance(self.actor, SquashedNormalMLPPolicy):
            self.noise = gaussian_noise(self.actor.action_width, self.config("noise_colour"))

    def propose(self, features: tf.Tensor, sight: Sight, key: tf.Tensor | None) -> tf.Tensor:
        if sight.noise is None:
            return super().propose(features, sight, key)
        return self.actor.with_noise(features, sight.noise, self.settings["early_noise"])

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        fit = self.fit_critics(batch, self.targets(batch, moment))
        actor_loss, entropy = self.descend_actor(
            lambda: self.actor_loss(fit.encoded, batch, moment)
        )
        logs = {"average_critic_loss": fit.loss, "average_actor_loss": actor_loss}
        logs |= {"mean_q": fit.mean_q, "entropy": entropy, "temperature": self.temperature.value()}
        self.temperature.tune(entropy, self._share_of_choice(batch))
        return logs, fit.errors

    def targets(self, batch: Batch, moment: Moment) -> tf.Tensor:
        """[B]: r + gamma (Q'(s', a') - alpha log pi(a' | s')), with a' drawn from the actor."""
        states = batch.next_states
        features = (self.encode(states), self.target_encode(states))
        values, log_probs = self.outlook(self.target_critics, *features, batch.next_allowed, moment)
        return batch.rewards + batch.discounts * (values - self.target_temperature() * log_probs)

    def target_temperature(self) -> tf.Tensor | float:
        """The alpha of a target. RLPD drops it, lest entropy outweigh a demonstration's reward."""
        is_counted = self.config("entropy_in_target")
        is_counted = self.data_set is None if is_counted is None else is_counted
        return self.temperature.value() if is_counted else 0.0

    def actor_loss(
        self, features: tf.Tensor, batch: Batch, moment: Moment
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of alpha log pi(a | s) - Q(s, a), and the entropy."""
        if isinstance(self.actor, CategoricalMLPPolicy):
            return self.discrete_actor_loss(features, batch)
        values, log_probs = self.outlook(self.critics, features, features, batch.allowed, moment)
        gains = values - self.temperature.value() * log_probs
        loss = -losses.weighted_mean(gains, batch.weights) + self.actor.regularisation()
        return loss, -losses.normalised_mean(log_probs, batch.weights)

    def discrete_actor_loss(self, features: tf.Tensor, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The cross-entropy from softmax(Q / alpha) to pi, and the entropy.

        It has the same minimum as `actor_loss`, but its gradient does not vanish where pi is sure.
        """
        values, log_probs = self._of_each_choice(self.critics, features, features, batch.allowed)
        gaps = values - tf.reduce_max(masked(values, batch.allowed), axis=1, keepdims=True)
        logits = gaps / tf.maximum(self.temperature.value(), _COLDEST)
        wanted = tf.stop_gradient(tf.nn.softmax(masked(logits, batch.allowed)))
        loss = -losses.weighted_mean(tf.reduce_sum(wanted * log_probs, axis=1), batch.weights)
        entropies = -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=1)
        return loss + self.actor.regularisation(), losses.normalised_mean(entropies, batch.weights)

    def outlook(
        self,
        critics: Sequence[Any],
        for_actor: tf.Tensor,
        for_critics: tf.Tensor,
        allowed: tf.Tensor | None,
        moment: Moment,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """[B] each: Q(s, a) and log pi(a | s) for one draw, or their means if it is discrete.

        `targets` gives it the `target_critics`, and `actor_loss` the `critics`.
        """
        if not isinstance(self.actor, CategoricalMLPPolicy):
            actions, log_probs = self.actor.sample_with_log_prob(for_actor, moment.new_key())
            return self.value_of(critics, for_critics, actions), log_probs
        values, log_probs = self._of_each_choice(critics, for_actor, for_critics, allowed)
        shares = tf.exp(log_probs)
        return tf.reduce_sum(shares * values, axis=1), tf.reduce_sum(shares * log_probs, axis=1)

    def value_of(self, critics: Sequence[Any], states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """[B]: the lowest Q of `critics`. It serves both the targets and the actor's loss."""
        return lowest_value(critics, states, actions)

    def _of_each_choice(
        self, critics: Sequence[Any], for_actor: tf.Tensor, for_critics: tf.Tensor, allowed: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """[B, N] each: the lowest Q(s, a) and log pi(a | s), for all N discrete actions."""
        values = tf.reduce_min([critic.action_values(for_critics) for critic in critics], axis=0)
        return values, tf.nn.log_softmax(self.actor.outputs(for_actor, allowed))

    def _share_of_choice(self, batch: Batch) -> tf.Tensor | float:
        """The share of the highest entropy that masks leave within reach."""
        if batch.allowed is None or batch.allowed.shape[1] == 1:
            return 1.0
        highest = tf.math.log(tf.reduce_sum(tf.cast(batch.allowed, tf.float32), axis=1))
        return losses.normalised_mean(highest, batch.weights) / math.log(batch.allowed.shape[1])
