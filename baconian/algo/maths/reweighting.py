"""MPO's E-step: tilting a policy toward its better actions, as far as a KL bound allows.

B is the number of states, and M of actions at each. `values` [B, M] are the actions' values, and
`log_priors` [B, M] their log-probabilities before the tilt: -log M each, if they are samples.
"""

import math

import tensorflow as tf

from baconian.algo.maths.losses import normalised_mean
from baconian.tf.loops import repeat

LEAST_ETA = 1e-6
_HALVINGS = 20  # of a range of log eta that is seldom wider than 30


def tilted(values: tf.Tensor, log_priors: tf.Tensor, eta: tf.Tensor) -> tf.Tensor:
    """[B, M]: log-probabilities in proportion to prior * exp(value / eta)."""
    shortfalls = values - tf.reduce_max(values, axis=1, keepdims=True)
    return tf.nn.log_softmax(log_priors + shortfalls / eta)


def solve_dual(
    values: tf.Tensor, log_priors: tf.Tensor, weights: tf.Tensor, bound: tf.Tensor
) -> tf.Tensor:
    """The eta that minimises eta * (bound + mean over states of log E[exp(value / eta)]).

    That function is convex, and its slope is `bound` less the mean of KL(tilted || prior). So
    bisection finds where the two meet, whatever the values' scale. `weights` [B] are the states'.
    """

    def halve(_: tf.Tensor, ends: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        middle = (ends[0] + ends[1]) / 2
        log_probs = tilted(values, log_priors, tf.exp(middle))
        kls = tf.reduce_sum(tf.exp(log_probs) * (log_probs - log_priors), axis=1)
        is_too_far = normalised_mean(kls, weights) > bound
        return tf.where(is_too_far, middle, ends[0]), tf.where(is_too_far, ends[1], middle)

    # By Hoeffding's lemma, no state's KL exceeds (spread / eta)² / 8.
    spread = tf.reduce_max(tf.reduce_max(values, axis=1) - tf.reduce_min(values, axis=1))
    highest = tf.maximum(spread / tf.sqrt(8 * bound), LEAST_ETA)
    ends = (tf.constant(math.log(LEAST_ETA)), tf.math.log(highest))
    return tf.exp(repeat(_HALVINGS, halve, ends)[1][1])
