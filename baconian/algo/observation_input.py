"""From an environment's observations to the rows that a network takes.

B is the number of rows, O the flat observation size, and S the count of an observation's numbers.
"""

from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.common.scalers import RunningStandardScaler
from baconian.common.spaces import Discrete, MultiDiscrete, Space
from baconian.common.state import Parts, Role, Signature, Stateful
from baconian.config.dict_config import DictConfig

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
        self._sources, self._choices = _flattening_of(space)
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
        return tf.compat.v1.placeholder(tf.float32, [2, len(self._sources)], "moments")

    def in_graph(self, numbers: tf.Tensor, moments: tf.Tensor) -> tf.Tensor:
        """The same rows, from observations that `Space.to_numbers` gave as [B, S]."""
        rows = numbers
        if not np.isnan(self._choices).all():
            rows = tf.gather(numbers, self._sources, axis=1)
            one_hot = tf.cast(tf.equal(rows, self._choices), tf.float32)
            rows = tf.where(np.isnan(self._choices), rows, one_hot)
        if not self.scales:
            return rows
        rows = (rows - moments[0]) / moments[1]
        return tf.clip_by_value(rows, *map(float, self._limits)) if self._limits else rows

    def update(self, observations: Any) -> None:
        self._update_with_rows(self._space.flatten_n(observations))

    def update_with_numbers(self, numbers: np.ndarray) -> None:
        rows = numbers[:, self._sources]
        self._update_with_rows(np.where(np.isnan(self._choices), rows, rows == self._choices))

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


def _flattening_of(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """For each flat feature, the number that it comes from, and the choice that it marks or NaN."""
    features_of_numbers: list[Any] = []
    for leaf in space.leaves:
        if isinstance(leaf, Discrete | MultiDiscrete):
            sizes = np.ravel(leaf.n if isinstance(leaf, Discrete) else leaf.nvec)
            starts = zip(np.ravel(leaf.start), sizes, strict=True)
            features_of_numbers += [start + np.arange(size) for start, size in starts]
        else:
            features_of_numbers += [[np.nan]] * leaf.number_count
    counts = list(map(len, features_of_numbers))
    sources = np.repeat(np.arange(len(counts)), counts)
    return sources, np.concatenate(features_of_numbers).astype(np.float32)
