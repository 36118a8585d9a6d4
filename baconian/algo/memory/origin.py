"""What lets a table of float32 keep a number such as a timestamp."""

import numpy as np

from baconian.common.precision import LARGE
from baconian.common.state import GrowingArrays, Parts, Role, Stateful


class Origin(Stateful):
    """The `values` from which a stored state's `columns` are measured, or None if all are 0."""

    def __init__(self) -> None:
        self.columns = np.zeros(0, int)
        self.values: np.ndarray | None = None
        self.is_settled = False

    def settle_at(self, state: np.ndarray) -> None:
        """Takes the large numbers of the first state of an empty table."""
        first = state[self.columns].astype(float)
        is_large = np.abs(first) >= LARGE
        self.values = np.where(is_large, first, 0.0) if is_large.any() else None
        self.is_settled = True

    def subtracted(self, states: np.ndarray) -> np.ndarray:
        return self._moved(states, self.columns, -1)

    def added(self, states: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """`columns` replaces its own, for rows in which the same numbers have other places."""
        return self._moved(states, self.columns if columns is None else columns, 1)

    def declare_state(self) -> Parts:
        added = {"values": None, "is_settled": False}
        return {"values": GrowingArrays(self, Role.BULK, added=added)}

    def _moved(self, states: np.ndarray, columns: np.ndarray, sign: int) -> np.ndarray:
        if self.values is None:
            return states
        moved = states.astype(float)
        moved[:, columns] += sign * self.values
        return moved
