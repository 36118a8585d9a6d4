"""Stateless random draws that are cheap inside XLA, and the same outside it.

`tf.random` first scrambles its key, in so many independent pieces that XLA wakes a second thread
for them, and by default it picks a generator that is ten times slower there. Philox needs no
scrambling: any two keys, or two `stream`s of one key, give unrelated draws.
"""

from typing import Any

import tensorflow as tf

_LEVELS = 2**23  # TensorFlow's own floats differ under XLA, so ours are made from integers.


def uniform(shape: Any, key: tf.Tensor, stream: int = 0) -> tf.Tensor:
    """Numbers between 0 and 1, and never either."""
    return (tf.cast(integers(shape, key, _LEVELS, stream), tf.float32) + 0.5) * (1 / _LEVELS)


def normal(shape: Any, key: tf.Tensor, stream: int = 0) -> tf.Tensor:
    return tf.math.ndtri(uniform(shape, key, stream))


def planning_uniform(shape: Any, key: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own floats. Draws decide a planner's action, so a stored one needs these."""
    return tf.raw_ops.StatelessRandomUniformV2(shape=shape, **_philox(key))


def planning_normal(shape: Any, key: tf.Tensor) -> tf.Tensor:
    """As `planning_uniform`, for a planner's candidates and its model's noise."""
    return tf.raw_ops.StatelessRandomNormalV2(shape=shape, **_philox(key))


def integers(shape: Any, key: tf.Tensor, limit: Any, stream: int = 0) -> tf.Tensor:
    """Whole numbers from 0 and below `limit`."""
    return tf.raw_ops.StatelessRandomUniformIntV2(
        shape=shape, minval=0, maxval=limit, **_philox(key, stream)
    )


def shifted(key: tf.Tensor, offset: Any) -> tf.Tensor:
    """Another key for each `offset`. A `KeyStream` varies the other half, so none of them meet."""
    return key + tf.constant([1, 0]) * offset


def _philox(key: tf.Tensor, stream: int = 0) -> dict[str, Any]:
    return {
        "key": tf.reshape(tf.bitcast(key, tf.uint64), [1]),
        "counter": tf.constant([0, stream], tf.uint64),
        "alg": tf.random.Algorithm.PHILOX.value,
    }
