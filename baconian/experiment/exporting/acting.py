"""The graph from an observation's parts to the action that reaches the environment."""

import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.common.choices import MASK, Choices
from baconian.common.error import UsageError
from baconian.common.spaces import Box, Dict, Space, Tuple
from baconian.core.env import EnvSpec
from baconian.experiment.exporting import float32
from baconian.experiment.exporting.action_wrappers import ActionMap
from baconian.experiment.exporting.agent_parts import actor_of
from baconian.experiment.exporting.guards import Guard
from baconian.tf.excerpt import Excerpt
from baconian.tf.workspace import Session

MEMORY = "memory"
_LARGEST_CHOICE = 2**24  # An algorithm's graph holds choices in float32.

Act = Callable[[tf.Tensor], tuple[dict[str, tf.Tensor], tf.Tensor]]
"""From the memory to the action's parts by name, and the next memory."""
Player = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]
"""One step of a written model, from inputs to outputs, with any `MEMORY` among both."""
_Checks = dict[str, tf.Tensor]
"""Each error's message, and whether all is well."""


class ActingGraph(NamedTuple):
    """`excerpt` leads from the `inputs` and the memory to the `outputs` and the next memory."""

    inputs: dict[str, tf.Tensor]
    outputs: list[str]
    memory_size: int
    excerpt: Excerpt

    def rebuilt(self) -> tuple[dict[str, tf.Tensor], Act]:
        """Placeholders for the `inputs` in the current graph, and the policy that reads them."""
        apply = self.excerpt.rebuilt()
        inputs = {
            name: tf.compat.v1.placeholder(x.dtype, x.shape, name)
            for name, x in self.inputs.items()
        }

        def act(memory: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
            *parts, later = apply(*inputs.values(), memory)
            return dict(zip(self.outputs, parts, strict=True)), later

        return inputs, act

    def memory_placeholder(self) -> tf.Tensor:
        return tf.compat.v1.placeholder(tf.float32, [None, self.memory_size], MEMORY)


def acting_graph(
    algo: Algo, wrappers: Sequence[ActionMap], session: Session, precision: tf.DType, guard: Guard
) -> ActingGraph:
    """In float32 it moves the means of the algorithm's scaler, so `algo` is spent afterwards."""
    spec, is_narrow = algo.env_spec, precision == tf.float32
    leaves = dict(zip(_input_names(spec), spec.obs_space.leaves, strict=True))
    space = wrappers[-1].space if wrappers else spec.action_space
    for leaf in (*leaves.values(), *spec.action_space.leaves):
        _check_choices_fit(leaf)
    if is_narrow and wrappers and isinstance(space, Box) and space.item_dtype == np.float64:
        float32.check_digits("the action", *space.centre_and_half_width)

    inputs = {
        name: tf.compat.v1.placeholder(_dtype_of(leaf, precision), [None, *leaf.item_shape])
        for name, leaf in leaves.items()
    }
    memory = tf.compat.v1.placeholder(tf.float32, [None, algo.memory_size])
    columns = {name: tf.reshape(x, [-1, math.prod(x.shape[1:])]) for name, x in inputs.items()}
    checks = _checks_of(columns, leaves)
    masks = []
    if spec.has_masks:
        _check_takes_mask(algo)
        if not spec.shows_masks:
            inputs[MASK] = tf.compat.v1.placeholder(tf.bool, [None, spec.mask_size])
        flags = tf.reshape(tf.cast(inputs[MASK], tf.float32), [-1, spec.mask_size])
        checks |= _checks_of_mask(flags, tf.shape(next(iter(columns.values())))[0], spec.choices)
        masks.append(_checked(flags, checks, guard) > 0)
    if is_narrow:
        for name, offset in float32.take_offsets_from_scaler(algo, leaves).items():
            columns[name] = _minus(columns[name], offset)
    numbers = tf.concat([tf.cast(column, precision) for column in columns.values()], axis=1)

    rows, next_memory = algo.act_in_graph(_checked(numbers, checks, guard), memory, *masks)
    message = "The action is not finite: an observation is too large, or a weight is not finite."
    rows = _checked(rows, {message: _all_finite(rows)}, guard)
    with tf.control_dependencies([rows]):  # A step that fails leaves a kept memory as it was.
        next_memory = tf.identity(next_memory)
    rows = _clipped(tf.cast(rows, precision), spec.action_space)
    for wrapper in wrappers:
        rows = _clipped(wrapper.apply(rows), wrapper.space)
    actions = [
        tf.cast(tf.reshape(piece, [-1, *leaf.item_shape]), _dtype_of(leaf, precision))
        for leaf, piece in _by_leaf(rows, space)
    ]
    excerpt = Excerpt(session, [*inputs.values(), memory], [*actions, next_memory])
    return ActingGraph(inputs, _output_names(space), algo.memory_size, excerpt)


def _by_leaf(rows: tf.Tensor, space: Space) -> Iterator[tuple[Space, tf.Tensor]]:
    widths = [leaf.number_count for leaf in space.leaves]
    pieces = tf.split(rows, widths, axis=1) if len(widths) > 1 else [rows]
    return zip(space.leaves, pieces, strict=True)


def _check_takes_mask(algo: Algo) -> None:
    for part in (algo, actor_of(algo)):
        try:
            inspect.signature(part.act_in_graph).bind("numbers", "memory", "allowed")
        except TypeError:
            raise UsageError(
                f"The task has action masks, so to be exported, {type(part).__name__} needs a "
                "method act_in_graph(numbers, memory, allowed)."
            ) from None


def _dtype_of(space: Space, precision: tf.DType) -> Any:
    is_narrowed = precision == tf.float32 and space.item_dtype.kind == "f"
    return precision if is_narrowed else space.item_dtype


def _check_choices_fit(space: Space) -> None:
    if space.options is None:
        return
    first, count = space.options
    if np.abs([first, first + count - 1]).max() > _LARGEST_CHOICE:
        raise UsageError(
            f"An exported model cannot tell the choices of {space} apart, as they pass "
            f"{_LARGEST_CHOICE:,}. Number them from 0 in the environment."
        )


def _checks_of(columns: Mapping[str, tf.Tensor], leaves: Mapping[str, Space]) -> _Checks:
    checks = {}
    for name, column in columns.items():
        if options := leaves[name].options:
            whole, (first, count) = tf.cast(column, tf.int64), options
            is_inside = (whole >= first) & (whole <= first + count - 1)
            checks[f"A value of {name} lies outside {leaves[name]}."] = tf.reduce_all(is_inside)
        elif column.dtype.is_floating:
            checks[f"A value of {name} is not finite."] = _all_finite(column)
    return checks


def _checks_of_mask(flags: tf.Tensor, count: tf.Tensor, choices: Choices) -> _Checks:
    entries = np.repeat(np.eye(len(choices.sizes), dtype=np.float32), choices.sizes, axis=0)
    are_flags = tf.equal(flags, 0) | tf.equal(flags, 1)
    return {
        f"{MASK} needs a row for each observation.": tf.equal(tf.shape(flags)[0], count),
        f"A value of {MASK} is neither 0 nor 1.": tf.reduce_all(are_flags),
        f"A row of {MASK} allows no action.": tf.reduce_all(flags @ entries > 0.5),
    }


def _all_finite(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.float16:  # ONNX cannot test these.
        values = tf.cast(values, tf.float32)
    return tf.reduce_all(tf.math.is_finite(values))


def _checked(value: tf.Tensor, checks: _Checks, guard: Guard) -> tf.Tensor:
    """`value`, which the model gives only if all the checks pass."""
    for message, is_sound in checks.items():
        value = guard(value, is_sound, message)
    return value


def _minus(column: tf.Tensor, offset: np.ndarray) -> tf.Tensor:
    """An unsigned difference would wrap around."""
    if column.dtype.is_floating:
        return column - offset
    return tf.cast(column, tf.int64) - offset.astype(np.int64)


def _clipped(rows: tf.Tensor, space: Space) -> tf.Tensor:
    if isinstance(space, Dict | Tuple):
        return tf.concat([_clipped(piece, leaf) for leaf, piece in _by_leaf(rows, space)], axis=1)
    if not isinstance(space, Box):
        return rows
    with np.errstate(over="ignore"):
        low, high = (bound.ravel().astype(rows.dtype.as_numpy_dtype) for bound in space.bounds)
    return tf.clip_by_value(rows, low, high)


def _input_names(spec: EnvSpec) -> list[str]:
    """A Dict's keys, joined by _ where they nest. All else is `observation`, and its place."""
    names = [MEMORY, *[MASK] * spec.has_masks]  # The signature `step` takes the first.
    reserved = len(names)
    for path in _paths(spec.obs_space):
        name = _joined(path)
        if not name[:1].isalpha():
            name = f"observation_{name}".rstrip("_")
        names.append(MASK if path == (MASK,) and spec.has_masks else unused_name(name, names))
    return names[reserved:]


def _output_names(space: Space) -> list[str]:
    """`action`, followed by the keys or places of a part."""
    names: list[str] = []
    for path in _paths(space):
        names.append(unused_name(_joined(("action", *path)), names))
    return names


def _paths(space: Any) -> Iterator[tuple[Any, ...]]:
    if not isinstance(space, Dict | Tuple):
        yield ()
        return
    for key, part in space.named_parts().items():
        yield from ((key, *path) for path in _paths(part))


def _joined(path: tuple[Any, ...]) -> str:
    return re.sub(r"\W", "_", "_".join(map(str, path)), flags=re.ASCII)


def unused_name(name: str, taken: Sequence[str]) -> str:
    return next(n for i in itertools.count() if (n := name + "_" * i) not in taken)
