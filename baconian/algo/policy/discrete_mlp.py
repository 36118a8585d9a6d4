"""Policies for Discrete, MultiDiscrete and MultiBinary actions."""

import tensorflow as tf
import tensorflow_probability as tfp

from baconian.algo.maths import choices
from baconian.algo.networks.mlp_owner import Layers
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.common.checks import typechecked
from baconian.common.spaces import Discrete, MultiBinary, MultiDiscrete
from baconian.core.env import EnvSpec

tfd = tfp.distributions

_CERTAIN = 1e4  # the logit of a bit that has one option left


class CategoricalMLPPolicy(StochasticMLPPolicy):
    """For Discrete and MultiDiscrete actions. The last layer has one logit for each choice."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        reuse: bool = False,
    ) -> None:
        super().__init__(env_spec, name=name)
        space = self.action_space
        if not isinstance(space, Discrete | MultiDiscrete):
            raise self.unsupported("Discrete or MultiDiscrete")
        self._sizes = env_spec.choices.sizes
        sizes = (env_spec.flat_obs_dim, env_spec.flat_action_dim)
        with self.building(name_scope, reuse):
            self.build_network("categorical_mlp_policy", sizes, mlp_config, ())
            self.build_calls()

    def outputs(self, states: tf.Tensor, allowed: tf.Tensor | None = None) -> tf.Tensor:
        return choices.masked(self.network(states), allowed)

    def chosen_from(self, outputs: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        return choices.drawn(choices.by_entry(outputs, self._sizes), key)

    def probabilities(self, outputs: tf.Tensor) -> tf.Tensor:
        return choices.probabilities(outputs, self._sizes)

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        logits = choices.by_entry(outputs, self._sizes)
        return tfd.Independent(tfd.Categorical(logits, dtype=tf.float32), 1)


class BernoulliMLPPolicy(StochasticMLPPolicy):
    """For MultiBinary actions. The last layer has one logit for each bit."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        reuse: bool = False,
    ) -> None:
        super().__init__(env_spec, name=name)
        if not isinstance(self.action_space, MultiBinary):
            raise self.unsupported("MultiBinary")
        sizes = (env_spec.flat_obs_dim, env_spec.flat_action_dim)
        with self.building(name_scope, reuse):
            self.build_network("bernoulli_mlp_policy", sizes, mlp_config, ())
            self.build_calls()

    def outputs(self, states: tf.Tensor, allowed: tf.Tensor | None = None) -> tf.Tensor:
        logits = self.network(states)
        if allowed is None:
            return logits
        return tf.where(allowed[:, 1::2], tf.where(allowed[:, ::2], logits, _CERTAIN), -_CERTAIN)

    def chosen_from(self, outputs: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        return choices.drawn(_by_option(outputs), key)

    def probabilities(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.nn.softmax(_by_option(outputs)), [-1, 2 * outputs.shape[1]])

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        return tfd.Independent(tfd.Bernoulli(outputs, dtype=tf.float32), 1)


def _by_option(logits: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.zeros_like(logits), logits], axis=2)
