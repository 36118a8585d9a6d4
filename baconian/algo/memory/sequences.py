"""Replay of runs of steps within one episode. T is their length, and B their number."""

from collections.abc import Sequence

import numpy as np

from baconian.algo.memory.buffer import UniformRandomReplayBuffer
from baconian.common.state import Parts, Role, Slot, Values, check_keys


class SequenceReplayBuffer(UniformRandomReplayBuffer):
    """Knows how far each row is from the steps before and after it in its episode, or else 0."""

    _EXTRA_BYTES_PER_ROW = 8

    def __init__(
        self, limit: int, action_shape: Sequence[int], observation_shape: Sequence[int]
    ) -> None:
        super().__init__(limit, action_shape, observation_shape)
        self._back, self._on = np.zeros((2, self.limit), np.int32)

    def draw_sequences(
        self, count: int, length: int, burn_in: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places [T, B] of `count` sequences, and whether to learn from each step.

        A sequence lies around a step that is drawn uniformly, so an episode's first and last steps
        get their share. It begins with the episode if that step is then still in it, and otherwise
        its first `burn_in` steps only fill the memory. One that ends early repeats its last place.
        """
        places = np.empty((length, count), np.int32)
        earlier = [rng.integers(self.nb_entries, size=count)]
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
        self._back, self._on = np.zeros((2, self.limit), np.int32)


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
        buffer._back, buffer._on = np.zeros((2, buffer.limit), np.int32)
        places = self.table.newest(self.table.size)
        buffer.store_links(places[distances > 0], distances[distances > 0])
