"""An unfinished episode as its seed and actions, which restore an environment without pickling."""

import itertools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from baconian.common.long_rows import LongRows
from baconian.common.spooled_rows import SpooledRows

Replay = Callable[[np.ndarray], tuple[np.ndarray, float, bool]]
"""Takes one packed action, and gives the packed observation, the reward and whether it is done."""
End = tuple[np.ndarray, float] | None
"""A replay's last observation and its return, or None if it went another way."""

_MOST_LOOSE = 2048  # An action that is an object of its own takes a hundred bytes.


@dataclass(slots=True)
class Trail:
    """`seed` is None if someone else started the episode."""

    seed: int | None
    earlier: SpooledRows | None = None
    """The actions before the `newest`, so that an endless episode takes no more memory."""
    landmarks: list[int] = field(default_factory=list)
    """Checksums of the observations after 0, 1, 2, 4, 8 and so on steps."""
    newest: list[Any] = field(default_factory=list)
    steps: int = 0

    def note_landmark(self, observation: np.ndarray) -> None:
        """For a step at which `is_landmark`."""
        # One that an earlier release stored has none, and gets none.
        if len(self.landmarks) == self.steps.bit_length():
            self.landmarks.append(zlib.crc32(observation.tobytes()))

    def extend(
        self, actions: Sequence[np.ndarray], observations: Sequence[np.ndarray], row: int
    ) -> None:
        """Adds that `row` of each turn's actions, which led to its observations."""
        for turn, batch in enumerate(actions):
            self.newest.append(batch[row])
            self.steps = steps = self.steps + 1
            if not steps & (steps - 1):  # `is_landmark`, without a call
                self.note_landmark(observations[turn][row])
        if len(self.newest) >= _MOST_LOOSE:
            self._spool()

    def actions(self, for_disk: bool = False) -> np.ndarray | LongRows:
        self._spool()
        if not self.earlier:
            return np.empty(0)
        return self.earlier.for_disk() if for_disk else self.earlier.whole()

    def replayed(self, first: np.ndarray, step: Replay) -> End:
        """From the `first` observation.

        It stops at the first landmark that differs: a real machine must not be given the actions
        of another episode for long.
        """
        observation, total_reward, landmarks = first, 0.0, iter(self.landmarks)
        for steps, action in enumerate(itertools.chain(self.earlier or (), self.newest)):
            expected = next(landmarks, None) if is_landmark(steps) else None
            if expected is not None and expected != zlib.crc32(observation.tobytes()):
                return None
            try:
                observation, reward, done = step(action)
            except Exception:  # Where the episode has gone another way, a move may be illegal.
                return None
            total_reward += reward
            if done:
                return None
        return observation, total_reward

    def _spool(self) -> None:
        if self.newest:
            rows, self.newest = np.array(self.newest), []
            self.earlier = self.earlier or SpooledRows(rows[:0])
            self.earlier.extend(rows)


def is_landmark(steps: int) -> bool:
    return not steps & (steps - 1)
