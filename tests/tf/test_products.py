import itertools

import numpy as np
import pytest
import tensorflow as tf

from baconian.tf import gradients_of
from baconian.tf.products import convolved
from baconian.tf.variables import get_variable


def gradients_by_hand(images, kernel, by_outputs, stride, margins):
    """Each output is one patch times the kernel, so each adds its own share."""
    padded = np.pad(images, [(0, 0), *margins, (0, 0)])
    by_padded, by_kernel, size = np.zeros_like(padded), np.zeros_like(kernel), len(kernel)
    for row, column in itertools.product(*map(range, by_outputs.shape[1:3])):
        top, left, share = row * stride, column * stride, by_outputs[:, row, column]
        patch = np.s_[:, top : top + size, left : left + size]
        by_kernel += np.einsum("bhwc,bf->hwcf", padded[patch], share)
        by_padded[patch] += np.einsum("hwcf,bf->bhwc", kernel, share)
    (top, _), (left, _), (height, width) = *margins, images.shape[1:3]
    return by_padded[:, top : top + height, left : left + width], by_kernel


@pytest.mark.parametrize(
    ("sides", "size", "stride", "margins"),
    [
        ((12, 15), 8, 4, None),  # The last three columns are never reached.
        ((5, 4), 3, 1, None),
        ((8, 7), 3, 2, [(0, 1), (1, 1)]),
        ((2, 1), 3, 1, [(1, 1), (1, 1)]),
        ((9, 8), 2, 4, [(0, 1), (0, 0)]),
    ],
)
def test_a_convolution_has_the_gradients_of_its_patches(workspace, sides, size, stride, margins):
    rng = np.random.default_rng(0)
    first = [rng.normal(size=shape).astype("f") for shape in [(3, *sides, 2), (size, size, 2, 5)]]
    images, kernel = map(get_variable, ["images", "kernel"], first)
    any_batch = tf.compat.v1.placeholder_with_default(np.float32([1, 1, 1]), [None])

    def loss():
        rows = images * any_batch[:, None, None, None]
        rows = tf.reshape(rows, [tf.shape(any_batch)[0], *sides, 2])
        outputs = convolved(rows, kernel, stride, "SAME" if margins else "VALID")
        return tf.nn.l2_loss(outputs), outputs

    (_, outputs), gradients = gradients_of(loss, [images, kernel])
    workspace.session.run([images.initializer, kernel.initializer])
    outputs, found = workspace.session.run([outputs, gradients])
    expected = gradients_by_hand(*first, outputs, stride, margins or [(0, 0)] * 2)
    for each, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(each, wanted, atol=1e-3)


def test_a_convolution_with_a_stride_for_each_axis_learns(workspace):
    kernel = get_variable("kernel", np.ones((1, 1, 1, 1), "f"))

    def loss():
        return tf.reduce_sum(convolved(tf.ones([1, 4, 3, 1]), kernel, (2, 1), "VALID"))

    _, (gradient,) = gradients_of(loss, [kernel])
    workspace.session.run(kernel.initializer)
    assert workspace.session.run(gradient).item() == 2 * 3
