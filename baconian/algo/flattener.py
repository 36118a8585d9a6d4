"""From the rows of `Space.to_numbers` to flat rows, in which each choice is one-hot."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.spaces import Discrete, MultiDiscrete, Space


class Flattener:
    def __init__(self, space: Space) -> None:
        self._sources, self._choices = _flattening_of(space)
        self._leaves = space.leaves

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        rows = numbers[:, self._sources]
        return np.where(np.isnan(self._choices), rows, rows == self._choices)

    def in_graph(self, numbers: tf.Tensor) -> tf.Tensor:
        if np.isnan(self._choices).all():
            return numbers
        if len(self._leaves) > 1:  # Gathering an image's columns one by one would be slow.
            pieces = tf.split(numbers, [leaf.number_count for leaf in self._leaves], axis=1)
            pairs = zip(self._leaves, pieces, strict=True)
            return tf.concat([Flattener(leaf).in_graph(piece) for leaf, piece in pairs], axis=1)
        rows = tf.gather(numbers, self._sources, axis=1)
        one_hot = tf.cast(tf.equal(rows, self._choices), tf.float32)
        return tf.where(np.isnan(self._choices), rows, one_hot)


def _flattening_of(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """For each flat feature, the number that it comes from, and the choice that it marks or NaN."""
    features_of_numbers: list[Any] = []
    for leaf in space.leaves:
        if isinstance(leaf, Discrete | MultiDiscrete):
            sizes = np.ravel(leaf.n if isinstance(leaf, Discrete) else leaf.nvec)
            starts = zip(np.ravel(leaf.start), sizes, strict=True)
            features_of_numbers += [start + np.arange(size) for start, size in starts]
        else:
            features_of_numbers += [[np.nan]] * leaf.number_count
    counts = list(map(len, features_of_numbers))
    sources = np.repeat(np.arange(len(counts)), counts)
    return sources, np.concatenate(features_of_numbers).astype(np.float32)
