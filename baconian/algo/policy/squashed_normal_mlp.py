"""A Gaussian policy that tanh keeps inside a bounded Box. B is the number of rows."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from baconian.algo.networks.mlp_owner import Layers
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.common.checks import typechecked
from baconian.core.env import EnvSpec
from baconian.tf import draws

tfb, tfd = tfp.bijectors, tfp.distributions

_LOG_DEVIATION_RANGE = (-5.0, 2.0)
_LARGEST_SQUASHED = 1 - 1e-6
_QUADRATURE_POINTS = 200


class SquashedNormalMLPPolicy(StochasticMLPPolicy):
    """The last layer gives the mean of each of the A entries, and then their log-deviations."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        input_norm: Any = None,
        reuse: bool = False,
    ) -> None:
        super().__init__(env_spec, name=name)
        self.box = self.float_box()
        if not self.box.is_bounded_at.all():
            raise self.unsupported("bounded")
        self._centre, self._half_width = self.box.centre_and_half_width
        sizes = (env_spec.flat_obs_dim, 2 * env_spec.flat_action_dim)
        with self.building(name_scope, reuse):
            self.build_network("squashed_normal_mlp_policy", sizes, mlp_config, [input_norm])
            self.build_calls()

    def sample_with_log_prob(
        self, states: tf.Tensor, key: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Actions [B, A] through which gradients flow, and their log-densities [B].

        The densities are in units where each action spans [-1, 1].
        """
        mean, deviation = _mean_and_deviation(self.network(states))
        raw = mean + deviation * draws.normal(tf.shape(mean), key)
        # From before the squashing, since an action on its bound cannot be traced back.
        log_probs = tfd.Normal(mean, deviation).log_prob(raw)
        log_probs -= tfb.Tanh().forward_log_det_jacobian(raw)
        return self._squashed(raw), tf.reduce_sum(log_probs, axis=1)

    def choose(self, states: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        if key is None:
            return self._squashed(_mean_and_deviation(self.network(states))[0])
        return self.sample_with_log_prob(states, key)[0]

    def with_noise(
        self, states: tf.Tensor, noise: tf.Tensor, least_deviation: Any = 0.0
    ) -> tf.Tensor:
        """Actions [B, A], for standard normal `noise` in place of a draw."""
        mean, deviation = _mean_and_deviation(self.network(states))
        return self._squashed(mean + tf.maximum(deviation, least_deviation) * noise)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        reach = _LARGEST_SQUASHED * self._half_width  # The density on a bound is not finite.
        return np.clip(super().encode_actions(actions), self._centre - reach, self._centre + reach)

    def entropies(self) -> tf.Tensor:
        """The Gaussian's, and the mean log-slope of the squashing, which has no closed form."""
        gaussian = self.own_distribution.distribution
        points, weights = np.array(np.polynomial.hermite_e.hermegauss(_QUADRATURE_POINTS), "f")
        raw = gaussian.mean()[..., None] + gaussian.stddev()[..., None] * points
        log_slopes = tfb.Tanh().forward_log_det_jacobian(raw) * (weights / weights.sum())
        stretch = np.log(self._half_width).sum()
        return gaussian.entropy() + tf.reduce_sum(log_slopes, axis=[1, 2]) + stretch

    def divergences(self, other: Distribution) -> tf.Tensor:
        if not isinstance(other, tfd.TransformedDistribution):
            return super().divergences(other)
        # Squashing both alike leaves it as it is.
        return self.own_distribution.distribution.kl_divergence(other.distribution)

    def _squashed(self, raw: tf.Tensor) -> tf.Tensor:
        return self._centre + self._half_width * tf.tanh(raw)

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        normal = tfd.Independent(tfd.Normal(*_mean_and_deviation(outputs)), 1)
        squash = tfb.Chain([tfb.Shift(self._centre), tfb.Scale(self._half_width), tfb.Tanh()])
        return tfd.TransformedDistribution(normal, squash)


def _mean_and_deviation(outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    mean, raw = tf.split(outputs, 2, axis=1)
    low, high = _LOG_DEVIATION_RANGE
    # A smooth bound, since a clipped deviation would get no gradient to come back by.
    return mean, tf.exp(low + (high - low) * tf.sigmoid(raw + np.log(-low / high, dtype="f")))
