"""Critics that give the return's distribution: as quantiles, or as probabilities of fixed atoms.

B is the number of rows, and N that of quantiles or atoms. `atoms` [N] rise in equal steps.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from baconian.algo.maths.losses import huber


def mean_of(samples: tf.Tensor) -> tf.Tensor:
    """[B], from equally likely `samples` [B, M] such as quantiles. Plain values [B] stay so."""
    return samples if samples.shape.rank == 1 else tf.reduce_mean(samples, axis=1)


def backed_up(rewards: tf.Tensor, discounts: tf.Tensor, next_returns: tf.Tensor) -> tf.Tensor:
    """[B, M]: r + gamma z, for each return z of `next_returns` [B, M]."""
    return rewards[:, None] + discounts[:, None] * next_returns


def quantile_huber(quantiles: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """[B]: the mean loss of `quantiles` [B, N] against samples [B, M] (Dabney et al., 2018).

    Entry i of N learns the quantile at (i + 1/2) / N.
    """
    errors = tf.stop_gradient(targets)[:, None, :] - quantiles[:, :, None]  # [B, N, M]
    count = tf.cast(tf.shape(quantiles)[1], errors.dtype)
    levels = (tf.cast(tf.range(tf.shape(quantiles)[1]), count.dtype)[:, None] + 0.5) / count
    shares = tf.abs(levels - tf.cast(errors < 0, errors.dtype))
    return tf.reduce_mean(shares * huber(errors), axis=[1, 2])


def truncated(quantiles: Sequence[tf.Tensor], dropped: int) -> tf.Tensor:
    """The pool of K critics' `quantiles`, less its `dropped` K highest (Kuznetsov et al., 2020)."""
    pooled = tf.sort(tf.concat(list(quantiles), axis=1))
    return pooled[:, : tf.shape(pooled)[1] - dropped * len(quantiles)]


def expectation(probabilities: tf.Tensor, atoms: np.ndarray) -> tf.Tensor:
    """[B]: the mean return under `probabilities` [B, N]."""
    return tf.reduce_sum(probabilities * atoms, axis=-1)


def of_lowest_mean(probabilities: Sequence[tf.Tensor], atoms: np.ndarray) -> tf.Tensor:
    """[B, N]: in each row, the whole distribution of the critic that expects least."""
    lowest, *others = probabilities
    for other in others:
        is_lower = expectation(other, atoms) < expectation(lowest, atoms)
        lowest = tf.where(is_lower[:, None], other, lowest)
    return lowest


def projected(returns: tf.Tensor, probabilities: tf.Tensor, atoms: np.ndarray) -> tf.Tensor:
    """[B, N]: `returns` [B, M] with those `probabilities`, on the atoms (Bellemare et al., 2017).

    Each return is shared between its two nearest atoms, so the mean stays unless it is beyond them.
    """
    last = len(atoms) - 1
    places = tf.clip_by_value((returns - atoms[0]) * (last / (atoms[-1] - atoms[0])), 0, last)
    below = tf.clip_by_value(tf.cast(places, tf.int32), 0, last - 1)  # A NaN too needs an atom.
    upper_shares = probabilities * (places - tf.cast(below, places.dtype))
    # Adding into cells takes a quarter of the time of comparing each return with every atom.
    rows = tf.shape(returns)[0]
    cells = below + len(atoms) * tf.range(rows)[:, None]
    shares, cells = [probabilities - upper_shares, upper_shares], [cells, cells + 1]
    sums = tf.math.unsorted_segment_sum(tf.stack(shares), tf.stack(cells), rows * len(atoms))
    return tf.reshape(sums, [-1, len(atoms)])


def two_hot(values: tf.Tensor, atoms: np.ndarray) -> tf.Tensor:
    """[B, N]: sign(y) ln(1 + |y|) for each y of `values` [B], shared between its nearest atoms."""
    squeezed = (tf.sign(values) * tf.math.log1p(tf.abs(values)))[:, None]
    return projected(squeezed, tf.ones_like(squeezed), atoms)


def from_two_hot(logits: tf.Tensor, atoms: np.ndarray) -> tf.Tensor:
    """[...]: the values that `logits` [..., N] stand for, if they have learned from `two_hot`."""
    squeezed = expectation(tf.nn.softmax(logits), atoms)
    return tf.sign(squeezed) * tf.math.expm1(tf.abs(squeezed))


def cross_entropy(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """[B]: the loss of `logits` [B, N] against the probabilities `targets` [B, N]."""
    return -tf.reduce_sum(tf.stop_gradient(targets) * tf.nn.log_softmax(logits), axis=-1)
