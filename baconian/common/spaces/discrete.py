"""Spaces of choices."""

import functools
from typing import Any

import gymnasium
import numpy as np

from baconian.common.spaces.base import Space


class Discrete(Space, gymnasium.spaces.Discrete):
    """The `n` integers from `start`."""

    @property
    def layout(self) -> Any:
        return "Discrete", *self.bound()

    @property
    def options(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.start], np.int64), np.array([self.n], np.int64)

    def unpack(self, packed: np.ndarray) -> int:
        return int(packed)

    def bound(self) -> tuple[int, int]:
        start = int(self.start)
        return start, start + int(self.n)

    def clip(self, x: Any) -> int:
        return int(np.clip(np.rint(x).item(), self.start, self.start + self.n - 1))

    def sample_batch(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(*self.bound(), count)

    def check_choices(self, packed: np.ndarray) -> None:
        (low, high), choices = self._bounds, packed.ravel().tolist()
        if choices and (min(choices) < low or max(choices) >= high):  # quicker for a few
            self._check_between(packed.ravel(), low, high - low)

    def to_numbers(self, batch: np.ndarray) -> np.ndarray:
        self.check_choices(batch)
        return super().to_numbers(batch)

    @functools.cached_property
    def _bounds(self) -> tuple[int, int]:
        return self.bound()

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        self.check_choices(batch)
        return self._one_hot((batch - self.start)[:, None], np.array([self.n]))


class MultiDiscrete(Space, gymnasium.spaces.MultiDiscrete):
    """An array of choices, each among its own number of integers."""

    @property
    def layout(self) -> Any:
        return "MultiDiscrete", self.nvec.tolist(), self.start.tolist()

    @property
    def options(self) -> tuple[np.ndarray, np.ndarray]:
        return self.start.ravel().astype(np.int64), self.nvec.ravel().astype(np.int64)

    def check_choices(self, packed: np.ndarray) -> None:
        self._check_between(packed, self.start, self.nvec)

    def to_numbers(self, batch: np.ndarray) -> np.ndarray:
        self.check_choices(batch.reshape(-1, *self.item_shape))
        return super().to_numbers(batch)

    def _flatten_batch(self, batch: np.ndarray) -> np.ndarray:
        self.check_choices(batch)
        choices = super()._flatten_batch(batch - self.start).astype(np.int64)
        return self._one_hot(choices, self.nvec.ravel().astype(np.int64))


class MultiBinary(Space, gymnasium.spaces.MultiBinary):
    """An array of zeros and ones."""

    @property
    def layout(self) -> Any:
        return "MultiBinary", self.item_shape

    @property
    def options(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(self.number_count, np.int64), np.full(self.number_count, 2, np.int64)

    def check_choices(self, packed: np.ndarray) -> None:
        self._check_between(packed, 0, 2)
