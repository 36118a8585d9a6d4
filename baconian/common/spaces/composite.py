"""Spaces made of others, and the conversion of any of gymnasium's."""

import functools
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from baconian.common.error import (
    ShapeNotCompatibleError,
    StateOrActionOutOfBoundError,
    UnsupportedSpaceError,
)
from baconian.common.spaces.base import Space
from baconian.common.spaces.box import Box
from baconian.common.spaces.discrete import Discrete, MultiBinary, MultiDiscrete


class _Composite(Space):
    """What Dict and Tuple share: their parts are the fields of a structured array."""

    def named_parts(self) -> dict[Any, Space]:
        raise NotImplementedError

    def _join(self, parts: dict[Any, Any]) -> Any:
        raise NotImplementedError

    def _keys_in(self, items: Any) -> Iterable[Any]:
        raise NotImplementedError

    @property
    def layout(self) -> Any:
        return [(key, part.layout) for key, part in self.named_parts().items()]

    @functools.cached_property
    def item_dtype(self) -> np.dtype[Any]:
        parts = self.named_parts().items()
        return np.dtype([(str(key), part.item_dtype, part.item_shape) for key, part in parts])

    def pack(self, item: Any) -> np.ndarray:
        batch, _ = self.as_batch(item)
        if len(batch) != 1:
            raise ShapeNotCompatibleError(f"Expected one item of {self}, not {len(batch)}.")
        return batch.reshape(()).copy()

    def unpack(self, packed: np.ndarray) -> Any:
        parts = self.named_parts().items()
        return self._join({key: part.unpack(packed[str(key)]) for key, part in parts})

    def as_batch(self, items: Any) -> tuple[np.ndarray, bool]:
        if isinstance(items, np.ndarray | np.void) and items.dtype == self.item_dtype:
            return np.asarray(items).reshape(-1), items.ndim == 0
        if isinstance(items, list) and all(isinstance(i, Mapping | tuple) for i in items):
            return np.stack([self.pack(item) for item in items]), False
        columns, are_single = {}, []
        for key, part in self.named_parts().items():
            try:
                columns[str(key)], is_single = part.as_batch(items[key])
            except (LookupError, TypeError):
                raise ShapeNotCompatibleError(
                    f"Part {key!r} of {self} is missing from the {type(items).__name__} "
                    f"{reprlib.repr(items)}."
                ) from None
            except (ShapeNotCompatibleError, StateOrActionOutOfBoundError) as error:
                raise type(error)(f"Part {key!r}: {error}") from None
            are_single.append(is_single)
        for key in self._keys_in(items):
            if str(key) not in columns:
                raise ShapeNotCompatibleError(f"Part {key!r} is not in {self}.")
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) != 1:
            raise ShapeNotCompatibleError(f"The parts have different batch sizes: {lengths}.")
        batch = np.empty(max(lengths.values()), self.item_dtype)
        for name, column in columns.items():
            batch[name] = column
        return batch, all(are_single)

    @property
    def leaves(self) -> list[Space]:
        return [leaf for part in self.named_parts().values() for leaf in part.leaves]

    def leaf_names(self, name: str) -> list[str]:
        parts = self.named_parts().items()
        return [leaf for key, part in parts for leaf in part.leaf_names(f"{name}[{key!r}]")]

    def split_leaves(self, batch: np.ndarray) -> list[np.ndarray]:
        parts = self.named_parts().items()
        return [leaf for key, part in parts for leaf in part.split_leaves(batch[str(key)])]

    def join_leaves(self, values: Iterator[Any]) -> Any:
        return self._join(
            {key: part.join_leaves(values) for key, part in self.named_parts().items()}
        )

    def to_numbers(self, batch: np.ndarray) -> np.ndarray:
        return np.hstack(
            [part.to_numbers(batch[str(key)]) for key, part in self.named_parts().items()]
        )

    def clip_rows(self, rows: np.ndarray) -> np.ndarray:
        pieces = zip(self.leaves, self._columns_by_leaf(rows), strict=True)
        return self.pack_leaves(leaf.clip_rows(piece) for leaf, piece in pieces)

    def pack_leaves(self, batches: Iterator[np.ndarray]) -> np.ndarray:
        parts = [part.pack_leaves(batches) for part in self.named_parts().values()]
        packed = np.empty(len(parts[0]), self.item_dtype)
        for key, part in zip(self.named_parts(), parts, strict=True):
            packed[str(key)] = part
        return packed

    def _columns_by_leaf(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, np.cumsum([leaf.number_count for leaf in self.leaves])[:-1], axis=1)

    def check_choices(self, packed: np.ndarray) -> None:
        for key, part in self.named_parts().items():
            try:
                part.check_choices(packed[str(key)])
            except StateOrActionOutOfBoundError as error:
                raise type(error)(f"Part {key!r}: {error}") from None

    def is_finite(self, packed: np.ndarray) -> bool:
        return all(part.is_finite(packed[str(key)]) for key, part in self.named_parts().items())

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        parts = self.named_parts().items()
        return np.hstack([part._flatten_batch(batch[str(key)]) for key, part in parts])


class Dict(_Composite, gymnasium.spaces.Dict):
    """Named parts, always in key order."""

    def __init__(self, spaces: Mapping[str, gymnasium.Space[Any]]) -> None:
        super().__init__([(key, from_gymnasium(spaces[key])) for key in sorted(spaces, key=str)])

    def named_parts(self) -> dict[Any, Any]:
        return self.spaces

    def _join(self, parts: dict[Any, Any]) -> Any:
        return parts

    def _keys_in(self, items: Any) -> Iterable[Any]:
        is_record = isinstance(items, np.ndarray | np.void)
        return items.dtype.names or () if is_record else items.keys()


class Tuple(_Composite, gymnasium.spaces.Tuple):
    """Parts in order, given one by one or as a sequence."""

    def __init__(self, *components: Any) -> None:
        if len(components) == 1 and not isinstance(components[0], gymnasium.Space):
            components = tuple(components[0])
        super().__init__([from_gymnasium(component) for component in components])

    def as_batch(self, items: Any) -> tuple[np.ndarray, bool]:
        batch, is_single = super().as_batch(items)
        is_packed = isinstance(items, np.ndarray) and items.dtype.names
        is_of_items = isinstance(items, list) and isinstance(items[0], tuple)
        if not (is_single or is_packed or is_of_items or isinstance(items, tuple)):
            raise ShapeNotCompatibleError(
                f"The rows of {reprlib.repr(items)} may be items or parts of {self}. Give a list "
                "of tuples, or a tuple with a batch for each part."
            )
        return batch, is_single

    def _keys_in(self, items: Any) -> Iterable[Any]:
        return range(len(items))

    def named_parts(self) -> dict[Any, Any]:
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
