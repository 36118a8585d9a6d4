"""The discounted return so far at each step, and a scale for rewards that follows from it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from baconian.common.sample_data import TransitionData
from baconian.common.scalers import RunningStandardScaler
from baconian.common.state import Attributes, Parts, Role, Stateful

_MANY_ENVS = 32  # From here on, NumPy is quicker than a loop over their steps.


class ReturnScaler(Stateful):
    """The running deviation of the discounted return so far, by which to divide rewards."""

    def __init__(self) -> None:
        self._moments = RunningStandardScaler(1, epsilon=0.0)
        self._open_returns: list[float] = []  # one for each environment

    @property
    def divisor(self) -> float:
        return float(self._moments.divisor[0])

    def update(
        self,
        steps: TransitionData,
        gamma: float,
        show: Callable[
            [RunningStandardScaler, np.ndarray], Any
        ] = RunningStandardScaler.update_scaler,
    ) -> None:
        """`show` gives rows to a scaler, and may add those of other workers."""
        show(self._moments, returns_so_far(steps, gamma, self._open_returns)[:, None])

    def declare_state(self) -> Parts:
        return {"returns": self._moments, "open": Attributes(self, Role.PROGRESS, "_open_returns")}


def returns_so_far(steps: TransitionData, gamma: float, running: list[float]) -> np.ndarray:
    """Each step's reward plus gamma times the last step's result, within its episode.

    `running` carries each environment's result from one call to the next.
    """
    running += [0.0] * (int(steps.env_index_set.max()) + 1 - len(running))
    columns = (steps.reward_set, steps.start_set, steps.done_set, steps.env_index_set)
    turns = np.flatnonzero(np.diff(steps.env_index_set) <= 0) + 1
    if len(steps) >= _MANY_ENVS * (len(turns) + 1):
        return _returns_by_turn(
            zip(*(np.split(c, turns) for c in columns), strict=True), gamma, running
        )
    returns = []
    for reward, is_start, done, index in zip(*(c.tolist() for c in columns), strict=True):
        returns.append(reward if is_start else gamma * running[index] + reward)
        running[index] = 0.0 if done else returns[-1]
    return np.array(returns)


def _returns_by_turn(turns: Iterable[Any], gamma: float, running: list[float]) -> np.ndarray:
    """The same arithmetic, for all of a turn's environments at once."""
    latest, returns = np.array(running), []
    for rewards, starts, done, envs in turns:
        returns.append(np.where(starts, rewards, gamma * latest[envs] + rewards))
        latest[envs] = np.where(done, 0.0, returns[-1])
    running[:] = latest.tolist()
    return np.concatenate(returns)
