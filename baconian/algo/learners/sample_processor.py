"""Returns, added to sample data as a new set."""

import numpy as np

from baconian.algo.maths import returns
from baconian.common.sample_data import TrajectoryData
from baconian.common.samples import Samples
from baconian.tf.calls import on_arrays


class SampleProcessor:
    """Works on one `TransitionData`, or on every trajectory of a `TrajectoryData`."""

    @staticmethod
    def add_discount_sum_reward(data: Samples, gamma: float, name: str = "discount_set") -> None:
        """Adds the discounted sum of the episode's remaining rewards.

        They count times 1 - gamma, or 0.001 if that is more.
        """
        for steps in filter(len, data.trajectories if isinstance(data, TrajectoryData) else [data]):
            order, continues = steps.chain()
            rewards = steps.reward_set[order] * returns.horizon_scale(gamma)
            sums = on_arrays(returns.discounted_sums, rewards, gamma * continues)
            steps.append_new_set(name, sums[np.argsort(order)], ())
