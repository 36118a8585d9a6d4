"""From an environment's observations to the rows that a network takes.

B is the number of rows, O the flat observation size, and S the count of an observation's numbers.
"""

from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.flattener import Flattener
from baconian.common.scalers import RunningStandardScaler
from baconian.common.spaces import Space
from baconian.common.state import Parts, Role, Signature, Stateful
from baconian.config.dict_config import DictConfig
from baconian.tf.exchange import Exchange

_TIME_INDEX_VARIANCE = 1000.0**2


class ObservationInput(Stateful):
    """Flattens observations and, if `scale`, standardises them by running moments and clips them.

    With `time_index`, the last feature counts an episode's steps and keeps a fixed scale.
    """

    def __init__(
        self,
        space: Space,
        scale: bool = True,
        epsilon: float = 0.0,
        clip: float | None = None,
        time_index: bool = False,
        role: Role = Role.MODEL,
    ) -> None:
        self.scaler = RunningStandardScaler(space.flat_dim, epsilon=epsilon, role=role)
        self.scales = scale
        self._space = space
        self._limits = None if clip is None else [np.array(-float(clip)), np.array(float(clip))]
        self._time_index = time_index
        self._flatten = Flattener(space)
        self._moments_of: Any = None
        self._form = Signature(
            role,
            scale_observations=scale,
            scaler_epsilon=epsilon,
            observation_clip=clip,
            use_time_index_flag=time_index,
        )
        self._pin_time_index()

    @classmethod
    def from_config(cls, space: Space, config: DictConfig, time_index: bool = False) -> Self:
        epsilon, clip = config("scaler_epsilon"), config("observation_clip")
        return cls(space, config("scale_observations"), epsilon, clip, time_index)

    @property
    def is_fitted(self) -> bool:
        return self.scaler._data_count > 0

    @property
    def moments(self) -> np.ndarray:
        """[2, O]: the mean and the divisor, for `moments_placeholder`."""
        if self._moments_of is not (present := self.scaler.mean_and_divisor()):
            self._moments_of, self._moments = present, np.concatenate(present, dtype=np.float32)
        return self._moments

    def __call__(self, observations: Any) -> np.ndarray:
        """One observation or many as float32 rows [B, O]."""
        rows = self._space.flatten_n(observations)
        if self.scales:
            rows = self.scaler.process_rows(rows)
            if self._limits:
                np.minimum(np.maximum(rows, self._limits[0], out=rows), self._limits[1], out=rows)
        return rows.astype(np.float32)

    def moments_placeholder(self) -> tf.Tensor:
        return tf.compat.v1.placeholder(tf.float32, [2, self._space.flat_dim], "moments")

    def in_graph(self, numbers: tf.Tensor, moments: tf.Tensor) -> tf.Tensor:
        """The same rows, from observations that `Space.to_numbers` gave as [B, S]."""
        rows = self._flatten.in_graph(numbers)
        if not self.scales:
            return rows
        rows = (rows - moments[0]) / moments[1]
        return tf.clip_by_value(rows, *map(float, self._limits)) if self._limits else rows

    def update(self, observations: Any) -> None:
        self._update_with_rows(self._space.flatten_n(observations))

    def update_jointly(self, observations: Any, exchange: Exchange) -> None:
        """Learns from the observations of all the workers, each of which calls this."""
        if self.scales:
            self.scaler.add_moments(*exchange.moments(self._space.flatten_n(observations)))
            self._pin_time_index()

    def update_with_numbers(self, numbers: np.ndarray) -> None:
        self._update_with_rows(self._flatten(numbers))

    def declare_state(self) -> Parts:
        return {"form": self._form, "scaler": self.scaler}

    def _update_with_rows(self, rows: np.ndarray) -> None:
        if self.scales:
            self.scaler.update_scaler(rows)
            self._pin_time_index()

    def _pin_time_index(self) -> None:
        if self._time_index:
            moments = self.scaler.get_param()
            moments["mean"][-1], moments["var"][-1] = 0.0, _TIME_INDEX_VARIANCE
            self.scaler.set_param(**moments)
