"""An unfinished episode as its seed and actions, which restore an environment without pickling."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from baconian.common.error import WorkerError
from baconian.common.spaces import Space
from baconian.common.state import Role, Slot, Values
from baconian.envs.pool import Pool


@dataclass(slots=True)
class RunningEpisode:
    """Enough to replay an episode so far. `seed` is None if someone else started it."""

    seed: int | None
    observation: np.ndarray
    actions: list[np.ndarray] = field(default_factory=list)
    total_reward: float = 0.0
    landmarks: list[int] = field(default_factory=list)
    """Checksums of the observations after 0, 1, 2, 4, 8 and so on steps."""

    def note_landmark(self) -> None:
        steps = len(self.actions)
        # One that an earlier release stored has none, and gets none.
        if len(self.landmarks) == steps.bit_length() and _is_landmark(steps):
            self.landmarks.append(zlib.crc32(self.observation.tobytes()))

    def replayed_return(
        self, pool: Pool, index: int, actions: Space, pack: Callable[[Any], np.ndarray]
    ) -> float | None:
        """Plays it again in that environment of `pool`. Gives None unless it ends up the same.

        It stops at the first landmark that differs: a real machine must not be given the actions
        of another episode for long.
        """
        if self.seed is None:
            return None
        observation, total_reward = pool.reset(index, self.seed), 0.0
        landmarks = iter(self.landmarks)
        for steps, action in enumerate(self.actions):
            expected = next(landmarks, None) if _is_landmark(steps) else None
            if expected is not None and expected != zlib.crc32(pack(observation).tobytes()):
                return None
            try:
                observation, reward, done, _ = pool.step_one(index, actions.unpack(action.copy()))
            except WorkerError:
                raise
            except Exception:  # Where the episode has gone another way, a move may be illegal.
                return None
            total_reward += reward
            if done:
                return None
        return total_reward if np.array_equal(pack(observation), self.observation) else None


def _is_landmark(steps: int) -> bool:
    return not steps & (steps - 1)


class EpisodesSlot(Slot):
    """One episode, or None, for each of `count` environments."""

    def __init__(
        self,
        count: int,
        running: Callable[[], list[RunningEpisode | None]],
        store: Callable[[list[RunningEpisode | None]], None],
    ) -> None:
        super().__init__(Role.BULK)
        self._count, self._running, self._store = count, running, store

    def read(self) -> Values:
        episodes = self._running()
        values: dict[str, Any] = {"running": [e and [e.seed, e.total_reward] for e in episodes]}
        for index, episode in enumerate(episodes):
            if episode is not None:
                values[f"observation_{index}"] = episode.observation
                values[f"actions_{index}"] = np.array(episode.actions)
                values[f"landmarks_{index}"] = list(episode.landmarks)
        return values

    def check(self, values: Values) -> None:
        if len(values["running"]) != self._count:
            raise ValueError(f"it has {len(values['running'])} environments")

    def write(self, values: Values) -> None:
        def episode(index: int, seed: int, total_reward: float) -> RunningEpisode:
            observation, actions = values[f"observation_{index}"], values[f"actions_{index}"]
            taken, landmarks = list(actions.copy()), list(values.get(f"landmarks_{index}", ()))
            return RunningEpisode(seed, observation.copy(), taken, total_reward, landmarks)

        self._store([entry and episode(i, *entry) for i, entry in enumerate(values["running"])])
