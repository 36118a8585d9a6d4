"""TD3 that keeps near the data's actions."""

import tensorflow as tf

from baconian.algo.ddpg import TD3
from baconian.algo.learners.default_networks import default_critic
from baconian.algo.learners.fixed_data_algo import FixedDataAlgo
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.value_func import MLPQValueFunction
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors

_LEAST_VALUE = 1e-8  # Data may hold no reward at all.


class TD3BC(FixedDataAlgo, TD3):
    """TD3+BC (Fujimoto and Gu, 2021)."""

    template, default_name = "td3-bc", "td3_bc"

    @classmethod
    def make_critic(cls, spec: EnvSpec, config: DictConfig, owner: str) -> MLPQValueFunction:
        """Normalised layers bound its values of actions that the data lacks (Ball et al., 2023)."""
        return default_critic(spec, config, owner, layer_norm=True)

    def improvement_loss(self, features: tf.Tensor, batch: Batch) -> tf.Tensor:
        """-alpha Q(s, mu(s)) / mean |Q| + (mu(s) - a)², where each action spans [-1, 1]."""
        actions, (_, half_width) = self.actor(features), self.actor.box.centre_and_half_width
        values = self.critic(features, actions)
        size = tf.stop_gradient(losses.normalised_mean(tf.abs(values), batch.weights))
        gaps = tf.reduce_mean(tf.square((actions - batch.actions) / half_width), axis=1)
        terms = gaps - self.settings["alpha"] * values / (size + _LEAST_VALUE)
        return losses.weighted_mean(terms, batch.weights) + self.actor.regularisation()

    def losses(self, batch: Batch, moment: Moment) -> Tensors:
        return {
            "critic_loss": self.critics_loss(batch, self.targets(batch, moment))[0],
            "actor_loss": self.improvement_loss(self.encode(batch.states), batch),
        }
