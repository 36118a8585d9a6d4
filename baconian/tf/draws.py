"""Stateless random draws that are cheap inside XLA, and the same outside it.

`tf.random` first scrambles its key, in so many independent pieces that XLA wakes a second thread
for them, and by default it picks a generator that is ten times slower there. Philox needs no
scrambling: any two keys, or two `stream`s of one key, give unrelated draws.
"""

from typing import Any

import tensorflow as tf


def uniform(shape: Any, key: tf.Tensor, stream: int = 0) -> tf.Tensor:
    """Numbers in [0, 1)."""
    return tf.raw_ops.StatelessRandomUniformV2(shape=shape, **_philox(key, stream))


def normal(shape: Any, key: tf.Tensor, stream: int = 0) -> tf.Tensor:
    return tf.raw_ops.StatelessRandomNormalV2(shape=shape, **_philox(key, stream))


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
