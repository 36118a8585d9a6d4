"""Diagonal Gaussians, from tensors of means [B, A] and of variances [A] or [B, A]."""

import tensorflow as tf
import tensorflow_probability as tfp

__all__ = ["entropy", "kl", "log_prob", "prob", "sample"]


def kl(
    mean_p: tf.Tensor, var_p: tf.Tensor, mean_q: tf.Tensor, var_q: tf.Tensor, dims: int
) -> tf.Tensor:
    """The mean over the batch of KL(p || q)."""
    return tf.reduce_mean(_gaussian(mean_p, var_p).kl_divergence(_gaussian(mean_q, var_q)))


def log_prob(variable_ph: tf.Tensor, mean_p: tf.Tensor, var_p: tf.Tensor) -> tf.Tensor:
    return _gaussian(mean_p, var_p).log_prob(variable_ph)


def prob(variable_ph: tf.Tensor, mean_p: tf.Tensor, var_p: tf.Tensor) -> tf.Tensor:
    return tf.exp(log_prob(variable_ph, mean_p, var_p))


def entropy(mean_p: tf.Tensor, var_p: tf.Tensor, dims: int) -> tf.Tensor:
    """The mean over the batch. It does not depend on `mean_p`, which need not be fed."""
    return tf.reduce_mean(_gaussian(tf.zeros_like(var_p), var_p).entropy())


def sample(mean_p: tf.Tensor, var_p: tf.Tensor, dims: int) -> tf.Tensor:
    return _gaussian(mean_p, var_p).sample()


def _gaussian(mean: tf.Tensor, variance: tf.Tensor) -> tfp.distributions.Distribution:
    return tfp.distributions.Independent(tfp.distributions.Normal(mean, tf.sqrt(variance)), 1)
