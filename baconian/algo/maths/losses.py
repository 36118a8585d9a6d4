"""Losses and their statistics, as stateless functions of tensors. B is the number of samples.

`weights` [B] are 0 for padding. They sum to 1, or under priorities to less.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.spaces import Box
from baconian.tf.gradients import custom_gradient


def weighted_mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """A loss from its terms `values` [B], and the `weights` of their batch."""
    return tf.reduce_sum(values * weights)


def normalised_mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The mean whatever the weights' sum, for a figure to log or to steer by."""
    return weighted_mean(values, weights) / tf.reduce_sum(weights)


def higher(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The maximum, which keeps a NaN where XLA's own may drop it."""
    return tf.where(tf.math.is_nan(first) | (first > second), first, second)


def weighted_variance(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return weighted_mean(tf.square(values - weighted_mean(values, weights)), weights)


def standardise(
    values: tf.Tensor, weights: tf.Tensor, joined: Callable[[tf.Tensor], tf.Tensor] = tf.identity
) -> tf.Tensor:
    """[B]: `values` with mean 0 and deviation 1, or all 0 if they are all equal.

    Where they are one of several equal parts, `joined` averages a number over the parts.
    """
    # Without this shift, the rounding error in the mean of equal values would be blown up.
    shifted = values - joined(values[0])
    centred = shifted - joined(weighted_mean(shifted, weights))
    variance = joined(weighted_mean(tf.square(centred), weights))
    return tf.math.divide_no_nan(centred, tf.sqrt(variance))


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


def huber(errors: tf.Tensor) -> tf.Tensor:
    """[B]: half the square of an error within ±1, and a straight line beyond."""
    sizes = tf.abs(errors)
    return tf.where(sizes < 1, 0.5 * tf.square(errors), sizes - 0.5)


def expectile(errors: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    """[B]: the square of target - estimate, times `level` if that is above 0, or else 1 - level."""
    return tf.where(errors > 0, level, 1 - level) * tf.square(errors)


def gaussian_loss(errors: tf.Tensor, log_variances: tf.Tensor) -> tf.Tensor:
    """For each error, its negative log-likelihood times its deviation (Seitzer et al., 2022).

    Without that weight, a network explains new data as noise, and is slow to fit its mean.
    """
    surprise = 0.5 * (tf.square(errors) * tf.exp(-log_variances) + log_variances)
    return surprise * tf.stop_gradient(tf.exp(0.5 * log_variances))


def gaussian_crps(errors: tf.Tensor, log_variances: tf.Tensor) -> tf.Tensor:
    """For each error, the continuous ranked probability score (Gneiting and Raftery, 2007).

    Like the likelihood it is least for the true deviation, but an outlier costs only its size.
    """
    deviations = tf.exp(0.5 * log_variances)
    scores = errors / deviations
    spread = math.sqrt(2) * tf.exp(-0.5 * tf.square(scores)) - 1
    return errors * tf.math.erf(scores / math.sqrt(2)) + deviations * spread / math.sqrt(math.pi)


def overshoot(means: tf.Tensor, box: Box) -> tf.Tensor:
    """[B]: half the squared distance of `means` [B, A] from `box`, in units of half its width."""
    centre, half_width = box.centre_and_half_width
    low, high = ((np.clip(b.ravel(), -1e30, 1e30) - centre) / half_width for b in box.bounds)
    scaled = (means - centre) / half_width
    excess = tf.nn.relu(scaled - high) + tf.nn.relu(-scaled + low)
    return 0.5 * tf.reduce_sum(tf.square(excess), axis=1)


def at_actions(values: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """From the `values` [B, N] or [B, N, M] of all N actions, those of zero-based `actions` [B]."""
    is_taken = tf.one_hot(actions, values.shape[1])
    return tf.reduce_sum(values * (is_taken[:, :, None] if values.shape.rank == 3 else is_taken), 1)


def round_trip_cost(features: tf.Tensor, next_features: tf.Tensor, temperature: float) -> tf.Tensor:
    """[B]: -sum_i log (P Pᵀ)[i, i], for P[i, j] = softmax_j(features[i] next_features[j] / T).

    Both are [B, N]. The diagonal of P Pᵀ is the sum of the squares in each row of P.
    """
    return _round_trip_cost(features / temperature, next_features)


@custom_gradient
def _round_trip_cost(rows: tf.Tensor, columns: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Its own gradient makes half as many passes over the [B, N, N] odds as the automatic one."""
    highest, lowest = (find(columns, 1, keepdims=True) for find in (tf.reduce_max, tf.reduce_min))
    peaks = tf.maximum(rows * highest, rows * lowest)  # [B, N]: each row's largest logit
    odds = tf.exp(rows[:, None, :] * columns[:, :, None] - peaks[:, None, :])  # [B, j, i]
    sums, squares = (tf.reduce_sum(terms, 1, keepdims=True) for terms in (odds, odds * odds))

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        by_logit = odds * (2 / sums - odds * (2 / squares))
        by_rows = tf.matmul(columns[:, None, :], by_logit)[:, 0, :]
        by_columns = tf.matmul(by_logit, rows[:, :, None])[:, :, 0]
        return upstream[:, None] * by_rows, upstream[:, None] * by_columns

    return tf.reduce_sum(tf.math.log(sums * sums / squares), axis=[1, 2]), gradients
