"""Values, returns and advantages, added to sample data as new sets."""

from typing import Any

import numpy as np

from baconian.algo import returns
from baconian.algo.value_func import VValueFunction
from baconian.common.error import InappropriateParameterSetting
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.tf.calls import on_arrays

Samples = TransitionData | TrajectoryData


def horizon_scale(gamma: float) -> float:
    """The factor on rewards that keeps returns near their size: 1 - gamma, below 0.999."""
    return 1 - gamma if gamma < 0.999 else 1.0


def separate_runs(samples: Samples) -> list[TransitionData]:
    """The samples as runs of steps. A trajectory's last step leads into nothing after it."""
    if isinstance(samples, TransitionData):
        return [samples] if len(samples) else []
    runs = [steps for steps in samples.get_copy().trajectories if len(steps)]
    for steps in runs:
        steps.cut_ends()
    return runs


def add_steps(store: TransitionData, steps: TransitionData) -> None:
    """Adds a copy of `steps` to `store`, without any sets that a script has added to them."""
    store.extend({name: steps(name) for name in store.as_dict()})


class SampleProcessor:
    """Each method works on one `TransitionData`, or on every trajectory of a `TrajectoryData`.

    Returns and advantages are of rewards times 1 - gamma when gamma is below 0.999.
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
            rewards = steps.reward_set[order] * horizon_scale(gamma)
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
            rewards = steps.reward_set[order] * horizon_scale(gamma)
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
