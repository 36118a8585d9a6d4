"""Spaces of choices."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from baconian.common.error import StateOrActionOutOfBoundError
from baconian.common.spaces.base import Space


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
