"""A layer's matrix product, in the forms that are quickest on a CPU."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops.gen_xla_ops import xla_optimization_barrier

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


@tf.custom_gradient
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


@tf.custom_gradient
def _kept(values: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    return xla_optimization_barrier([values])[0], tf.identity
