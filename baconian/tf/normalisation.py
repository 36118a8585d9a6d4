"""Layer normalisation (Ba et al., 2016) and batch normalisation (Ioffe and Szegedy, 2015)."""

import numpy as np
import tensorflow as tf

from baconian.tf.variables import get_variable

_EPSILON = 1e-5
_STATISTICS_RATE = 0.01


def layer_normalised(rows: tf.Tensor) -> tf.Tensor:
    return _standardised(rows, *tf.nn.moments(rows, [-1], keepdims=True))


class BatchStatistics:
    """The running mean and variance of each of `units`."""

    def __init__(self, name: str, units: int) -> None:
        self.variables = [
            get_variable(f"{name}/running_{kind}", np.full(units, first, np.float32), False)
            for kind, first in (("mean", 0), ("variance", 1))
        ]

    def normalised(self, rows: tf.Tensor, is_training: bool) -> tf.Tensor:
        """By the running moments, or in training by those of `rows`, which they then move to."""
        if not is_training:
            return _standardised(rows, *self.variables)
        moments = tf.nn.moments(rows, [0])
        for running, present in zip(self.variables, moments, strict=True):
            running.assign_add(_STATISTICS_RATE * (present - running))
        return _standardised(rows, *moments)


def _standardised(rows: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
    return (rows - mean) * tf.math.rsqrt(variance + _EPSILON)
