"""A step as one row of float32 numbers. B is the number of rows, S and A the widths of its parts.

A row holds the state, the new state, the action, any action masks of the two states, the reward
and its `sequel`, which is 1 if the episode terminated, -k if its next step lies k rows on, and 0
if neither is known.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Columns(NamedTuple):
    """Arrays or tensors: states [B, S], `actions` [B, A], masks [B, M], and the others [B]."""

    states: Any
    new_states: Any
    actions: Any
    rewards: Any
    sequels: Any
    masks: Any = None
    new_masks: Any = None


class Batch(NamedTuple):
    """What an update learns from: Q(states, actions) is rewards + discounts * V(next_states).

    `weights` [B] average over the rows, and are 0 for padding. In a task with action masks,
    `allowed` and `next_allowed` are those of the two states, as booleans. Any `bonuses` are summed
    over the steps as the rewards are, and are part of those by the time an algorithm sees them.
    """

    states: tf.Tensor
    actions: tf.Tensor
    rewards: tf.Tensor
    discounts: tf.Tensor
    next_states: tf.Tensor
    weights: tf.Tensor
    allowed: tf.Tensor | None = None
    next_allowed: tf.Tensor | None = None
    bonuses: tf.Tensor | None = None


class RowLayout:
    def __init__(
        self, observation_shape: Sequence[int], action_shape: Sequence[int], mask_size: int = 0
    ) -> None:
        self.state_width, self.action_width = math.prod(observation_shape), math.prod(action_shape)
        self.mask_size = mask_size
        self.width = 2 * self.state_width + self.action_width + 2 * mask_size + 2

    def join(self, columns: Columns) -> np.ndarray:
        """Masks that are left out allow every action."""
        if self.mask_size and columns.masks is None:
            everything = np.ones((len(columns.rewards), self.mask_size))
            columns = columns._replace(masks=everything, new_masks=everything)
        return np.concatenate(self._in_order(columns), 1, dtype=np.float32)

    def join_in_graph(self, columns: Columns) -> tf.Tensor:
        return tf.concat([tf.cast(each, tf.float32) for each in self._in_order(columns)], axis=1)

    def split(self, rows: Any) -> Columns:
        one, two = self.state_width, 2 * self.state_width
        three = two + self.action_width
        four = three + self.mask_size
        masks = (rows[:, three:four], rows[:, four:-2]) if self.mask_size else ()
        wide = (rows[:, :one], rows[:, one:two], rows[:, two:three])
        return Columns(*wide, rows[:, -2], rows[:, -1], *masks)

    def _in_order(self, columns: Columns) -> list[Any]:
        masks = columns[5:] if self.mask_size else ()
        return [*columns[:3], *masks, columns.rewards[:, None], columns.sequels[:, None]]


def one_step_batch(
    steps: Columns, gamma: tf.Tensor, weights: tf.Tensor, bonuses: tf.Tensor | None = None
) -> Batch:
    discounts = tf.where(steps.sequels > 0, 0.0, gamma)
    masks = () if steps.masks is None else (steps.masks > 0, steps.new_masks > 0)
    columns = (steps.states, steps.actions, steps.rewards, discounts, steps.new_states)
    return Batch(*columns, weights, *masks)._replace(bonuses=bonuses)


def extended(batch: Batch, later: Batch, follows: tf.Tensor) -> Batch:
    """`batch` with returns that are one step longer, in the rows where `later` `follows` it."""

    def summed(so_far: tf.Tensor, more: tf.Tensor) -> tf.Tensor:
        return so_far + tf.where(follows, batch.discounts * more, 0.0)

    if batch.next_allowed is not None:
        batch = batch._replace(
            next_allowed=tf.where(follows[:, None], later.next_allowed, batch.next_allowed)
        )
    return batch._replace(
        rewards=summed(batch.rewards, later.rewards),
        bonuses=None if batch.bonuses is None else summed(batch.bonuses, later.bonuses),
        discounts=tf.where(follows, batch.discounts * later.discounts, batch.discounts),
        next_states=tf.where(follows[:, None], later.next_states, batch.next_states),
    )
