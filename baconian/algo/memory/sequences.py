"""Replay of runs of steps within one episode. T is their length, and B their number."""

import numpy as np

from baconian.algo.memory.buffer import BaseReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.memory.prioritised import PrioritisedReplayBuffer
from baconian.algo.memory.sum_tree import SumTree
from baconian.common.state import Parts, Role, Slot, Values, check_keys

_LINK_BYTES = 8


class SequenceReplayBuffer(BaseReplayBuffer):
    """Knows how far each row is from the steps before and after it in its episode, or else 0."""

    def sequences_around(
        self, drawn: np.ndarray, length: int, burn_in: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places [T, B] of a sequence for each place `drawn`, and which steps to learn from.

        A sequence lies around its drawn step, so an episode's first and last steps get their
        share. It begins with the episode if that step is then still in it, and otherwise its first
        `burn_in` steps only fill the memory. One that ends early repeats its last place.
        """
        places = np.empty((length, len(drawn)), np.int32)
        earlier = [drawn]
        for _ in range(length - 1):
            earlier.append((earlier[-1] - self._back[earlier[-1]]) % self.limit)
        is_start = self._back[earlier[-1]] == 0
        places[0] = np.where(is_start, earlier[-1], earlier[(length + burn_in - 1) // 2])
        for step in range(1, length):
            places[step] = (places[step - 1] + self._on[places[step - 1]]) % self.limit
        is_learned = np.diff(places, axis=0, prepend=-1) != 0
        is_learned[:burn_in] &= is_start
        return places, is_learned

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "links": _LinksSlot(self)}

    def add_rows(self, rows: np.ndarray, behind: np.ndarray | None = None) -> None:
        super().add_rows(rows)
        replaced = self.table.newest(min(len(rows), self.limit))
        self._back[(replaced + self._on[replaced]) % self.limit] = 0
        self._back[replaced] = self._on[replaced] = 0
        if behind is not None:
            behind, size = behind[-self.limit :], self.table.size
            is_held = (behind > 0) & (behind <= np.arange(size - len(behind), size))
            self.store_links((replaced - behind)[is_held] % self.limit, behind[is_held])

    def store_links(self, places: np.ndarray, distances: np.ndarray) -> None:
        self._on[places] = self._back[(places + distances) % self.limit] = distances

    def reset(self) -> None:
        super().reset()
        self._unlink()

    def _build(self) -> None:
        super()._build()
        self._unlink()

    def _unlink(self) -> None:
        self._back, self._on = np.zeros((2, self.limit), np.int32)


class UniformSequenceBuffer(SequenceReplayBuffer, UniformRandomReplayBuffer):
    _EXTRA_BYTES_PER_ROW = _LINK_BYTES


class PrioritisedSequenceBuffer(SequenceReplayBuffer, PrioritisedReplayBuffer):
    _EXTRA_BYTES_PER_ROW = _LINK_BYTES + SumTree.BYTES_PER_VALUE


class _LinksSlot(Slot):
    """In the order of the rows, which are written first."""

    def __init__(self, buffer: SequenceReplayBuffer) -> None:
        super().__init__(Role.BULK)
        self._buffer, self.table = buffer, buffer.table

    def read(self) -> Values:
        return {"distances": self._buffer._on[self.table.newest(self.table.size)]}

    def check(self, values: Values) -> None:
        check_keys(values, ("distances",))

    def write(self, values: Values) -> None:
        buffer, distances = self._buffer, values["distances"][-self.table.limit :]
        buffer._unlink()
        places = self.table.newest(self.table.size)
        buffer.store_links(places[distances > 0], distances[distances > 0])
