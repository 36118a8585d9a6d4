"""A layer's matrix product or convolution, in the forms that are quickest on a CPU."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops.gen_xla_ops import xla_optimization_barrier

from baconian.tf.gradients import custom_gradient
from baconian.tf.workspace import current_workspace

_WIDE = 2**15  # weights

for_xla_on_cpu = contextvars.ContextVar("for_xla_on_cpu", default=False)
under_a_tape = contextvars.ContextVar("under_a_tape", default=False)


@contextlib.contextmanager
def tracing(flag: contextvars.ContextVar[bool], value: bool = True) -> Iterator[None]:
    token = flag.set(value)
    try:
        yield
    finally:
        flag.reset(token)


def product(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    if under_a_tape.get() and for_xla_on_cpu.get() and rows.shape.rank == kernel.shape.rank == 2:
        return _product_that_learns(rows, tf.convert_to_tensor(kernel))
    # `tf.matmul` becomes a oneDNN kernel on CPU, whose set-up dwarfs a narrow row's work. But
    # the other kernel wakes a second thread for a wide row, which costs far more.
    if kernel.shape.num_elements() >= _WIDE:
        return tf.matmul(rows, kernel)
    return tf.raw_ops.BatchMatMulV3(x=rows, y=kernel, Tout=tf.float32)


def convolved(images: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor:
    """`tf.nn.conv2d` of images [B, height, width, channels]."""
    is_plain = isinstance(stride, int) and isinstance(padding, str)  # It takes lists too.
    if is_plain and under_a_tape.get() and "CPU" in current_workspace().device:
        return _convolution_that_learns(stride, padding)(images, tf.convert_to_tensor(kernel))
    return tf.nn.conv2d(images, kernel, stride, padding)


def _convolution_that_learns(stride: int, padding: str) -> Callable[..., tf.Tensor]:
    """The kernel's gradient is a convolution too, once the batch and the channels change places.

    That is up to five times quicker than TensorFlow's own op for it.
    """

    @custom_gradient
    def convolve(images: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradients(by_outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            height, width = sizes = kernel.shape[:2]
            margins = _margins(images.shape[1:3], sizes, stride) if padding == "SAME" else padding
            swapped = tf.transpose(images, [3, 1, 2, 0]), tf.transpose(by_outputs, [1, 2, 0, 3])
            by_kernel = tf.nn.conv2d(*swapped, 1, margins, dilations=stride)[:, :height, :width]
            by_images = tf.raw_ops.Conv2DBackpropInput(
                input_sizes=tf.shape(images),
                filter=kernel,
                out_backprop=by_outputs,
                strides=[1, stride, stride, 1],
                padding=padding,
            )
            return by_images, tf.transpose(by_kernel, [1, 2, 0, 3])

        return tf.nn.conv2d(images, kernel, stride, padding), gradients

    return convolve


def _margins(sides: tf.TensorShape, sizes: tf.TensorShape, stride: int) -> list[list[int]]:
    """The zeros that the padding SAME puts before and after each axis of some images."""
    pairs = zip(sides, sizes, strict=True)
    totals = (max(size - (side % stride or stride), 0) for side, size in pairs)
    return [[0, 0], *([total // 2, total - total // 2] for total in totals), [0, 0]]


@custom_gradient
def _product_that_learns(rows: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """XLA's quick kernels take no transposed first factor, which a kernel's gradient has.

    So the narrower factor is transposed beforehand, and a barrier keeps XLA from undoing that.
    """

    def gradients(by_outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if kernel.shape[0] <= kernel.shape[1]:
            by_kernel = _kept(tf.transpose(rows)) @ by_outputs
        else:
            by_kernel = tf.transpose(_kept(_kept(tf.transpose(by_outputs)) @ rows))
        return tf.matmul(by_outputs, kernel, transpose_b=True), by_kernel

    return tf.matmul(rows, kernel), gradients


@custom_gradient
def _kept(values: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    return xla_optimization_barrier([values])[0], tf.identity
