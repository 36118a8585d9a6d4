"""Arrays of numbers between bounds."""

import functools
from typing import Any

import gymnasium
import numpy as np

from baconian.common.spaces.base import Space

_HUGE = 1e30  # Environments often write the largest float where they mean "no bound".


class Box(Space, gymnasium.spaces.Box):
    """Arrays between `low` and `high`: two arrays, or two scalars and a shape."""

    @property
    def layout(self) -> Any:
        """Bounds and precision may differ, but bytes are pixels, which are read differently."""
        return "Box", self.item_shape, self.item_dtype == np.uint8

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low, self.high

    @property
    def flat_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Vectors of float32, in which a bound that is too large for it is infinite."""
        with np.errstate(over="ignore"):
            return self.low.ravel().astype(np.float32), self.high.ravel().astype(np.float32)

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
        if type(xs) is np.ndarray and xs.dtype is self.item_dtype:  # as on nearly every step
            if xs.shape == self.item_shape:
                return xs.reshape(1, -1)
            if xs.ndim == 2 and xs.shape[1:] == self.item_shape:
                return xs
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
