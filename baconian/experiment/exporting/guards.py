"""Ways to make a model fail on bad input. Each gives `value`, unless all is not sound."""

import re
from collections.abc import Callable

import tensorflow as tf

Guard = Callable[[tf.Tensor, tf.Tensor, str], tf.Tensor]


def asserting(value: tf.Tensor, is_sound: tf.Tensor, message: str) -> tf.Tensor:
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_sound, data=[message])]):
        return tf.identity(value)


def indexing(value: tf.Tensor, is_sound: tf.Tensor, message: str) -> tf.Tensor:
    """LiteRT and ONNX have no assertions, but an index out of bounds fails in both.

    ONNX Runtime's error quotes the name of the operation, so that carries the `message`.
    """
    name = "_".join(re.findall(r"[\w-]+", message, flags=re.ASCII))
    return tf.gather(value[None], 1 - tf.cast(is_sound, tf.int32), name=name)
