"""Gymnasium's spaces, extended with batching and flattening.

Every space has a packed form, in which one item is one NumPy value of `item_shape` and
`item_dtype`. Dict and Tuple items pack into structured arrays, so a batch from any space is a
single array and each part keeps its own dtype.
"""

import copy
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from baconian.common.checks import all_finite
from baconian.common.error import (
    ShapeNotCompatibleError,
    StateOrActionOutOfBoundError,
    UnsupportedSpaceError,
)

__all__ = [
    "Box",
    "Dict",
    "Discrete",
    "MultiBinary",
    "MultiDiscrete",
    "Space",
    "Tuple",
    "from_gymnasium",
]

_HUGE = 1e30  # Environments often write the largest float where they mean "no bound".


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
    def leaves(self) -> list["Space"]:
        """The parts that have no parts of their own, in the order of flattening."""
        return [self]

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
            self.seed(int(np.random.randint(2**31)))
        return super().np_random

    def pack(self, item: Any) -> np.ndarray:
        """A copy of one item in packed form. A leading batch axis of length 1 is dropped."""
        packed = np.array(self._whole(item) if self._is_whole else item, self.item_dtype)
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
        array = np.asarray(self._whole(items) if self._is_whole else items, self.item_dtype)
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

    def unflatten_n(self, xs: np.ndarray) -> np.ndarray:
        return np.stack([self.pack(self.unflatten(x)) for x in xs])

    def to_numbers(self, batch: np.ndarray) -> np.ndarray:
        """A packed batch as rows of `number_count` numbers, in which a choice is one number."""
        return batch.reshape(len(batch), self.number_count)

    def from_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Undoes `to_numbers`, for a space without parts."""
        return rows.astype(self.item_dtype).reshape(len(rows), *self.item_shape)

    def sample_batch(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` packed items, drawn with `rng` and not with the space's own generator."""
        twin = copy.deepcopy(self)
        twin.seed(int(rng.integers(2**31)))
        return np.stack([self.pack(twin.sample()) for _ in range(count)])

    def is_finite(self, packed: np.ndarray) -> bool:
        return self._is_whole or all_finite(packed)

    def bound(self) -> tuple[Any, Any]:
        raise NotImplementedError(f"{self} has no bounds.")

    def clip(self, x: Any) -> Any:
        raise NotImplementedError(f"{self} has no bounds.")

    @functools.cached_property
    def _is_whole(self) -> bool:
        return self.item_dtype.kind in "iu"

    def _whole(self, items: Any) -> Any:
        """Refuses fractions, which NumPy would round: a picture in [0, 1] would turn black."""
        if type(items) is int:
            return items
        array = np.asarray(items)
        if array.dtype.kind == "f" and (is_odd := array != np.floor(array)).any():
            raise StateOrActionOutOfBoundError(
                f"{self} holds whole numbers, not {array[is_odd][0]}."
            )
        return array

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        return batch if batch.ndim == 2 else batch.reshape(len(batch), math.prod(self.item_shape))

    def _one_hot(self, choices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Zero-based choices [n, K] among `sizes` [K] as joined one-hot rows."""
        if ((choices < 0) | (choices >= sizes)).any():
            raise StateOrActionOutOfBoundError(f"A value lies outside {self}.")
        rows = np.zeros((len(choices), sizes.sum()), np.float32)
        np.put_along_axis(rows, choices + (np.cumsum(sizes) - sizes), 1.0, axis=1)
        return rows


class Box(Space, gymnasium.spaces.Box):
    """Arrays between `low` and `high`: two arrays, or two scalars and a shape."""

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low, self.high

    @property
    def centre_and_half_width(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat map from [-1, 1] to the bounds. With a side open, that range moves inside."""
        low, high = (bound.ravel().astype(np.float64) for bound in self.bounds)
        bounded = self.is_bounded_at.ravel()
        centre, half_width = np.clip(0.0, low + 1, high - 1), np.ones_like(low)
        centre[bounded] = (high[bounded] + low[bounded]) / 2
        spans = bounded & (high > low)
        half_width[spans] = (high[spans] - low[spans]) / 2
        return centre.astype(np.float32), half_width.astype(np.float32)

    @property
    def is_bounded_at(self) -> np.ndarray:
        """For each entry, whether it has a real bound on both sides."""
        return (np.abs(self.low.astype(float)) < _HUGE) & (np.abs(self.high.astype(float)) < _HUGE)

    def bound(self) -> tuple[np.ndarray, np.ndarray]:
        return self.bounds

    def clip(self, x: Any) -> np.ndarray:
        return np.clip(np.reshape(x, self.shape), self.low, self.high).astype(self.dtype)

    def flatten_n(self, xs: Any) -> np.ndarray:
        if type(xs) is np.ndarray and xs.shape == self.item_shape and xs.dtype is self.item_dtype:
            return xs.reshape(1, -1)  # as on nearly every step
        return super().flatten_n(xs)

    def sample_batch(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.item_dtype.kind != "f" or not self.is_bounded_at.all():
            return super().sample_batch(count, rng)
        return self.clip_rows(rng.uniform(*self._bound_rows, (count, self.number_count)))

    def clip_rows(self, rows: np.ndarray) -> np.ndarray:
        """Flat rows as a packed batch that lies inside the space."""
        low, high = self._bound_rows
        clipped = np.minimum(np.maximum(rows, low), high).astype(self.item_dtype, copy=False)
        return clipped if len(self.item_shape) == 1 else clipped.reshape(-1, *self.item_shape)

    @functools.cached_property
    def _bound_rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low.reshape(1, -1), self.high.reshape(1, -1)

    def contains(self, x: Any) -> bool:
        array = np.asarray(x)
        if array.dtype.kind == self.item_dtype.kind == "f":
            array = array.astype(self.dtype)  # Precision alone does not put a value outside.
        return super().contains(array)


class Discrete(Space, gymnasium.spaces.Discrete):
    """The `n` integers from `start`."""

    def unpack(self, packed: np.ndarray) -> int:
        return int(packed)

    def bound(self) -> tuple[int, int]:
        start = int(self.start)
        return start, start + int(self.n)

    def clip(self, x: Any) -> int:
        return int(np.clip(np.rint(x).item(), self.start, self.start + self.n - 1))

    def sample_batch(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(*self.bound(), count)

    def to_numbers(self, batch: np.ndarray) -> np.ndarray:
        (low, high), choices = self.bound(), batch.ravel().tolist()
        if min(choices) < low or max(choices) >= high:
            raise StateOrActionOutOfBoundError(f"A value lies outside {self}.")
        return super().to_numbers(batch)

    def weighted_sample(self, weights: Sequence[float]) -> int:
        probabilities = np.asarray(weights, float) / np.sum(weights)
        return int(self.start + self.np_random.choice(self.n, p=probabilities))

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        return self._one_hot((batch - self.start)[:, None], np.array([self.n]))


class MultiDiscrete(Space, gymnasium.spaces.MultiDiscrete):
    """An array of choices, each among its own number of integers."""

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        choices = super()._flatten_batch(batch - self.start).astype(np.int64)
        return self._one_hot(choices, self.nvec.ravel().astype(np.int64))


class MultiBinary(Space, gymnasium.spaces.MultiBinary):
    """An array of zeros and ones."""


class _Composite(Space):
    """What Dict and Tuple share: their parts are the fields of a structured array."""

    def _parts(self) -> dict[Any, Space]:
        raise NotImplementedError

    def _join(self, parts: dict[Any, Any]) -> Any:
        raise NotImplementedError

    @functools.cached_property
    def item_dtype(self) -> np.dtype[Any]:
        parts = self._parts().items()
        return np.dtype([(str(key), part.item_dtype, part.item_shape) for key, part in parts])

    def pack(self, item: Any) -> np.ndarray:
        batch, _ = self.as_batch(item)
        if len(batch) != 1:
            raise ShapeNotCompatibleError(f"Expected one item of {self}, not {len(batch)}.")
        return batch.reshape(()).copy()

    def unpack(self, packed: np.ndarray) -> Any:
        parts = self._parts().items()
        return self._join({key: part.unpack(packed[str(key)]) for key, part in parts})

    def as_batch(self, items: Any) -> tuple[np.ndarray, bool]:
        if isinstance(items, np.ndarray | np.void) and items.dtype == self.item_dtype:
            return np.asarray(items).reshape(-1), items.ndim == 0
        if isinstance(items, list) and all(isinstance(i, Mapping | tuple) for i in items):
            return np.stack([self.pack(item) for item in items]), False
        columns, are_single = {}, []
        for key, part in self._parts().items():
            try:
                columns[str(key)], is_single = part.as_batch(items[key])
            except (LookupError, TypeError):
                raise ShapeNotCompatibleError(f"Part {key!r} of {self} is missing.") from None
            except (ShapeNotCompatibleError, StateOrActionOutOfBoundError) as error:
                raise type(error)(f"Part {key!r}: {error}") from None
            are_single.append(is_single)
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) != 1:
            raise ShapeNotCompatibleError(f"The parts have different batch sizes: {lengths}.")
        batch = np.empty(max(lengths.values()), self.item_dtype)
        for name, column in columns.items():
            batch[name] = column
        return batch, all(are_single)

    @property
    def leaves(self) -> list[Space]:
        return [leaf for part in self._parts().values() for leaf in part.leaves]

    def split_leaves(self, batch: np.ndarray) -> list[np.ndarray]:
        parts = self._parts().items()
        return [leaf for key, part in parts for leaf in part.split_leaves(batch[str(key)])]

    def join_leaves(self, values: Iterator[Any]) -> Any:
        return self._join({key: part.join_leaves(values) for key, part in self._parts().items()})

    def to_numbers(self, batch: np.ndarray) -> np.ndarray:
        return np.hstack([part.to_numbers(batch[str(key)]) for key, part in self._parts().items()])

    def is_finite(self, packed: np.ndarray) -> bool:
        return all(part.is_finite(packed[str(key)]) for key, part in self._parts().items())

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        parts = self._parts().items()
        return np.hstack([part._flatten_batch(batch[str(key)]) for key, part in parts])


class Dict(_Composite, gymnasium.spaces.Dict):
    """Named parts, always in key order."""

    def __init__(self, spaces: Mapping[str, gymnasium.Space[Any]]) -> None:
        super().__init__([(key, from_gymnasium(spaces[key])) for key in sorted(spaces, key=str)])

    def _parts(self) -> dict[Any, Any]:
        return self.spaces

    def _join(self, parts: dict[Any, Any]) -> Any:
        return parts


class Tuple(_Composite, gymnasium.spaces.Tuple):
    """Parts in order, given one by one or as a sequence."""

    def __init__(self, *components: Any) -> None:
        if len(components) == 1 and not isinstance(components[0], gymnasium.Space):
            components = tuple(components[0])
        super().__init__([from_gymnasium(component) for component in components])

    def _parts(self) -> dict[Any, Any]:
        return dict(enumerate(self.spaces))

    def _join(self, parts: dict[Any, Any]) -> Any:
        return tuple(parts.values())


def from_gymnasium(space: Any) -> Space:
    """The package's form of a gymnasium space."""
    if isinstance(space, Space):
        return space
    if isinstance(space, gymnasium.spaces.Box):
        return Box(space.low, space.high, space.shape, np.dtype(space.dtype).type)
    if isinstance(space, gymnasium.spaces.Discrete):
        return Discrete(space.n, start=space.start)
    if isinstance(space, gymnasium.spaces.MultiDiscrete):
        return MultiDiscrete(space.nvec, np.dtype(space.dtype).type, start=space.start)
    if isinstance(space, gymnasium.spaces.MultiBinary):
        return MultiBinary(space.n)
    if isinstance(space, gymnasium.spaces.Dict):
        return Dict(space.spaces)
    if isinstance(space, gymnasium.spaces.Tuple):
        return Tuple(space.spaces)
    raise UnsupportedSpaceError(
        f"The space {space} is not supported. Wrap the environment so that it uses Box, Discrete, "
        "MultiDiscrete, MultiBinary, Dict or Tuple."
    )
