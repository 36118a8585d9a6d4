"""An unfinished episode as its seed and actions, which restore an environment without pickling."""

import copy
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
    first_observation: np.ndarray | None = None

    def replays_alike(
        self, pool: Pool, index: int, actions: Space, pack: Callable[[Any], np.ndarray]
    ) -> bool:
        """Plays it again in that environment of `pool`, and says whether it ended up the same."""
        if self.seed is None:
            return False
        observation, total_reward = pool.reset(index, self.seed), 0.0
        first = self.first_observation
        if first is not None and not np.array_equal(pack(observation), first):
            return False  # A real machine must not be given the actions of another episode.
        for action in self.actions:
            try:
                observation, reward, done, _ = pool.step_one(index, actions.unpack(action.copy()))
            except WorkerError:
                raise
            except Exception:  # Where the episode has gone another way, a move may be illegal.
                return False
            total_reward += reward
            if done:
                return False
        is_alike = np.array_equal(pack(observation), self.observation)
        return is_alike and total_reward == self.total_reward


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
                if episode.first_observation is not None:
                    values[f"first_observation_{index}"] = episode.first_observation
        return values

    def check(self, values: Values) -> None:
        if len(values["running"]) != self._count:
            raise ValueError(f"it has {len(values['running'])} environments")

    def write(self, values: Values) -> None:
        def episode(index: int, seed: int, total_reward: float) -> RunningEpisode:
            observation, actions = values[f"observation_{index}"], values[f"actions_{index}"]
            first = copy.copy(values.get(f"first_observation_{index}"))
            taken = list(actions.copy())
            return RunningEpisode(seed, observation.copy(), taken, total_reward, first)

        self._store([entry and episode(i, *entry) for i, entry in enumerate(values["running"])])
