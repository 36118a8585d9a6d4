"""Many turns of ordinary environments, which their vector then takes in at once."""

import contextlib
import itertools
import math
from typing import NamedTuple

import numpy as np

from baconian.envs.episodes import Episode
from baconian.envs.outcomes import Outcome, Outcomes, Shown
from baconian.envs.pool import LocalPool
from baconian.envs.singles import Singles
from baconian.envs.vector import VectorEnv


class Turn(NamedTuple):
    """Packed arrays with a row for each environment, and what their steps gave."""

    observations: np.ndarray
    actions: np.ndarray
    new_observations: np.ndarray
    steps: list[Outcome]


class Block:
    """No episode begins in it, so it is over once one has ended. Steps are taken `in_env`."""

    def __init__(self, envs: VectorEnv, in_env: contextlib.AbstractContextManager[None]) -> None:
        assert isinstance(envs.back_end, Singles) and isinstance(envs.back_end.pool, LocalPool)
        self._envs, self._in_env, self._pool = envs, in_env, envs.back_end.pool
        self._is_finite = envs.env_spec.obs_space.is_finite
        self.observations = envs.episodes.observations
        self.turns: list[Turn] = []

    @staticmethod
    def suits(envs: VectorEnv) -> bool:
        """Masks and summed metrics must be read on every turn."""
        is_here = isinstance(envs.back_end, Singles) and not envs.workers
        return is_here and not (envs.env_spec.has_masks or envs.reader.summed)

    def step(self, actions: np.ndarray) -> bool:
        """Gives whether another turn may follow. If not, `close` finds the end or the fault."""
        with self._in_env:
            steps = self._pool.step_each(actions)
        observations, rewards, done, _, _ = zip(*steps, strict=True)
        packed = self._envs.reader.packed(observations, "step")
        self.turns.append(Turn(self.observations, actions, packed, steps))
        self.observations = packed
        self._envs.step_count += len(steps)  # An environment may read it.
        return True not in done and math.isfinite(sum(rewards)) and self._is_finite(packed)

    def close(self) -> list[Episode]:
        """Hands the turns to the vector. Gives the episodes that have ended."""
        if not self.turns:
            return []
        envs = self._envs
        observations, actions, new_observations, steps = zip(*self.turns, strict=True)
        for index, trail in enumerate(envs.episodes.trails):
            assert trail is not None
            trail.extend(actions, new_observations, index)
        _, *columns, infos = zip(*itertools.chain.from_iterable(steps), strict=True)
        rewards, done, truncated = map(np.array, columns)
        joined = np.concatenate(new_observations)
        outcomes = Outcomes(joined, None, rewards, done, truncated, None, infos)
        envs.step_count -= len(infos)
        shown = Shown(np.concatenate(observations), None)
        return envs.take_in(shown, np.concatenate(actions), outcomes)
