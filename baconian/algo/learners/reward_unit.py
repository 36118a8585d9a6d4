"""The reward that counts as 1 to an algorithm's networks, so that the task's unit is no matter."""

import math
import warnings
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from baconian.algo.maths.returns import horizon_scale
from baconian.common.running_returns import returns_so_far
from baconian.common.sample_data import TransitionData
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.config.dict_config import DictConfig
from baconian.tf.exchange import ALONE, Exchange

_LARGEST_REWARD = 100  # in units, so that a rare prize among tiny costs cannot wreck a network
_JUMP = 2
_LARGEST_RETURN = 5  # in units, which a categorical critic's atoms must span


class RewardUnit(Stateful):
    """It follows the rewards that it is shown, in the way that its `kind` names.

    That is the setting `reward_scaling`, until it is loaded with weights that learned by another.
    """

    def __init__(self, config: DictConfig) -> None:
        self._config = config
        self.kind = config("reward_scaling")
        self._unit = 0.0  # until a reward has been other than 0
        self._sizes = [0.0, 0.0, 0.0]  # their sum, the count of those above 0, and the largest
        self._returns = [0.0, 0.0, 0.0, 0.0]  # their count, mean, summed squares, and largest size
        self._open_returns: list[float] = []
        self.on_jump: Callable[[float], None] | None = None
        """Is given the old unit over the new, where networks could not follow the change."""

    @property
    def is_known(self) -> bool:
        return self.kind == "none" or self._unit > 0

    @property
    def value(self) -> float:
        return self._unit or 1.0

    @property
    def fed(self) -> tuple[float, float]:
        """For `in_units`: the unit, and the least share of a batch's largest reward it may be."""
        if self.kind == "none":
            return 1.0, 0.0
        return self._unit, 1 / _LARGEST_REWARD if self._unit else 1.0

    @property
    def usual_reward(self) -> float:
        """In units. Where the unit is that of returns, it is the reward that adds up to one."""
        return horizon_scale(self._config("gamma")) if self.kind == "returns" else 1.0

    def follow(self, steps: TransitionData) -> None:
        """Notes their discounted returns so far, for the next `update`."""
        if self.kind != "returns":
            return
        count, mean, squares, largest = self._returns
        steps = steps.get_copy()  # A value runs on past a time limit, and so must these.
        steps.done_set[:], steps.start_set[:] = steps.terminated_set, False
        for value in returns_so_far(steps, self._config("gamma"), self._open_returns).tolist():
            count, shift = count + 1, value - mean
            mean += shift / count
            squares, largest = squares + shift * (value - mean), max(largest, abs(value))
        self._returns = [count, mean, squares, largest]

    def update(self, rewards: np.ndarray, exchange: Exchange = ALONE) -> None:
        """Moves the unit. With an `exchange`, each worker gives its own new `rewards`."""
        if self.kind == "none":
            return
        earlier, sizes = self._unit, np.abs(rewards.astype(float))
        new = exchange.gathered([sizes.sum(), (sizes > 0).sum(), sizes.max(initial=0.0)])
        total, count = (self._sizes[:2] + new[:, :2].sum(axis=0)).tolist()
        largest = max(self._sizes[2], new[:, 2].max().item())
        self._sizes = [total, count, largest]
        self._unit = max(total / max(count, 1), largest / _LARGEST_REWARD)
        if self.kind == "returns":
            self._unit = self._unit_of_returns(self._unit, largest)
        if self.on_jump and earlier and not 1 / _JUMP < earlier / self._unit < _JUMP:
            self.on_jump(earlier / self._unit)

    def warn_if_overruled(self) -> None:
        if self.kind != (wanted := self._config("reward_scaling")):
            warnings.warn(
                f"These weights learned with reward_scaling {self.kind!r}, which they keep in "
                f"place of {wanted!r}.",
                stacklevel=1,
            )

    def declare_state(self) -> Parts:
        blank = {"kind": "none", "_unit": 0.0, "_sizes": [0.0] * 3, "_returns": [0.0] * 4}
        return {
            "unit": Attributes(self, Role.MODEL, added=blank),
            "open": Attributes(self, Role.PROGRESS, added={"_open_returns": []}),
        }

    def _unit_of_returns(self, usual_reward: float, largest_reward: float) -> float:
        """Their deviation, within the bound of SimbaV2 (Lee et al., 2025)."""
        count, _, squares, largest = self._returns
        if not largest:  # A script has filled the table, or only hindsight has paid.
            return usual_reward / horizon_scale(self._config("gamma")) / _LARGEST_RETURN
        return max(math.sqrt(squares / count), max(largest, largest_reward) / _LARGEST_RETURN)


def in_units(rewards: tf.Tensor, fed: tf.Tensor, n_step: int) -> tuple[tf.Tensor, tf.Tensor]:
    """A batch's `rewards` in the unit, and that unit.

    The host sees new rewards only now and then, so a far larger one sets its own batch's unit.
    """
    unit, least_share = tf.unstack(fed, 2)
    largest = tf.reduce_max(tf.abs(rewards))
    # Anything worked out from `fed` alone would move in front of the loop of updates. With one
    # more such piece XLA wakes a second thread, which doubles the time of a small update.
    unit = tf.maximum(unit, least_share * (largest / n_step))
    unit = tf.where(unit > 0, unit, 1.0)
    return rewards / unit, unit
