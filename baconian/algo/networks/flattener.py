"""From the rows of `Space.to_numbers` to flat rows, in which each choice is one-hot."""

import numpy as np
import tensorflow as tf

from baconian.common.spaces import MultiBinary, Space


class Flattener:
    def __init__(self, space: Space) -> None:
        self._widths = [leaf.number_count for leaf in space.leaves]
        self._choices = list(map(_choices_of, space.leaves))

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        pieces = np.split(numbers, np.cumsum(self._widths[:-1], dtype=int), axis=1)
        for place, choices in enumerate(self._choices):
            if choices is not None:
                sources, marked = choices
                pieces[place] = pieces[place][:, sources] == marked
        return np.hstack(pieces, dtype=numbers.dtype)

    def in_graph(self, numbers: tf.Tensor) -> tf.Tensor:
        if not any(self._choices):
            return numbers
        pieces = tf.split(numbers, self._widths, axis=1)
        for place, choices in enumerate(self._choices):
            if choices is not None:
                sources, marked = choices
                is_chosen = tf.equal(tf.gather(pieces[place], sources, axis=1), marked)
                pieces[place] = tf.cast(is_chosen, numbers.dtype)
        return tf.concat(pieces, axis=1)


def _choices_of(leaf: Space) -> tuple[np.ndarray, np.ndarray] | None:
    """For each one-hot feature, the number that it comes from, and the choice that it marks."""
    if leaf.options is None or isinstance(leaf, MultiBinary):  # A bit is its own feature.
        return None
    firsts, sizes = leaf.options
    starts = zip(firsts, sizes, strict=True)
    marked = np.concatenate([start + np.arange(size) for start, size in starts])
    return np.repeat(np.arange(len(sizes)), sizes), marked.astype(np.float32)
