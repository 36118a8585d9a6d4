"""A Gaussian policy whose covariance depends on the state. B is the number of rows."""

import math

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from baconian.algo.maths.gaussians import Gaussian
from baconian.algo.networks.mlp_owner import Layers
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Parts, Role, Signature
from baconian.core.env import EnvSpec

_LEAST_DEVIATION = 1e-3  # as a share of `action_std`


class MultivariateNormalMLPPolicy(StochasticMLPPolicy):
    """For Box actions of A entries, in units where each bounded one spans [-1, 1].

    The last layer gives A means, the A diagonal entries of the covariance's Cholesky factor, and
    with `full_covariance` the entries below them, as multiples of the diagonal one in their column.
    Outputs of 0 give independent entries of deviation `action_std`.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        full_covariance: bool = True,
        action_std: float = 0.5,
        reuse: bool = False,
    ) -> None:
        super().__init__(env_spec, name=name)
        if not 0 < action_std < math.inf:
            raise InappropriateParameterSetting(f"action_std must be above 0, not {action_std}.")
        self.box = self.float_box()
        self._is_full, self._action_std = full_covariance, float(action_std)
        sizes = (env_spec.flat_obs_dim, self.output_size(self.action_width, full_covariance))
        with self.building(name_scope, reuse):
            self.build_network("multivariate_normal_mlp_policy", sizes, mlp_config, ())
            self.build_calls()

    @staticmethod
    def output_size(actions: int, full_covariance: bool = True) -> int:
        """The units that the last layer needs, for an action of that many entries."""
        return 2 * actions + (math.comb(actions, 2) if full_covariance else 0)

    def gaussian(self, states: tf.Tensor) -> Gaussian:
        """The distribution at `states` [B, O], in the environment's units and before clipping."""
        return self._gaussian_from(self.network(states))

    def choose(self, states: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        gaussian = self.gaussian(states)
        return gaussian.mean if key is None else gaussian.sample(1, key)[:, 0]

    def declare_state(self) -> Parts:
        units = Signature(Role.MODEL, action_std=self._action_std)
        return {**super().declare_state(), "units": units}

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        return tfp.distributions.MultivariateNormalTriL(*self._gaussian_from(outputs))

    def _gaussian_from(self, outputs: tf.Tensor) -> Gaussian:
        size = self.action_width
        centre, half_width = self.box.centre_and_half_width
        mean, raw, below = tf.split(outputs, [size, size, -1], axis=1)
        growth = _LEAST_DEVIATION + (1 - _LEAST_DEVIATION) * tf.nn.softplus(raw) / math.log(2)
        triangle = tf.eye(size)
        if self._is_full and size > 1:
            cells = np.eye(size * size, dtype=np.float32)[np.tri(size, k=-1, dtype=bool).ravel()]
            triangle += tf.reshape(tf.matmul(below, cells), [-1, size, size])
        factor = triangle * growth[:, None, :] * (self._action_std * half_width[:, None])
        return Gaussian(centre + half_width * mean, factor)
