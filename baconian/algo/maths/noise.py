"""The noise that an exploring `act` is handed. B is the number of rows."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.tf import draws

_SPANS = np.array([0.5, 2, 8, 32, 128])  # steps in which each part of a coloured noise fades
_WALK_PULL, _WALK_STEP = 0.15, 0.01  # theta and dt of the Ornstein-Uhlenbeck process


class Noise:
    """`size` standard normal numbers for each row, which are independent from step to step."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.width = 0
        """The numbers that it carries from step to step. They are zeros as an episode begins."""

    def draw(self, count: Any, carried: Any, key: tf.Tensor) -> tuple[tf.Tensor, Any]:
        """[B, size], and what to carry."""
        return draws.normal([count, self.size], key), carried


class ColouredNoise(Noise):
    """Standard normal at every step, with a power that falls as frequency ** -colour.

    It sums first-order autoregressions that fade at different rates, so it needs no stored series.
    """

    def __init__(self, size: int, colour: float) -> None:
        super().__init__(size)
        self.width = size * len(_SPANS)
        self._kept = np.tile(np.exp(-1 / _SPANS), size).astype(np.float32)
        variances = _SPANS ** (colour - 1)
        self._weights = np.sqrt(variances / variances.sum()).astype(np.float32)

    def draw(self, count: Any, carried: Any, key: tf.Tensor) -> tuple[tf.Tensor, Any]:
        kicks = draws.normal([count, self.width], key)
        moved = self._kept * carried + np.sqrt(1 - self._kept**2) * kicks
        parts = tf.where(tf.equal(carried, 0), kicks, moved)  # It begins at its full size.
        each = tf.reshape(parts, [-1, self.size, len(_SPANS)])
        return tf.reduce_sum(each * self._weights, axis=2), parts


def gaussian_noise(size: int, colour: float) -> Noise:
    return ColouredNoise(size, colour) if colour else Noise(size)


def as_shares(noise: tf.Tensor) -> tf.Tensor:
    """From standard normal numbers to ones that are spread evenly between 0 and 1."""
    return 0.5 * tf.math.erfc(noise * -(0.5**0.5))


class Walk(Noise):
    """An Ornstein-Uhlenbeck process, which starts from 0."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.width = size

    def draw(self, count: Any, carried: Any, key: tf.Tensor) -> tuple[tf.Tensor, Any]:
        kicks = draws.normal([count, self.size], key)
        walk = carried - _WALK_PULL * _WALK_STEP * carried + math.sqrt(_WALK_STEP) * kicks
        return walk, walk
