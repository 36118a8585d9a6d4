"""Choosing among options, some of which a mask may forbid, as stateless functions of tensors.

B is the number of rows, K of an action's discrete entries, and M of all their options. A mask
`allowed` is booleans [B, M], or None where the task has no masks.
"""

import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.checks import check_an_action_each
from baconian.common.choices import Choices
from baconian.common.error import UnsupportedSpaceError
from baconian.common.spaces import Box, Space
from baconian.tf import draws

IMPOSSIBLE = -1e9  # A logit of minus infinity would make gradients NaN.
_MOST_JOINT_ACTIONS = 4096


def masked(logits: tf.Tensor, allowed: tf.Tensor | None) -> tf.Tensor:
    return logits if allowed is None else tf.where(allowed, logits, IMPOSSIBLE)


def best(values: tf.Tensor, allowed: tf.Tensor | None) -> tf.Tensor:
    """[B]: the place of the highest allowed one of `values` [B, M], however low they all are."""
    values = values if allowed is None else tf.where(allowed, values, -np.inf)
    return tf.argmax(values, axis=-1, output_type=tf.int32)


def by_entry(values: tf.Tensor, sizes: np.ndarray) -> tf.Tensor:
    """From [B, M] to [B, K, the widest entry's options], padded with what is impossible."""
    widest = int(sizes.max())
    if (sizes < widest).any():
        pairs = zip(tf.split(values, sizes.tolist(), axis=1), sizes.tolist(), strict=True)
        padded = [
            tf.pad(x, [[0, 0], [0, widest - n]], constant_values=IMPOSSIBLE) for x, n in pairs
        ]
        values = tf.concat(padded, axis=1)
    return tf.reshape(values, [-1, len(sizes), widest])


def probabilities(logits: tf.Tensor, sizes: np.ndarray) -> tf.Tensor:
    """[B, M], which sum to 1 within each entry."""
    return tf.concat(list(map(tf.nn.softmax, tf.split(logits, sizes.tolist(), axis=1))), axis=1)


def drawn(logits: tf.Tensor, key: tf.Tensor | None, stream: int = 0) -> tf.Tensor:
    """Places along the last axis, from its softmax or else the likeliest. NaN logits give NaN."""
    if key is not None:  # Gumbel noise
        logits -= tf.math.log(-tf.math.log(draws.uniform(tf.shape(logits), key, stream)))
    return spoilt_by(logits, tf.cast(tf.argmax(logits, axis=-1), tf.float32))


def spoilt_by(values: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """`actions`, or NaN unless `values` are finite, in fewer ops than a test would take."""
    return actions + 0 * tf.reduce_sum(values)


def random_actions(space: Space, count: Any, allowed: tf.Tensor | None, key: tf.Tensor) -> Any:
    """The numbers [count, A] of even draws. Where a `Box` is open, they lie around its middle."""
    choices, pieces = Choices(space), list[tf.Tensor]()
    if choices.width:
        logits = by_entry(masked(tf.zeros([count, choices.width]), allowed), choices.sizes)
        options = drawn(logits, key, stream=1) + choices.firsts.astype(np.float32)
    entries = 0
    for stream, leaf in enumerate(space.leaves, 2):
        if isinstance(leaf, Box):
            centre, half_width = leaf.centre_and_half_width
            shares = draws.uniform([count, leaf.number_count], key, stream)
            pieces.append(centre + half_width * (2 * shares - 1))
        else:
            pieces.append(options[:, entries : (entries := entries + leaf.number_count)])
    return tf.concat(pieces, axis=1)


class JointActions:
    """The J ways to take all the entries of a discrete `space` together, the last the quickest."""

    def __init__(self, space: Space) -> None:
        self._choices = choices = Choices(space)
        if (count := math.prod(choices.sizes.tolist())) > _MOST_JOINT_ACTIONS:
            raise UnsupportedSpaceError(
                f"{space} has {count:,} combinations, and action values are learned for at most "
                f"{_MOST_JOINT_ACTIONS:,}. Use ppo, which learns each choice apart."
            )
        places = np.array(list(itertools.product(*map(range, choices.sizes))))
        self.numbers = (places + choices.firsts).astype(np.float32)
        """[J, K]: the actions themselves."""
        self._options = places + choices.offsets
        self._strides = np.cumprod([1, *choices.sizes[:0:-1]])[::-1].astype(np.int32)

    def __len__(self) -> int:
        return len(self.numbers)

    def places_of(self, actions: Any) -> Any:
        """From the numbers [B, K], as an array or a tensor, to places [B] among the J."""
        firsts = self._choices.firsts.astype(np.int32)
        if isinstance(actions, np.ndarray):
            return (actions.astype(int) - firsts) @ self._strides
        return tf.reduce_sum((tf.cast(actions, tf.int32) - firsts) * self._strides, axis=1)

    def allowed(self, allowed: tf.Tensor | None) -> tf.Tensor | None:
        """From [B, M] to [B, J]."""
        if allowed is None or len(self._strides) == 1:
            return allowed
        return tf.reduce_all(tf.gather(allowed, self._options, axis=1), axis=2)

    def pick(self, values: np.ndarray, actions: Any) -> np.ndarray:
        """From the `values` [B, J] of all, those [B] of one action or of B. None picks them all."""
        if actions is None:
            return values
        space = self._choices.space
        places = self.places_of(space.to_numbers(space.as_batch(actions)[0]))
        if len(places) != 1:
            check_an_action_each(places, values)
        return values[np.arange(len(values)), places]

    def allowed_on_host(self, masks: np.ndarray) -> Any:
        return masks[:, self._options].all(axis=2)
