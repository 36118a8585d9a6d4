"""Policies for Discrete, MultiDiscrete and MultiBinary actions."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from baconian.algo.networks.mlp_owner import Layers
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.common.checks import typechecked
from baconian.common.error import StateOrActionOutOfBoundError
from baconian.common.spaces import Discrete, MultiBinary, MultiDiscrete
from baconian.core.env import EnvSpec

tfd = tfp.distributions

_IMPOSSIBLE = -1e9  # A logit of minus infinity would make gradients NaN.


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
        self._sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
        self._start = space.start
        sizes = (env_spec.flat_obs_dim, env_spec.flat_action_dim)
        with self.building(name_scope, reuse):
            self.build_network("categorical_mlp_policy", sizes, mlp_config, ())
            self.build_calls()

    def propose(self, states: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        return self.choose(states, key) + np.ravel(self._start).astype(np.float32)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        choices = super().encode_actions(actions - self._start)
        if ((choices < 0) | (choices >= self._sizes)).any():
            raise StateOrActionOutOfBoundError(f"An action lies outside {self.action_space}.")
        return choices

    def decode_actions(self, rows: np.ndarray) -> np.ndarray:
        return super().decode_actions(rows) + self._start

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        widest = int(self._sizes.max())
        if (self._sizes < widest).any():
            parts = tf.split(outputs, self._sizes.tolist(), axis=1)
            paddings = ([[0, 0], [0, widest - size]] for size in self._sizes.tolist())
            padded = zip(parts, paddings, strict=True)
            outputs = tf.concat([tf.pad(*pair, constant_values=_IMPOSSIBLE) for pair in padded], 1)
        logits = tf.reshape(outputs, [-1, len(self._sizes), widest])  # [B, K, choices]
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

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        return tfd.Independent(tfd.Bernoulli(outputs, dtype=tf.float32), 1)
