"""The reward that counts as 1 to an algorithm's networks, so that the task's unit is no matter."""

import numpy as np
import tensorflow as tf

from baconian.common.scalers import RunningStandardScaler, running_sums
from baconian.common.state import Added, Attributes, Parts, Role, Stateful
from baconian.config.dict_config import DictConfig
from baconian.tf.exchange import Exchange

_LARGEST_REWARD = 100  # in units, so that a rare prize among tiny costs cannot wreck a network
_LARGEST_RETURN = 5  # in units, which a categorical critic's atoms must span


class RewardUnit(Stateful):
    """It follows the rewards that it is shown, as the setting `reward_scaling` says.

    Weights that were stored without a unit learned plain rewards, and so they go on.
    """

    def __init__(self, config: DictConfig, exchange: Exchange | None = None) -> None:
        self._config, self._exchange = config, exchange or Exchange()
        self._is_plain = config("reward_scaling") == "none"
        self._sizes = [0.0, 0.0, 0.0]  # their sum, the count of those above 0, and the largest
        self._returns, self._open_return = RunningStandardScaler(1, epsilon=0.0), 0.0
        self._unit = 0.0  # until a reward has been other than 0

    @property
    def is_used(self) -> bool:
        return not self._is_plain

    @property
    def is_known(self) -> bool:
        return self._is_plain or self._unit > 0

    @property
    def value(self) -> float:
        return self._unit or 1.0

    @property
    def fed(self) -> tuple[float, float]:
        """What `in_units` takes."""
        return (1.0, 0.0) if self._is_plain else (self._unit, 1 / _LARGEST_REWARD)

    def update(self, rewards: np.ndarray, terminated: np.ndarray, gamma: float) -> None:
        """Each worker gives its own steps, in the order that they were stored."""
        if self._is_plain:
            return
        if self._config("reward_scaling") == "returns":
            self._unit = self._unit_of_returns(rewards, terminated, gamma)
            return
        sizes, exchange = np.abs(rewards.astype(float)), self._exchange
        total, count, largest = self._sizes
        total, count = total + exchange.sum(sizes.sum()), count + exchange.sum((sizes > 0).sum())
        largest = max(largest, exchange.highest(sizes.max(initial=0.0)))
        self._sizes = [float(total), float(count), float(largest)]
        self._unit = float(max(total / max(count, 1), largest / _LARGEST_REWARD))

    def declare_state(self) -> Parts:
        added = {"_is_plain": True, "_unit": 0.0, "_sizes": [0.0] * 3, "_open_return": 0.0}
        return {"unit": Attributes(self, Role.MODEL, added=added), "returns": Added(self._returns)}

    def _unit_of_returns(self, rewards: np.ndarray, terminated: np.ndarray, gamma: float) -> float:
        """The deviation of the discounted return so far, as in SimbaV2 (Lee et al., 2025)."""
        terms = np.concatenate([[self._open_return], rewards])
        returns = running_sums(terms, gamma * ~np.concatenate([[True, False], terminated[:-1]]))[1:]
        self._open_return = 0.0 if terminated[-1] else float(returns[-1])
        self._returns.update_scaler(returns[:, None])
        self._sizes[2] = max(self._sizes[2], float(np.abs(returns).max()))
        deviation = np.sqrt(self._returns.get_param()["var"].item())
        return float(max(deviation, self._sizes[2] / _LARGEST_RETURN))


def in_units(rewards: tf.Tensor, fed: tf.Tensor, n_step: int) -> tuple[tf.Tensor, tf.Tensor]:
    """A batch's `rewards` in the unit, and that unit.

    The host sees new rewards only now and then, so a far larger one sets its own batch's unit.
    """
    unit, least_share = tf.unstack(fed, 2)
    largest = tf.reduce_max(tf.abs(rewards))
    unit = tf.where(unit > 0, tf.maximum(unit, least_share / n_step * largest), largest)
    unit = tf.where(unit > 0, unit, 1.0)
    return rewards / unit, unit
