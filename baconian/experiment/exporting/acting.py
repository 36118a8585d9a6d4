"""The graph from an observation's parts to the action that reaches the environment."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.common.error import UsageError
from baconian.common.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple
from baconian.experiment.exporting import litert
from baconian.experiment.exporting.action_wrappers import ActionMap
from baconian.tf.excerpt import Excerpt
from baconian.tf.workspace import Session

_LARGEST_CHOICE = 2**24  # An algorithm's graph holds choices in float32.

_Checks = dict[str, tf.Tensor]
"""Each error's message, and whether all is well."""


def acting_graph(
    algo: Algo, wrappers: Sequence[ActionMap], session: Session, is_lite: bool
) -> tuple[dict[str, tf.Tensor], Excerpt]:
    """The inputs by name, and the graph from those and the memory to the action and the next."""
    spec, precision = algo.env_spec, tf.float32 if is_lite else tf.float64
    leaves = dict(zip(_input_names(spec.obs_space), spec.obs_space.leaves, strict=True))
    space = wrappers[-1].space if wrappers else spec.action_space
    for leaf in (*leaves.values(), spec.action_space):
        _check_choices_fit(leaf)
    if is_lite and wrappers and isinstance(space, Box) and space.item_dtype == np.float64:
        litert.check_digits("the action", *space.centre_and_half_width)

    inputs = {
        name: tf.compat.v1.placeholder(_dtype_of(leaf, precision), [None, *leaf.item_shape])
        for name, leaf in leaves.items()
    }
    memory = tf.compat.v1.placeholder(tf.float32, [None, algo.memory_size])
    columns = {name: tf.reshape(x, [-1, math.prod(x.shape[1:])]) for name, x in inputs.items()}
    checks = _checks_of(columns, leaves)
    if is_lite:
        for name, offset in litert.take_offsets_from_scaler(algo, leaves).items():
            columns[name] = _minus(columns[name], offset)
    numbers = tf.concat([tf.cast(column, precision) for column in columns.values()], axis=1)

    rows, next_memory = algo.act_in_graph(_checked(numbers, checks, is_lite), memory)
    message = "The action is not finite: an observation is too large, or a weight is not finite."
    rows = _checked(rows, {message: _all_finite(rows)}, is_lite)
    with tf.control_dependencies([rows]):  # A step that fails leaves a kept memory as it was.
        next_memory = tf.identity(next_memory)
    rows = _clipped(tf.cast(rows, precision), spec.action_space)
    for wrapper in wrappers:
        rows = _clipped(wrapper.apply(rows), wrapper.space)
    action = tf.cast(tf.reshape(rows, [-1, *space.item_shape]), _dtype_of(space, precision))
    return inputs, Excerpt(session, [*inputs.values(), memory], [action, next_memory])


def _dtype_of(space: Space, precision: tf.DType) -> Any:
    is_narrowed = precision == tf.float32 and space.item_dtype.kind == "f"
    return precision if is_narrowed else space.item_dtype


def _choices_of(space: Space) -> tuple[np.ndarray, np.ndarray] | None:
    """The first and the last choice of each entry, if it holds choices."""
    if isinstance(space, MultiBinary):
        return np.zeros(1, np.int64), np.ones(1, np.int64)
    if not isinstance(space, Discrete | MultiDiscrete):
        return None
    first = np.ravel(space.start).astype(np.int64)
    sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec).astype(np.int64)
    return first, first + sizes - 1


def _check_choices_fit(space: Space) -> None:
    if (choices := _choices_of(space)) and np.abs(choices).max() > _LARGEST_CHOICE:
        raise UsageError(
            f"An exported model cannot tell the choices of {space} apart, as they pass "
            f"{_LARGEST_CHOICE:,}. Number them from 0 in the environment."
        )


def _checks_of(columns: Mapping[str, tf.Tensor], leaves: Mapping[str, Space]) -> _Checks:
    checks = {}
    for name, column in columns.items():
        if choices := _choices_of(leaves[name]):
            whole = tf.cast(column, tf.int64)
            is_inside = (whole >= choices[0]) & (whole <= choices[1])
            checks[f"A value of {name} lies outside {leaves[name]}."] = tf.reduce_all(is_inside)
        elif column.dtype.is_floating:
            checks[f"A value of {name} is not finite."] = _all_finite(column)
    return checks


def _all_finite(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(tf.math.is_finite(values))


def _checked(value: tf.Tensor, checks: _Checks, is_lite: bool) -> tf.Tensor:
    """`value`, which the model gives only if all the checks pass."""
    for message, is_sound in checks.items():
        if is_lite:
            value = litert.failing_unless(is_sound, value)
        else:
            with tf.control_dependencies([tf.raw_ops.Assert(condition=is_sound, data=[message])]):
                value = tf.identity(value)
    return value


def _minus(column: tf.Tensor, offset: np.ndarray) -> tf.Tensor:
    """An unsigned difference would wrap around."""
    if column.dtype.is_floating:
        return column - offset
    return tf.cast(column, tf.int64) - offset.astype(np.int64)


def _clipped(rows: tf.Tensor, space: Space) -> tf.Tensor:
    if not isinstance(space, Box):
        return rows
    with np.errstate(over="ignore"):
        low, high = (bound.ravel().astype(rows.dtype.as_numpy_dtype) for bound in space.bounds)
    return tf.clip_by_value(rows, low, high)


def _input_names(space: Space) -> list[str]:
    """A Dict's keys, joined by _ where they nest. All else is `observation`, and its place."""

    def paths(part: Any) -> Iterator[tuple[Any, ...]]:
        if not isinstance(part, Dict | Tuple):
            yield ()
            return
        for key, inner in part.spaces.items() if isinstance(part, Dict) else enumerate(part.spaces):
            yield from ((key, *path) for path in paths(inner))

    names = ["memory"]  # taken by the signature `step`
    for path in paths(space):
        name = re.sub(r"\W", "_", "_".join(map(str, path)), flags=re.ASCII)
        if not name[:1].isalpha():
            name = f"observation_{name}".rstrip("_")
        names.append(next(n for i in itertools.count() if (n := name + "_" * i) not in names))
    return names[1:]
