"""Layers as functions, for encoders. Each keeps its variables under `name` in the current scope."""

import math

import numpy as np
import tensorflow as tf

from baconian.tf.mlp import MLP, orthogonal_matrix
from baconian.tf.products import convolved
from baconian.tf.variables import get_variable, weights_rng

_RELU_GAIN = math.sqrt(2)


def convolution(
    name: str, images: tf.Tensor, filters: int, size: int, stride: int = 1, padding: str = "SAME"
) -> tf.Tensor:
    """A convolution of images [B, height, width, channels], and then ReLU."""
    shape = (size, size, images.shape[3], filters)
    first = _RELU_GAIN * orthogonal_matrix(weights_rng(name), math.prod(shape[:3]), filters)
    kernel = get_variable(f"{name}/kernel", first.reshape(shape).astype(np.float32))
    bias = get_variable(f"{name}/bias", np.zeros(filters, np.float32))
    return tf.nn.relu(tf.nn.bias_add(convolved(images, kernel, stride, padding), bias))


def dense(name: str, inputs: tf.Tensor, units: int, activation: str = "linear") -> tf.Tensor:
    """[B, units], from `inputs` of any shape after the batch axis."""
    rows = flattened(inputs)
    layer = {"N_UNITS": units, "ACT": activation, "W_INIT": "ORTHOGONAL"}
    return MLP(name, rows.shape[1], [layer])(rows)


def flattened(inputs: tf.Tensor) -> tf.Tensor:
    if inputs.shape.rank == 2:
        return inputs
    return tf.reshape(inputs, [-1, inputs.shape[1:].num_elements()])
