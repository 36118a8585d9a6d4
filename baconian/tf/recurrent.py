"""Recurrent layers. T is the number of steps, B of sequences, and H of units."""

import numpy as np
import tensorflow as tf

from baconian.common.checks import whole_number
from baconian.common.error import InappropriateParameterSetting
from baconian.tf.mlp import orthogonal_matrix
from baconian.tf.products import product
from baconian.tf.variables import check_network_size, get_variable, weights_rng

# The first biases of each cell's gates. The one that keeps the state starts mostly open.
_GATE_BIASES = {"gru": (0.0, 1.0, 0.0), "lstm": (0.0, 1.0, 0.0, 0.0)}


class Recurrent:
    """A GRU (Cho et al., 2014) or an LSTM. Its state has `state_size` numbers, the outputs first.

    The gates lie side by side: reset, keep and candidate, or input, keep, candidate and output.
    """

    def __init__(self, name: str, input_size: int, size: int, cell: str = "gru") -> None:
        if cell not in _GATE_BIASES:
            raise InappropriateParameterSetting(f'cell must be "gru" or "lstm"; got {cell!r}.')
        self.size, self.cell = whole_number("size", size, minimum=1), cell
        self.state_size = self.size * (2 if cell == "lstm" else 1)
        rng, biases = weights_rng(name), _GATE_BIASES[cell]
        check_network_size(name, len(biases) * self.size * (input_size + self.size + 1))

        def kernel(inputs: int) -> np.ndarray:
            return np.hstack([orthogonal_matrix(rng, inputs, self.size) for _ in biases], dtype="f")

        self._from_inputs = get_variable(f"{name}/input_kernel", kernel(input_size))
        self._from_outputs = get_variable(f"{name}/recurrent_kernel", kernel(self.size))
        self._bias = get_variable(f"{name}/bias", np.repeat(biases, self.size).astype("f"))
        self.variables = [self._from_inputs, self._from_outputs, self._bias]

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """The outputs [T, B, H] for `inputs` [T, B, I], from a state of zeros."""
        kernel = self._from_outputs.value()
        states = tf.scan(
            lambda state, drive: self._advance(state, drive, kernel),
            self._drives(inputs),  # One large product outside the loop is cheaper than T within.
            tf.zeros([tf.shape(inputs)[1], self.state_size]),
            parallel_iterations=1,
        )
        return states[..., : self.size]

    def states_along(self, inputs: tf.Tensor, follows: tf.Tensor, held: tf.Tensor) -> tf.Tensor:
        """The states [T, B, state_size] after `inputs`.

        The first step starts from its row of `held`, as does any at which `follows` [T, B, 1] is 0.
        """
        kernel = self._from_outputs.value()

        def advance(state: tf.Tensor, step: tuple[tf.Tensor, ...]) -> tf.Tensor:
            return self._advance(tf.where(step[1] > 0, state, step[2]), step[0], kernel)

        steps = (self._drives(inputs), follows, held)
        return tf.scan(advance, steps, held[0], parallel_iterations=1)

    def step(self, inputs: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """The state after `inputs` [B, I]."""
        return self._advance(state, self._drives(inputs), self._from_outputs)

    def _drives(self, inputs: tf.Tensor) -> tf.Tensor:
        return product(inputs, self._from_inputs) + self._bias

    def _advance(self, state: tf.Tensor, drive: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if self.cell == "gru":
            own, fed = tf.split(drive, 3, axis=1), tf.split(product(state, kernel), 3, axis=1)
            reset, keep = tf.sigmoid(own[0] + fed[0]), tf.sigmoid(own[1] + fed[1])
            candidate = tf.tanh(own[2] + reset * fed[2])
            return candidate + keep * (state - candidate)
        outputs, cells = tf.split(state, 2, axis=1)
        admit, keep, candidate, show = tf.split(drive + product(outputs, kernel), 4, axis=1)
        cells = tf.sigmoid(keep) * cells + tf.sigmoid(admit) * tf.tanh(candidate)
        return tf.concat([tf.sigmoid(show) * tf.tanh(cells), cells], axis=1)
