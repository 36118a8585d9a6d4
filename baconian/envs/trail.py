"""An unfinished episode as its seed and actions, which restore an environment without pickling."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from baconian.common.error import WorkerError

Replay = Callable[[np.ndarray], tuple[np.ndarray, float, bool]]
"""Takes one packed action, and gives the packed observation, the reward and whether it is done."""


@dataclass(slots=True)
class Trail:
    """`seed` is None if someone else started the episode."""

    seed: int | None
    actions: list[Any] = field(default_factory=list)
    landmarks: list[int] = field(default_factory=list)
    """Checksums of the observations after 0, 1, 2, 4, 8 and so on steps."""

    def note_landmark(self, observation: np.ndarray) -> None:
        """For a step at which `is_landmark`."""
        # One that an earlier release stored has none, and gets none.
        if len(self.landmarks) == len(self.actions).bit_length():
            self.landmarks.append(zlib.crc32(observation.tobytes()))

    def extend(
        self, actions: Sequence[np.ndarray], observations: Sequence[np.ndarray], row: int
    ) -> None:
        """Adds that `row` of each turn's actions, which led to its observations."""
        for turn, batch in enumerate(actions):
            self.actions.append(batch[row])
            if not (steps := len(self.actions)) & (steps - 1):  # `is_landmark`, without a call
                self.note_landmark(observations[turn][row])

    def replayed(self, first: np.ndarray, step: Replay) -> tuple[np.ndarray, float] | None:
        """The last observation and the return, from the `first` one, unless it goes another way.

        It stops at the first landmark that differs: a real machine must not be given the actions
        of another episode for long.
        """
        observation, total_reward, landmarks = first, 0.0, iter(self.landmarks)
        for steps, action in enumerate(self.actions):
            expected = next(landmarks, None) if is_landmark(steps) else None
            if expected is not None and expected != zlib.crc32(observation.tobytes()):
                return None
            try:
                observation, reward, done = step(action)
            except WorkerError:
                raise
            except Exception:  # Where the episode has gone another way, a move may be illegal.
                return None
            total_reward += reward
            if done:
                return None
        return observation, total_reward


def is_landmark(steps: int) -> bool:
    return not steps & (steps - 1)
