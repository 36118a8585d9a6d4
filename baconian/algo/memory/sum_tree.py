"""Drawing in proportion to values that keep changing, in time logarithmic in their number."""

import math

import tensorflow as tf

from baconian.tf.variables import LazyVariables

FAN_OUT = 32  # A wide tree is shallow, and adds only 1/31 to the memory of its leaves.


class SumTree:
    """`size` values, at first 0. Each level holds rows of siblings, from the leaves up."""

    BYTES_PER_VALUE = 4 * FAN_OUT / (FAN_OUT - 1)

    def __init__(self, size: int, storage: LazyVariables) -> None:
        self._levels: list[tf.Variable] = []
        while not self._levels or size > 1:
            size = math.ceil(size / FAN_OUT)
            self._levels.append(storage.add(tf.zeros([size, FAN_OUT])))

    def get(self, places: tf.Tensor) -> tf.Tensor:
        return _pick(self._levels[0].sparse_read(places // FAN_OUT), places % FAN_OUT)

    def set(self, places: tf.Tensor, values: tf.Tensor) -> None:
        """For use inside a `tf.function`, which keeps the reads and writes in order."""
        for level in self._levels:
            cells = tf.stack([places // FAN_OUT, places % FAN_OUT], axis=1)
            tf.raw_ops.ResourceScatterNdUpdate(ref=level.handle, indices=cells, updates=values)
            places //= FAN_OUT
            # Summed afresh, since adding differences would let rounding errors pile up.
            values = _sums_of(level.sparse_read(places))

    def find(self, fractions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The places at which the running sum passes these `fractions` of the total, and values.

        Use these values before a `set`, not `get`'s: XLA would copy every leaf to keep a read that
        the write does not depend on.
        """
        places = tf.zeros_like(fractions, tf.int32)
        remainders = fractions * tf.reduce_sum(self._levels[-1].sparse_read([0]))
        for level in reversed(self._levels):
            siblings = level.sparse_read(places)  # [B, FAN_OUT]
            before = tf.cumsum(siblings, axis=1, exclusive=True)
            # The last sibling that starts in time. Rounding must never pick an empty one.
            is_reached = (before <= remainders[:, None]) & (siblings > 0)
            chosen = tf.reduce_max(tf.where(is_reached, tf.range(FAN_OUT), 0), axis=1)
            remainders -= _pick(before, chosen)
            places = places * FAN_OUT + chosen
        return places, _pick(siblings, chosen)


def _sums_of(rows: tf.Tensor) -> tf.Tensor:
    """By halves. `reduce_sum` rounds otherwise under XLA than as a checkpoint is restored."""
    for _ in range(FAN_OUT.bit_length() - 1):
        rows = tf.add(*tf.split(rows, 2, axis=1))
    return rows[:, 0]


def _pick(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(rows * tf.one_hot(columns, FAN_OUT), axis=1)
