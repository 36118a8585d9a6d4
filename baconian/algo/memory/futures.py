"""Which rows of a replay table come later in each row's episode."""

from array import array

import numpy as np

from baconian.algo.memory.buffer import BaseReplayBuffer

_READ_AT_ONCE = 2**16


class Futures:
    """Follows the links in the table itself, so it has nothing to save, and misses no row."""

    def __init__(self, buffer: BaseReplayBuffer) -> None:
        self._buffer, self._table = buffer, buffer.table
        self._episodes = np.empty(buffer.limit, object)  # Its rows share one array of their places.
        self._ranks = np.zeros(buffer.limit, np.int64)
        self._rows_seen = 0
        self._open: list[int] = []  # the numbers of the rows seen that may yet get a sequel

    def draw(self, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of `places`, one from there to the newest of its episode."""
        self._catch_up()
        episodes = self._episodes[places].tolist()
        lengths = np.fromiter(map(len, episodes), np.int64, len(episodes))
        ranks = rng.integers(self._ranks[places], lengths).tolist()
        return np.array([each[rank] for each, rank in zip(episodes, ranks, strict=True)], np.int32)

    def _catch_up(self) -> None:
        table = self._table
        oldest = table.rows_added - table.size
        first = max(self._rows_seen, oldest)
        earlier = np.array([number for number in self._open if number >= oldest], int)
        numbers = np.concatenate([earlier, np.arange(first, table.rows_added)])
        places = ((numbers + table.position - table.rows_added) % table.limit).astype(np.int32)
        self._episodes[places[len(earlier) :]] = None
        for start in range(0, len(places), _READ_AT_ONCE):
            some = places[start : start + _READ_AT_ONCE]
            sequels = self._buffer.layout.split(table.read(some)).sequels.astype(int)
            for place, sequel in zip(some.tolist(), sequels.tolist(), strict=True):
                if self._episodes[place] is None:
                    self._add(place, array("i"))
                if sequel < 0:
                    self._add((place - sequel) % table.limit, self._episodes[place])
        self._rows_seen = table.rows_added
        self._open = [number for number, _ in self._buffer.links.open.values()]

    def _add(self, place: int, episode: "array[int]") -> None:
        self._episodes[place], self._ranks[place] = episode, len(episode)
        episode.append(place)
