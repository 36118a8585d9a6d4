"""Losses and their statistics, as stateless functions of tensors. B is the number of samples.

`weights` [B] sum to 1, and are 0 for padding.
"""

import tensorflow as tf


def weighted_mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values * weights)


def weighted_variance(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return weighted_mean(tf.square(values - weighted_mean(values, weights)), weights)


def standardise(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """[B]: `values` with mean 0 and deviation 1, or all 0 if they are all equal."""
    # Without this shift, the rounding error in the mean of equal values would be blown up.
    shifted = values - values[0]
    centred = shifted - weighted_mean(shifted, weights)
    return tf.math.divide_no_nan(centred, tf.sqrt(weighted_variance(shifted, weights)))


def explained_variance(predictions: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """1 for perfect predictions, and 0 for a constant one or for constant targets."""
    total = weighted_variance(targets, weights)
    return tf.math.divide_no_nan(total - weighted_variance(targets - predictions, weights), total)


def clipped_surrogate_loss(
    ratios: tf.Tensor, advantages: tf.Tensor, below: tf.Tensor, above: tf.Tensor
) -> tf.Tensor:
    """[B]: -min(r A, clip(r, 1 - below, 1 + above) A), of Schulman et al. (2017)."""
    clipped = tf.clip_by_value(ratios, 1 - below, 1 + above)
    return -tf.minimum(ratios * advantages, clipped * advantages)


def kl_penalty(kl: tf.Tensor, beta: tf.Tensor, eta: tf.Tensor, kl_target: tf.Tensor) -> tf.Tensor:
    """beta KL + eta max(0, KL - 2 kl_target)², of Heess et al. (2017), for a batch's mean KL."""
    return beta * kl + eta * tf.square(tf.maximum(0.0, kl - 2 * kl_target))
