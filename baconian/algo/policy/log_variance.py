"""A Gaussian policy's learned log-variance, which is the same in every state."""

import numpy as np
import tensorflow as tf

from baconian.common.checks import whole_number
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.variables import assign, get_variable


class LogVariance:
    """The sum of `speed` rows of variables, so that Adam moves it that many times as fast.

    They become the first of the variables in `parameters`.
    """

    def __init__(self, parameters: ParametersWithTensorflowVariable, speed: int, size: int) -> None:
        zeros = np.zeros((whole_number("log_var_speed", speed, minimum=1), size), np.float32)
        self._rows = get_variable("norm_dist/normal_distribution_variance", zeros)
        self._workspace = parameters.workspace
        parameters("tf_var_list").insert(0, self._rows)

    def deviation(self) -> tf.Tensor:
        return tf.exp(0.5 * tf.reduce_sum(self._rows, axis=0))

    def set(self, log_variance: float) -> None:
        shape = self._rows.shape.as_list()
        assign(self._workspace.session, [self._rows], [np.full(shape, log_variance / shape[0])])
