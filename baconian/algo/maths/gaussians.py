"""Gaussians with a full covariance, for compiled loops. B rows have M points of A entries each."""

import math
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_probability as tfp

from baconian.common.spaces import Box
from baconian.tf import draws


class Gaussian(NamedTuple):
    """`mean` is [B, A], and `factor` [B, A, A] the lower Cholesky factor of the covariance."""

    mean: tf.Tensor
    factor: tf.Tensor

    def sample(self, count: int, key: tf.Tensor) -> tf.Tensor:
        """[B, count, A]."""
        noise = draws.normal([tf.shape(self.mean)[0], count, self.mean.shape[1]], key)
        return self.mean[:, None] + tf.reduce_sum(noise[:, :, None] * self.factor[:, None], axis=3)

    def log_prob(self, points: tf.Tensor) -> tf.Tensor:
        """[B, M, A] to [B, M]."""
        distances = self._squared_lengths(points - self.mean[:, None])
        normaliser = self._log_volume() + 0.5 * self.mean.shape[1] * math.log(2 * math.pi)
        return -0.5 * distances - normaliser[:, None]

    def kl_to_mean(self, mean: tf.Tensor) -> tf.Tensor:
        """[B]: KL(self || other), where the other differs only in its `mean`."""
        return 0.5 * self._squared_lengths((mean - self.mean)[:, None])[:, 0]

    def kl_to_factor(self, factor: tf.Tensor) -> tf.Tensor:
        """[B]: KL(self || other), where the other differs only in its `factor`."""
        other = Gaussian(self.mean, factor)
        trace = tf.reduce_sum(other._squared_lengths(tf.transpose(self.factor, [0, 2, 1])), axis=1)
        return 0.5 * (trace - self.mean.shape[1]) + other._log_volume() - self._log_volume()

    def _log_volume(self) -> tf.Tensor:
        diagonal = tf.reduce_sum(self.factor * tf.eye(self.mean.shape[1]), axis=2)
        return tf.reduce_sum(tf.math.log(diagonal), axis=1)

    def _squared_lengths(self, offsets: tf.Tensor) -> tf.Tensor:
        """[B, M, A] to [B, M], in deviations."""
        solved = tf.linalg.triangular_solve(self.factor, tf.transpose(offsets, [0, 2, 1]))
        return tf.reduce_sum(tf.square(solved), axis=1)


def clipped_log_likelihood(normal: Any, actions: tf.Tensor, box: Box) -> tf.Tensor:
    """[B]: that of `actions` [B, A] which were clipped to `box`, as in Fujita and Maeda (2018).

    Every draw beyond a bound becomes that bound, so an action there has the probability of the
    whole tail. The Gaussian's density at the bound would bias the gradient.
    """
    low, high = box.flat_bounds
    at_low, at_high = actions <= low, actions >= high
    deviations = (actions - normal.loc) / normal.scale
    tails = tfp.distributions.Normal(0.0, 1.0).log_cdf(tf.where(at_high, -deviations, deviations))
    terms = tf.where(at_low | at_high, tails, normal.log_prob(actions))
    return tf.reduce_sum(tf.where(low < high, terms, 0.0), axis=1)
