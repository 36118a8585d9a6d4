"""A diagonal Gaussian policy for Box actions."""

from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp

from baconian.algo.maths import losses
from baconian.algo.maths.gaussians import clipped_log_likelihood
from baconian.algo.networks.mlp_owner import Layers
from baconian.algo.policy.log_variance import LogVariance
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.common.checks import typechecked
from baconian.common.state import Parts, Role, Signature
from baconian.core.env import EnvSpec
from baconian.tf import draws

__all__ = ["NormalDistributionMLPPolicy"]

tfd = tfp.distributions


class NormalDistributionMLPPolicy(StochasticMLPPolicy):
    """The network gives the mean. The log-variance is learned, and the same in every state.

    With `scale_actions`, both are in units where each bounded action spans [-1, 1]. The
    log-variance is the sum of `log_var_speed` rows of variables, so that Adam moves it that many
    times as fast; by default there are 10 rows for each 48 units of the last hidden layer.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        input_norm: Any = None,
        output_norm: Any = None,
        output_low: Any = None,
        output_high: Any = None,
        reuse: bool = False,
        *,
        scale_actions: bool = False,
        log_var_speed: int | None = None,
    ) -> None:
        super().__init__(env_spec, name=name)
        self.box = self.float_box()
        self._scaling = self.box.centre_and_half_width if scale_actions else None
        sizes = (env_spec.flat_obs_dim, env_spec.flat_action_dim)
        norms = (input_norm, output_norm, output_low, output_high)
        with self.building(name_scope, reuse):
            self.build_network("normal_distribution_mlp_policy", sizes, mlp_config, norms)
            if log_var_speed is None:
                log_var_speed = max(1, 10 * self.network.widths[-2] // 48)
            self._log_variance = LogVariance(self.parameters, log_var_speed, sizes[1])
            self.build_calls()
            normal = self.own_distribution.distribution
            self.mean_output, self.stddev_output = normal.loc, normal.scale
            self.logvar_output = tf.math.log(tf.square(self.stddev_output))

    def set_log_variance(self, log_variance: float) -> None:
        self._log_variance.set(log_variance)

    def log_likelihood(self, distribution: Distribution, actions: tf.Tensor) -> tf.Tensor:
        return clipped_log_likelihood(distribution.distribution, actions, self.box)

    def overshoot(self, distribution: Distribution) -> tf.Tensor:
        return losses.overshoot(distribution.mean(), self.box)

    def declare_state(self) -> Parts:
        units = Signature(Role.MODEL, scale_actions=self._scaling is not None)
        return {**super().declare_state(), "units": units}

    def choose(self, states: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        # The draw that the distribution would make, without its broadcasts and reshapes.
        if key is None:
            return self._mean_and_deviation(self.network(states))[0]
        shape = [states.shape[0] or tf.shape(states)[0], self.action_width]
        return self.with_noise(states, draws.normal(shape, key))

    def with_noise(self, states: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        """Actions [B, A], for standard normal `noise` in place of a draw."""
        mean, deviation = self._mean_and_deviation(self.network(states))
        return noise * deviation + mean

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        return tfd.Independent(tfd.Normal(*self._mean_and_deviation(outputs)), 1)

    def _mean_and_deviation(self, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, deviation = outputs, self._log_variance.deviation()
        if self._scaling is None:
            return mean, deviation
        centre, half_width = self._scaling
        if (half_width != 1).any():
            mean, deviation = half_width * mean, half_width * deviation
        return centre + mean if centre.any() else mean, deviation
