"""The discrete entries of an action, and the masks that say which of their options are allowed.

An action has K such entries, with M options in all. A mask has a flag for each option, entry by
entry, and a bit has the options 0 and 1. B is the number of rows.
"""

import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from baconian.common.error import ShapeNotCompatibleError, StateOrActionOutOfBoundError
from baconian.common.spaces import Dict, Space, Tuple

MASK = "action_mask"
"""The key of a mask in an `info`, or in a `Dict` observation."""


class Choices:
    """`firsts`, `sizes`, and the places in an action's numbers (`columns`) and in a mask: [K]."""

    def __init__(self, space: Space) -> None:
        self.space = space
        firsts, sizes, columns, start = list[int](), list[int](), list[int](), 0
        for leaf in space.leaves:
            if leaf.options is not None:
                firsts += leaf.options[0].tolist()
                sizes += leaf.options[1].tolist()
                columns += range(start, start + leaf.number_count)
            start += leaf.number_count
        self.firsts, self.sizes, self.columns = (np.array(x, int) for x in (firsts, sizes, columns))
        self.offsets = np.cumsum(self.sizes) - self.sizes
        self.width = sum(sizes)

    def mask_of(self, given: Any) -> np.ndarray:
        """[M], from flags in one row, or in a row for each entry or part of the action."""
        return self._flags(self._joined(given, self.space), (self.width,), given)

    def masks_of(self, given: Any, count: int) -> np.ndarray:
        """[B, M], from one mask for all rows or one for each. None allows every action."""
        if given is None:
            return np.ones((count, self.width), bool)
        if isinstance(given, np.ndarray) and given.shape == (count, self.width):
            return self._flags(given, given.shape, given)
        try:
            return np.tile(self.mask_of(given), (count, 1))
        except ShapeNotCompatibleError:
            is_sequence = isinstance(given, list | tuple) or np.ndim(given) > 0
            if not is_sequence or all(map(np.isscalar, given)):
                raise
            masks = np.array([self.mask_of(row) for row in given])
        return self._flags(masks, (count, self.width), given)

    def are_empty(self, masks: np.ndarray) -> Any:
        """[B]: whether some entry has no option left."""
        return ~np.logical_or.reduceat(masks, self.offsets, axis=1).all(axis=1)

    def are_forbidden(self, actions: np.ndarray, masks: np.ndarray) -> Any:
        """[B], for a packed batch of `actions`."""
        chosen = self.space.to_numbers(actions)[:, self.columns].astype(int)
        return ~np.take_along_axis(masks, chosen - self.firsts + self.offsets, axis=1).all(axis=1)

    def sample(self, count: int, rng: np.random.Generator, masks: np.ndarray | None) -> np.ndarray:
        """Packed actions, drawn evenly from those that are allowed."""
        actions = self.space.sample_batch(count, rng)
        if masks is None:
            return actions
        scores = np.split(np.where(masks, rng.random(masks.shape), -1), self.offsets[1:], axis=1)
        numbers = self.space.to_numbers(actions).copy()
        numbers[:, self.columns] = np.transpose([x.argmax(axis=1) for x in scores]) + self.firsts
        return self.space.from_numbers(numbers)

    def _joined(self, given: Any, space: Space) -> Any:
        """The flags in a row, if they come as gymnasium's `sample` takes them."""
        if isinstance(space, Dict) and isinstance(given, Mapping):
            pairs = [(given.get(key), part) for key, part in space.named_parts().items()]
        elif isinstance(space, Tuple) and isinstance(given, tuple) and len(given) == len(space):
            pairs = list(zip(given, space.named_parts().values(), strict=True))
        else:
            is_nested = isinstance(given, tuple | list) or np.ndim(given) > 1
            try:
                is_by_entry = is_nested and list(map(np.size, given)) == self.sizes.tolist()
            except ValueError:  # Its items have parts of their own, as the rows of a batch may.
                return given
            return np.hstack(list(given)) if is_by_entry and len(given) else given
        return np.concatenate([Choices(part).masks_of(mask, 1)[0] for mask, part in pairs])

    def _flags(self, mask: Any, shape: tuple[int, ...], given: Any) -> np.ndarray:
        try:
            flags = np.asarray(mask)
        except ValueError:
            flags = np.empty(0)
        if flags.shape != shape:
            raise ShapeNotCompatibleError(
                f"An action mask for {self.space} has the shape {shape}, a flag for each option, "
                f"and not {reprlib.repr(given)}."
            )
        if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
            raise StateOrActionOutOfBoundError(
                f"An action mask holds true or 1 where an action is allowed, and else false or 0, "
                f"not {reprlib.repr(given)}."
            )
        return flags.astype(bool)
