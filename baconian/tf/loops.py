"""The loops that repeat an algorithm's step inside a compiled call.

XLA compiles again for each input shape, so rows are padded to a power of two and a fed `count`
says how many are real. N is the padded number of rows, and B the rows in a minibatch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.tf import draws

FEWEST_ROWS = 64
_RANKS = 2**30


def pad_rows(array: np.ndarray, at_least: int = FEWEST_ROWS) -> np.ndarray:
    """`array` with zero rows added, up to `at_least`, or beyond that the next power of two."""
    padded_length = at_least if len(array) <= at_least else 1 << (len(array) - 1).bit_length()
    return np.pad(array, [(0, padded_length - len(array))] + [(0, 0)] * (array.ndim - 1))


def row_mask(rows: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """[N]: 1 for the first `count` of `rows`, and 0 for the padding."""
    return tf.cast(tf.range(tf.shape(rows)[0]) < count, tf.float32)


def repeat(
    times: tf.Tensor,
    step: Callable[[tf.Tensor, Any], Any],
    state: Any,
    until: Callable[[Any], tf.Tensor] | None = None,
) -> tuple[tf.Tensor, Any]:
    """Applies `step(index, state)` up to `times` times. Returns their number and the last state."""

    def goes_on(index: tf.Tensor, state: Any) -> tf.Tensor:
        return index < times if until is None else (index < times) & ~until(state)

    def advance(index: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        return index + 1, step(index, state)

    return tuple(tf.while_loop(goes_on, advance, (tf.constant(0), state), parallel_iterations=1))


def for_each_minibatch(
    step: Callable[[Any, tf.Tensor], tf.Tensor],
    data: Any,
    count: tf.Tensor,
    batch_size: int | None,
    key: tf.Tensor,
    run_length: int = 1,
) -> tf.Tensor:
    """One shuffled pass, in which each of the first `count` rows of `data` is used exactly once.

    `data` is any nest of tensors with N rows. `step(minibatch, weights)` takes B of those rows and
    weights [B] that average over the real ones, and returns a loss. The result is its mean by row.
    Rows stay together in runs of `run_length`, which must divide N and B.
    """
    first = tf.nest.flatten(data)[0]
    total = tf.cast(count, tf.float32)
    if batch_size is None:
        return step(data, row_mask(first, count) / total)

    length = tf.shape(first)[0]
    # Padding sorts last, so only the final minibatch is short of runs.
    firsts = tf.range(0, length, run_length)
    ranks = tf.where(firsts < count, draws.integers(tf.shape(firsts), key, _RANKS), _RANKS)
    # Each carries its place in its low bits, as XLA sorts one array three times faster than two.
    ranked = tf.sort(tf.cast(ranks, tf.int64) * _RANKS + tf.cast(firsts, tf.int64))
    order = tf.reshape(tf.cast(ranked % _RANKS, tf.int32)[:, None] + tf.range(run_length), [-1])
    order = tf.pad(order, [[0, -length % batch_size]], constant_values=length)
    minibatches = tf.reshape(order, [-1, batch_size])

    def visit(index: tf.Tensor, loss_sum: tf.Tensor) -> tf.Tensor:
        rows = tf.gather(minibatches, index)
        mask = tf.cast(rows < count, tf.float32)
        size = tf.reduce_sum(mask)
        return loss_sum + size * step(gathered(data, tf.minimum(rows, length - 1)), mask / size)

    _, loss_sum = repeat((count + batch_size - 1) // batch_size, visit, tf.constant(0.0))
    return loss_sum / total


def gathered(data: Any, rows: tf.Tensor) -> Any:
    """Those `rows` of each tensor in a nest, in which a None stays as it is."""
    return tf.nest.map_structure(lambda x: None if x is None else tf.gather(x, rows), data)
