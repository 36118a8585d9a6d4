"""What all the spaces share."""

import copy
import functools
import math
import numbers
import reprlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from baconian.common.checks import all_finite
from baconian.common.error import ShapeNotCompatibleError, StateOrActionOutOfBoundError


class Space(gymnasium.Space[Any]):
    """What all of the package's spaces offer."""

    @functools.cached_property
    def item_shape(self) -> tuple[int, ...]:
        return self.shape or ()

    @functools.cached_property
    def item_dtype(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    @property
    def flat_dim(self) -> int:
        """The length of a flattened item, in which each discrete choice is one-hot."""
        return int(gymnasium.spaces.flatdim(self))

    @property
    def layout(self) -> Any:
        """Equal for two spaces in which each number has the same place and the same kind."""
        raise NotImplementedError

    @property
    def options(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If its numbers are choices: the first option of each, and how many it has."""
        return None

    @property
    def leaves(self) -> list["Space"]:
        """The parts that have no parts of their own, in the order of flattening."""
        return [self]

    def leaf_names(self, name: str) -> list[str]:
        """How one would write each of `leaves` in an item of that `name`."""
        return [name]

    def split_leaves(self, batch: np.ndarray) -> list[np.ndarray]:
        """A packed batch as one for each of `leaves`."""
        return [batch]

    def join_leaves(self, values: Iterator[Any]) -> Any:
        """The next of `values` for each of `leaves`, in dicts and tuples as in an item."""
        return next(values)

    @functools.cached_property
    def number_count(self) -> int:
        return sum(math.prod(leaf.item_shape) for leaf in self.leaves)

    @property
    def np_random(self) -> np.random.Generator:
        if self._np_random is None:  # Until it is seeded, a space follows `np.random.seed`.
            return np.random.default_rng(np.random.randint(2**31))
        return super().np_random

    def pack(self, item: Any) -> np.ndarray:
        """A copy of one item in packed form. A leading batch axis of length 1 is dropped."""
        packed = self._in_own_type(item).copy()
        shape = self.item_shape
        if packed.shape == shape:
            return packed
        if packed.shape == (1, *shape) or packed.size == math.prod(shape) == 1:
            return packed.reshape(shape)
        raise ShapeNotCompatibleError(f"Shape {packed.shape} does not fit {self}.")

    def unpack(self, packed: np.ndarray) -> Any:
        """One packed item as an environment expects it, which may share its memory."""
        return packed if type(packed) is np.ndarray else np.asarray(packed)

    def as_batch(self, items: Any) -> tuple[np.ndarray, bool]:
        """One item or many as a packed batch, and whether it was a single item."""
        array = self._in_own_type(items)
        shape = self.item_shape
        if array.shape == shape:
            return array[None], True
        if array.ndim and array.shape[1:] == shape:
            return array, False
        if math.prod(shape) == 1 and array.shape[1:] in ((), (1,)):
            return array.reshape(-1, *shape), array.ndim == 0
        raise ShapeNotCompatibleError(
            f"Shape {array.shape} is neither one item nor a batch of {self}."
        )

    def flatten(self, x: Any) -> np.ndarray:
        return self.flatten_n(self.pack(x))[0]

    def flatten_n(self, xs: Any) -> np.ndarray:
        """One item or many as rows of `flat_dim` numbers."""
        batch, _ = self.as_batch(xs)
        return self._flatten_batch(batch)

    def unflatten(self, x: np.ndarray) -> Any:
        return gymnasium.spaces.unflatten(self, np.asarray(x))

    def to_numbers(self, batch: np.ndarray) -> np.ndarray:
        """A packed batch as rows of `number_count` numbers, in which a choice is one number."""
        return batch.reshape(len(batch), self.number_count)

    def from_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Undoes `to_numbers`."""
        return self.pack_leaves(iter(self._columns_by_leaf(rows)))

    def clip_rows(self, rows: np.ndarray) -> np.ndarray:
        """`from_numbers`, with the numbers of each `Box` moved inside its bounds."""
        return self.from_numbers(rows)

    def pack_leaves(self, batches: Iterator[np.ndarray]) -> np.ndarray:
        """Undoes `split_leaves`, with the next of `batches` for each leaf."""
        batch = next(batches)
        return batch.astype(self.item_dtype).reshape(len(batch), *self.item_shape)

    def sample_batch(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` packed items, drawn with `rng` and not with the space's own generator."""
        twin = copy.deepcopy(self)
        twin.seed(int(rng.integers(2**31)))
        return np.stack([self.pack(twin.sample()) for _ in range(count)])

    def is_finite(self, packed: np.ndarray) -> bool:
        return self._is_whole or all_finite(packed)

    def check_choices(self, packed: np.ndarray) -> None:
        """Raises if a packed item or batch holds a choice that the space does not have."""

    def bound(self) -> tuple[Any, Any]:
        raise NotImplementedError(f"{self} has no bounds.")

    def clip(self, x: Any) -> Any:
        raise NotImplementedError(f"{self} has no bounds.")

    @functools.cached_property
    def _is_whole(self) -> bool:
        return self.item_dtype.kind in "iu"

    def _columns_by_leaf(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows]

    def _in_own_type(self, items: Any) -> np.ndarray:
        """Refuses what a cast would lose: NumPy turns 300 into the byte 44, and 0.9 into 0."""
        try:
            array = np.asarray(items)
        except ValueError:
            raise ShapeNotCompatibleError(f"{reprlib.repr(items)} does not fit {self}.") from None
        if array.dtype == self.item_dtype:
            return array
        if array.dtype.kind not in "biuf":
            if not all(isinstance(item, numbers.Real | np.bool_) for item in array.flat):
                raise ShapeNotCompatibleError(f"{self} holds numbers, not {reprlib.repr(items)}.")
            array = array.astype(float)
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(self.item_dtype)
        if self.item_dtype.kind == "f" and all_finite(cast):
            return cast
        is_lost = np.isinf(cast) & ~np.isinf(array) if cast.dtype.kind == "f" else cast != array
        if is_lost.any():
            value = array[is_lost][0]
            kind = "whole numbers" if self._is_whole else "numbers"
            raise StateOrActionOutOfBoundError(
                f"{self} holds {kind} of type {self.item_dtype}, not {value}."
            )
        return cast

    def _check_between(self, packed: np.ndarray, first: Any, count: Any) -> None:
        if (is_outside := (packed < first) | (packed - first >= count)).any():
            raise StateOrActionOutOfBoundError(f"{packed[is_outside][0]} lies outside {self}.")

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        return batch if batch.ndim == 2 else batch.reshape(len(batch), math.prod(self.item_shape))

    def _one_hot(self, choices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Zero-based choices [n, K] among `sizes` [K] as joined one-hot rows."""
        rows = np.zeros((len(choices), sizes.sum()), np.float32)
        np.put_along_axis(rows, choices + (np.cumsum(sizes) - sizes), 1.0, axis=1)
        return rows
