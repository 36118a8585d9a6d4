"""A policy for a Dict or Tuple of actions, whose parts are drawn independently.

B is the number of rows, K of an action's numbers, C of the continuous ones, and M of the options.
"""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from baconian.algo.maths import choices, losses
from baconian.algo.maths.gaussians import clipped_log_likelihood
from baconian.algo.networks.mlp_owner import Layers
from baconian.algo.policy.log_variance import LogVariance
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.common.checks import typechecked
from baconian.common.choices import Choices
from baconian.common.spaces import Box, Space
from baconian.config.action_kinds import kind_of
from baconian.core.env import EnvSpec
from baconian.tf import draws

tfd = tfp.distributions


class Mixture(NamedTuple):
    """A Normal [B, C] and a Categorical [B, K - C] side by side. Either may be an empty tuple."""

    normal: Any
    categorical: Any

    def entropy(self) -> tf.Tensor:
        return _sum_of_rows(part.entropy() for part in self if not isinstance(part, tuple))

    def kl_divergence(self, other: "Mixture") -> tf.Tensor:
        pairs = zip(self, other, strict=True)
        return _sum_of_rows(p.kl_divergence(q) for p, q in pairs if not isinstance(p, tuple))


class MixedMLPPolicy(StochasticMLPPolicy):
    """The last layer gives the C means, as if each spanned [-1, 1], and then the M logits."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        reuse: bool = False,
        *,
        log_var_speed: int = 1,
    ) -> None:
        super().__init__(env_spec, name=name)
        space, self._choices = self.action_space, env_spec.choices
        if kind_of(space) != "mixed":
            raise self.unsupported("Dict or Tuple")
        self._continuous = np.setdiff1d(range(space.number_count), self._choices.columns)
        boxes = [leaf.flat_bounds for leaf in space.leaves if isinstance(leaf, Box)]
        self._box = Box(*np.hstack(boxes)) if boxes else None
        sizes = (env_spec.flat_obs_dim, self.output_size(space))
        with self.building(name_scope, reuse):
            self.build_network("mixed_mlp_policy", sizes, mlp_config, ())
            self._log_variance = LogVariance(self.parameters, log_var_speed, len(self._continuous))
            self.build_calls()

    @staticmethod
    def output_size(space: Space) -> int:
        own = Choices(space)
        return space.number_count - len(own.sizes) + own.width

    def outputs(self, states: tf.Tensor, allowed: tf.Tensor | None = None) -> tf.Tensor:
        if allowed is not None:
            allowed = tf.pad(allowed, [[0, 0], [len(self._continuous), 0]], constant_values=True)
        return choices.masked(self.network(states), allowed)

    def distribution_from(self, outputs: tf.Tensor) -> Mixture:
        means, logits = self._split(outputs)
        normal = categorical = ()
        if self._box is not None:
            centre, half_width = self._box.centre_and_half_width
            normal = tfd.Normal(
                centre + half_width * means, half_width * self._log_variance.deviation()
            )
        if self._choices.width:
            categorical = tfd.Categorical(
                choices.by_entry(logits, self._choices.sizes), dtype=tf.float32
            )
        return Mixture(normal, categorical)

    def chosen_from(self, outputs: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        (normal, categorical), parts = self.distribution_from(outputs), []
        if self._box is not None:
            noise = 0.0 if key is None else draws.normal(tf.shape(normal.loc), key)
            parts.append(normal.loc + normal.scale * noise)
        if self._choices.width:
            parts.append(choices.drawn(categorical.logits, key, stream=1))
        order = np.argsort([*self._continuous, *self._choices.columns])
        return tf.gather(tf.concat(parts, axis=1), order, axis=1)

    def log_likelihood(self, distribution: Mixture, actions: tf.Tensor) -> tf.Tensor:
        terms = []
        if self._box is not None:
            amounts = tf.gather(actions, self._continuous, axis=1)
            terms.append(clipped_log_likelihood(distribution.normal, amounts, self._box)[:, None])
        if self._choices.width:
            options = tf.gather(actions, self._choices.columns, axis=1)
            terms.append(distribution.categorical.log_prob(options))
        return _sum_of_rows(terms)

    def log_densities(self) -> tf.Tensor:
        return self.log_likelihood(self.own_distribution, self.action_input)

    def probabilities(self, outputs: tf.Tensor) -> tf.Tensor:
        return choices.probabilities(self._split(outputs)[1], self._choices.sizes)

    def overshoot(self, distribution: Mixture) -> tf.Tensor | float:
        return 0.0 if self._box is None else losses.overshoot(distribution.normal.loc, self._box)

    def set_log_variance(self, log_variance: float) -> None:
        self._log_variance.set(log_variance)

    def _split(self, outputs: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(outputs, [len(self._continuous), self._choices.width], axis=1)


def _sum_of_rows(parts: Any) -> tf.Tensor:
    return tf.add_n([tf.reduce_sum(part, axis=1) for part in parts])
