"""Gaussians with a full covariance, for compiled loops. B rows have M points of A entries each."""

import math
from typing import NamedTuple

import tensorflow as tf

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
