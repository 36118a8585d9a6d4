"""Values, returns and advantages, added to sample data as new sets."""

from typing import Any

import numpy as np

from baconian.algo.maths import returns
from baconian.algo.value_func import VValueFunction
from baconian.common.error import InappropriateParameterSetting
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.samples import Samples
from baconian.tf.calls import on_arrays


class SampleProcessor:
    """Each method works on one `TransitionData`, or on every trajectory of a `TrajectoryData`.

    Returns and advantages are of rewards times 1 - gamma, or 0.001 if that is more.
    """

    @staticmethod
    def add_estimated_v_value(
        data: Samples, value_func: VValueFunction, name: str = "v_value_set"
    ) -> None:
        """Adds the value of each state as `name`, and of each new state as `new_<name>`."""
        for steps in _pieces(data):
            steps.append_new_set(name, value_func.forward(steps.state_set), ())
            steps.append_new_set(f"new_{name}", value_func.forward(steps.new_state_set), ())

    @staticmethod
    def add_discount_sum_reward(data: Samples, gamma: float, name: str = "discount_set") -> None:
        """Adds the discounted sum of the episode's remaining rewards."""
        for steps in _pieces(data):
            order, continues = steps.chain()
            rewards = steps.reward_set[order] * returns.horizon_scale(gamma)
            sums = on_arrays(returns.discounted_sums, rewards, gamma * continues)
            steps.append_new_set(name, sums[np.argsort(order)], ())

    @staticmethod
    def add_gae(
        data: Samples,
        gamma: float,
        lam: float,
        value_func: VValueFunction | None = None,
        name: str = "advantage_set",
    ) -> None:
        """Adds GAE(lam), from `value_func` or else from the values that were added before."""
        if value_func is not None:
            SampleProcessor.add_estimated_v_value(data, value_func)
        for steps in _pieces(data):
            order, continues = steps.chain()
            values, next_values = _values_in_order(steps, order, continues)
            rewards = steps.reward_set[order] * returns.horizon_scale(gamma)
            discounts = gamma * ~steps.terminated_set[order]
            advantages = on_arrays(
                returns.generalised_advantages,
                *(rewards, discounts, continues, values, next_values, lam),
            )
            steps.append_new_set(name, advantages[np.argsort(order)], ())

    @staticmethod
    def normalization(data: Samples, key: str, mean: Any = None, std_dev: Any = None) -> Samples:
        """Standardises a set in place, by its moments over all of `data` unless they are given."""
        mean = np.mean(data(key), axis=0) if mean is None else mean
        std_dev = np.std(data(key), axis=0) if std_dev is None else std_dev
        divisor = np.where(np.asarray(std_dev) > 0, std_dev, 1.0)
        for steps in _pieces(data):
            steps.apply_transformation(key, lambda rows: (rows - mean) / divisor, direct_apply=True)
        return data


def _pieces(data: Samples) -> list[TransitionData]:
    return list(filter(len, data.trajectories if isinstance(data, TrajectoryData) else [data]))


def _values_in_order(
    steps: TransitionData, order: np.ndarray, continues: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    sets = steps.as_dict()
    if "v_value_set" not in sets:
        raise InappropriateParameterSetting("add_gae needs a value_func, or the set v_value_set.")
    values = sets["v_value_set"].reshape(-1)[order]
    if "new_v_value_set" in sets:
        return values, sets["new_v_value_set"].reshape(-1)[order]
    return values, np.roll(values, -1) * continues
