"""A step as one row of float32 numbers. B is the number of rows, S and A the widths of its parts.

A row holds the state, the new state, the action, the reward and its `sequel`, which is 1 if the
episode terminated, -k if its next step lies k rows on, and 0 if neither is known.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Columns(NamedTuple):
    """Arrays or tensors: `states` and `new_states` [B, S], `actions` [B, A], the others [B]."""

    states: Any
    new_states: Any
    actions: Any
    rewards: Any
    sequels: Any


class Batch(NamedTuple):
    """What an update learns from: Q(states, actions) is rewards + discounts * V(next_states).

    `weights` [B] average over the rows, and are 0 for padding.
    """

    states: tf.Tensor
    actions: tf.Tensor
    rewards: tf.Tensor
    discounts: tf.Tensor
    next_states: tf.Tensor
    weights: tf.Tensor


class RowLayout:
    def __init__(self, observation_shape: Sequence[int], action_shape: Sequence[int]) -> None:
        self.state_width, self.action_width = math.prod(observation_shape), math.prod(action_shape)
        self.width = 2 * self.state_width + self.action_width + 2

    @staticmethod
    def join(columns: Columns) -> np.ndarray:
        *wide, rewards, sequels = columns
        return np.concatenate([*wide, rewards[:, None], sequels[:, None]], 1, dtype=np.float32)

    def split(self, rows: Any) -> Columns:
        one, two = self.state_width, 2 * self.state_width
        return Columns(rows[:, :one], rows[:, one:two], rows[:, two:-2], rows[:, -2], rows[:, -1])


def one_step_batch(steps: Columns, gamma: tf.Tensor, weights: tf.Tensor) -> Batch:
    discounts = tf.where(steps.sequels > 0, 0.0, gamma)
    return Batch(steps.states, steps.actions, steps.rewards, discounts, steps.new_states, weights)


def extended(batch: Batch, steps: Columns, follows: tf.Tensor, gamma: tf.Tensor) -> Batch:
    """`batch` with returns that are one step longer, in the rows where `steps` `follows` it."""
    later = one_step_batch(steps, gamma, batch.weights)
    return batch._replace(
        rewards=batch.rewards + tf.where(follows, batch.discounts * later.rewards, 0.0),
        discounts=tf.where(follows, batch.discounts * later.discounts, batch.discounts),
        next_states=tf.where(follows[:, None], later.next_states, batch.next_states),
    )
