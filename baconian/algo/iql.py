"""Implicit Q-learning. B is the number of rows."""

from typing import Any, ClassVar

import tensorflow as tf

from baconian.algo.learners.actor_critic import ActorCritic, lowest_value
from baconian.algo.learners.default_networks import (
    default_stochastic_policy,
    default_value_function,
)
from baconian.algo.learners.fixed_data_algo import FixedDataAlgo
from baconian.algo.learners.replay_update import Logs
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.value_func import DiscreteMLPQValueFunction, MLPQValueFunction
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors


class IQL(FixedDataAlgo, ActorCritic):
    """IQL (Kostrikov et al., 2022), which never values an action that the data lacks."""

    template = "iql"
    actor_kinds: ClassVar[tuple[type, ...]] = (StochasticMLPPolicy,)
    critic_kinds: ClassVar[tuple[type, ...]] = (MLPQValueFunction, DiscreteMLPQValueFunction)

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        return default_stochastic_policy(spec, config, owner)

    def build(self) -> None:
        super().build()
        networks = self.learner.networks
        self.state_value = default_value_function(networks.feature_spec, self.config, self.name)
        networks.add("state_value", self.state_value)
        self.descend_value = self.learner.add_descent("value", [self.state_value], "critic_lr")

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        features, q = self.encode(batch.states), self.data_values(batch)
        value_loss = self.descend_value(lambda: self.value_loss(features, q, batch.weights))
        emphases = self.emphases(q - self.state_value(features), batch.weights)
        actor_loss = self.descend_actor(lambda: self.actor_loss(features, emphases, batch))
        fit = self.fit_critics(batch, self.targets(batch))
        logs = {"average_value_loss": value_loss, "average_actor_loss": actor_loss}
        return logs | {"average_critic_loss": fit.loss, "mean_q": fit.mean_q}, fit.errors

    def data_values(self, batch: Batch) -> tf.Tensor:
        """[B]: q, the lowest target's value of the data's own action."""
        features, actions = self.target_encode(batch.states), self.flat_actions(batch.actions)
        return lowest_value(self.target_critics, features, actions)

    def value_loss(self, features: tf.Tensor, q: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """Least where V(s) is a high expectile of q."""
        terms = losses.expectile(q - self.state_value(features), self.settings["expectile"])
        return losses.weighted_mean(terms, weights)

    def emphases(self, advantages: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """[B]: min(exp(beta A), max_weight), with A in units of its root mean square.

        In that unit one beta suits dense and sparse rewards alike.
        """
        size = tf.sqrt(losses.normalised_mean(tf.square(advantages), weights))
        exponents = self.settings["beta"] * tf.math.divide_no_nan(advantages, size)
        return tf.exp(tf.minimum(exponents, tf.math.log(self.settings["max_weight"])))

    def actor_loss(self, features: tf.Tensor, emphases: tf.Tensor, batch: Batch) -> tf.Tensor:
        """The mean of -emphasis log pi(a | s)."""
        surprise = self.actor.surprise(features, batch.actions, batch.allowed)
        loss = losses.weighted_mean(emphases * surprise, batch.weights)
        return loss + self.actor.regularisation()

    def targets(self, batch: Batch) -> tf.Tensor:
        """[B]: r + gamma V(s')."""
        return batch.rewards + batch.discounts * self.state_value(self.encode(batch.next_states))

    def losses(self, batch: Batch, moment: Moment) -> Tensors:
        features, q = self.encode(batch.states), self.data_values(batch)
        emphases = self.emphases(q - self.state_value(features), batch.weights)
        return {
            "value_loss": self.value_loss(features, q, batch.weights),
            "actor_loss": self.actor_loss(features, emphases, batch),
            "critic_loss": self.critics_loss(batch, self.targets(batch))[0],
        }

    def answers(self) -> dict[str, Any]:
        """A state's value is V's, as the critics know only the data's actions."""
        own = {"value": lambda obs, _: self.state_value.forward(obs)[:, 0]}
        return super().answers() | own | self.actor.answers()
