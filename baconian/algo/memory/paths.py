"""Runs of steps as an update takes them. N is the padded number of rows, and K an action's size."""

from typing import Any, NamedTuple

import tensorflow as tf

from baconian.tf.loops import row_mask


class Paths(NamedTuple):
    """Steps in the order of time, one environment after another. The first `count` are real.

    `states` and `next_states` are scaled, flat rows, `actions` are [N, K], and the others [N].
    `continues` is 1 where the next row is the next step. In a task with action masks, `allowed`
    has those of the `states`.
    """

    states: Any
    next_states: Any
    actions: Any
    rewards: Any
    terminated: Any
    continues: Any
    count: Any
    allowed: Any = None

    def weights(self, total: tf.Tensor | None = None) -> tf.Tensor:
        """[N]: they average over the real rows, or else each is one over `total`."""
        total = tf.cast(self.count, tf.float32) if total is None else total
        return row_mask(self.states, self.count) / total
