"""A user's functions of batches of rows, in the graph: checked, and differentiated row by row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.error import BaconianError, ShapeNotCompatibleError, UsageError
from baconian.tf.calls import call_host
from baconian.tf.devices import op_types


class _NumpyFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__name__ = name_of(function)

    def __call__(self, *arrays: Any) -> Any:
        return self.function(*arrays)


def from_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a function of batches as written with NumPy. A graph that calls it runs without XLA."""
    return _NumpyFunction(function)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or repr(function)


def on_rows(
    function: Callable[..., Any], name: str, row_shape: Sequence[int], *tensors: tf.Tensor
) -> tf.Tensor:
    """`function` of `tensors` as float32, which must have `row_shape` for each of their rows."""

    def check(shape: Sequence[int | None], rows: int | None) -> None:
        if not tf.TensorShape(shape).is_compatible_with([rows, *row_shape]):
            given, needed = (
                str(tuple(s)).replace("None", "B") for s in (shape, [rows, *row_shape])
            )
            raise ShapeNotCompatibleError(
                f"{name} gave shape {given} for {rows or 'B'} rows, where {needed} is needed."
            )

    def on_arrays(*arrays: np.ndarray) -> np.ndarray:
        try:
            # Copies, since the arrays are TensorFlow's own memory, which the function may change.
            result = np.asarray(function(*(array.copy() for array in arrays)), np.float32)
        except Exception as error:
            error.add_note(f"{name} was given batches of shapes {[a.shape for a in arrays]}.")
            raise
        check(result.shape, len(arrays[0]))
        return result

    if isinstance(function, _NumpyFunction):
        result = call_host(on_arrays, *tensors)
    else:
        result = _traced(function, name, tensors)
    if result.shape.rank is not None:
        check(result.shape.as_list(), tensors[0].shape[0])
    return tf.ensure_shape(result, [tensors[0].shape[0], *row_shape])


def _traced(function: Callable[..., Any], name: str, tensors: Sequence[tf.Tensor]) -> tf.Tensor:
    try:
        return tf.cast(function(*tensors), tf.float32)
    except BaconianError:
        raise
    except Exception as error:
        shapes = ", ".join(str(tensor.shape) for tensor in tensors)
        reason = str(error).partition("\n")[0].removesuffix(".")
        raise UsageError(
            f"{name} failed on tensors of shapes {shapes}: {reason}. Each of those is one "
            "argument, with a row of plain numbers for each step. If it is written with NumPy, "
            "wrap it in baconian.tf.from_numpy."
        ) from error


def needs_host(function: Callable[..., Any], *widths: int) -> bool:
    """Whether `function` of rows of these widths calls Python, which XLA cannot compile."""
    rows = max(widths) + 2  # unlike every width, so that mixed-up axes are found here
    specs = [tf.TensorSpec([rows, width]) for width in widths]
    traced = tf.function(lambda *tensors: function(*tensors), autograph=False)
    return any("PyFunc" in op for op in op_types(traced.get_concrete_function(*specs).graph))


def row_jacobians(
    function: Callable[[tf.Tensor], tf.Tensor],
    rows: tf.Tensor,
    outputs: int,
    delta: float | None = None,
) -> tf.Tensor:
    """[B, outputs, D]: the Jacobian at each of `rows` [B, D], of a function that treats them apart.

    It is exact, or with `delta` comes from central differences of that size.
    """
    width = rows.shape[1]
    if delta is not None:
        nudges = delta * np.stack([np.eye(width), -np.eye(width)]).astype(np.float32)
        nudged = tf.reshape(rows[:, None, None] + nudges, [-1, width])
        above, below = tf.unstack(tf.reshape(function(nudged), [-1, 2, width, outputs]), axis=1)
        return tf.transpose(above - below, [0, 2, 1]) / (2 * delta)

    # With a copy of each row for each output, one backward pass finds them all.
    copies = tf.reshape(tf.tile(rows[:, None], [1, outputs, 1]), [-1, width])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(copies)
        results = tf.reshape(function(copies), [-1, outputs, outputs])
        diagonal = tf.reduce_sum(results * tf.eye(outputs))
    gradients = tape.gradient(diagonal, copies, unconnected_gradients="zero")
    return tf.reshape(gradients, [-1, outputs, width])
