"""From an environment's observations to the rows that a network takes.

B is the number of rows, O the flat observation size, and S the count of an observation's numbers.
"""

from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.networks.flattener import Flattener
from baconian.common.images import image_form
from baconian.common.precision import PrecisionWatch, wide_columns
from baconian.common.scalers import RunningStandardScaler
from baconian.common.spaces import Space
from baconian.common.state import Parts, Role, Signature, Stateful
from baconian.config.dict_config import DictConfig
from baconian.tf.exchange import ALONE, Exchange

_TIME_INDEX_VARIANCE = 1000.0**2


def rows_dtype(space: Space) -> Any:
    """That of an encoder's flat observations: bytes if they are all images, as that is quicker."""
    return np.uint8 if all(map(image_form, space.leaves)) else np.float32


class ObservationInput(Stateful):
    """Flattens observations and, if `scale`, standardises them by running moments and clips them.

    With `time_index`, the last feature counts an episode's steps and keeps a fixed scale. With
    `keeps_images`, images stay as they are, for an encoder, and the scaler knows only the rest.
    """

    def __init__(
        self,
        space: Space,
        scale: bool = True,
        epsilon: float = 0.0,
        clip: float | None = None,
        time_index: bool = False,
        role: Role = Role.MODEL,
        keeps_images: bool = False,
    ) -> None:
        self._widths = [leaf.flat_dim for leaf in space.leaves]
        self._is_kept = [keeps_images and bool(image_form(leaf)) for leaf in space.leaves]
        columns = np.flatnonzero(~np.repeat(self._is_kept, self._widths))
        self._scaled_columns = columns if any(self._is_kept) else None
        self.scaler = RunningStandardScaler(len(columns), epsilon=epsilon, role=role)
        self.scales = scale and len(columns) > 0
        self._wide = np.searchsorted(columns, wide_columns(space, self._widths))
        self.scaler.wide_columns = self._wide.tolist()
        user = "the scaler" if scale else "a network without scale_observations"
        self.precision = PrecisionWatch(space, user, centres=scale)
        self.dtype = rows_dtype(space) if keeps_images else np.float32
        self._space = space
        self._limits = None if clip is None else [np.array(-float(clip)), np.array(float(clip))]
        self._time_index = time_index
        self._flatten = Flattener(space)
        self._moments_of: tuple[Any, Any] = (None, None)
        self._form = Signature(
            role,
            scale_observations=scale,
            scaler_epsilon=epsilon,
            observation_clip=clip,
            use_time_index_flag=time_index,
        )
        self._pin_time_index()

    @classmethod
    def from_config(
        cls, space: Space, config: DictConfig, keeps_images: bool, time_index: bool = False
    ) -> Self:
        scale, epsilon = config("scale_observations"), config("scaler_epsilon")
        clip = config("observation_clip")
        return cls(space, scale, epsilon, clip, time_index, keeps_images=keeps_images)

    @property
    def is_fitted(self) -> bool:
        return self.scaler.data_count > 0

    def moments(self, origin: np.ndarray | None = None) -> np.ndarray:
        """[2, O]: the mean and the divisor, for `moments_placeholder`.

        With an `origin`, they are for rows whose wide numbers are measured from it.
        """
        present = self.scaler.mean_and_divisor()
        if self._moments_of[0] is not present or self._moments_of[1] is not origin:
            moments = np.concatenate(present)
            if origin is not None:
                moments[0, self._wide] -= origin
            self._moments_of, self._moments = (present, origin), moments.astype(np.float32)
        return self._moments

    def __call__(self, observations: Any) -> np.ndarray:
        """One observation or many as rows [B, O] of `dtype`."""
        return self.of_rows(self._space.flatten_n(observations))

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """The same, for observations that are already flat."""
        if not self.scales:
            return rows.astype(self.dtype)
        if self._scaled_columns is None:
            return self._standardised(rows).astype(np.float32)
        seen = rows.astype(np.float32)
        seen[:, self._scaled_columns] = self._standardised(rows[:, self._scaled_columns])
        return seen

    def rows_placeholder(self, name: str, count: int | None = None) -> tf.Tensor:
        return tf.compat.v1.placeholder(self.dtype, [count, self._space.flat_dim], name)

    def moments_placeholder(self) -> tf.Tensor:
        return tf.compat.v1.placeholder(tf.float32, [2, self.scaler.data_dims], "moments")

    def in_graph(self, numbers: tf.Tensor, moments: tf.Tensor) -> tf.Tensor:
        """The same rows, from observations that `Space.to_numbers` gave as [B, S]."""
        if not self.scales:
            return self._flatten.in_graph(tf.cast(numbers, self.dtype))
        rows = self._flatten.in_graph(tf.cast(numbers, moments.dtype))
        if self._scaled_columns is None:
            return self._standardised_in_graph(rows, moments)
        pieces, start = tf.split(rows, self._widths, axis=1), 0
        for place in np.flatnonzero(np.logical_not(self._is_kept)):
            own_moments = moments[:, start : start + self._widths[place]]
            pieces[place] = self._standardised_in_graph(pieces[place], own_moments)
            start += self._widths[place]
        return tf.concat(pieces, axis=1)

    def as_it_stands(self, numbers: tf.Tensor) -> tf.Tensor:
        """`in_graph` with the present moments, worked out in the precision of `numbers`."""
        moments = tf.constant(np.concatenate(self.scaler.mean_and_divisor()), numbers.dtype)
        rows = self.in_graph(numbers, moments)
        return tf.cast(rows, tf.float32) if self.scales else rows

    def update(self, observations: Any, exchange: Exchange = ALONE) -> None:
        """With an `exchange` it learns from those of all the workers, each of which calls this."""
        self._update_with_rows(self._space.flatten_n(observations), exchange)

    def update_with_numbers(self, numbers: np.ndarray, exchange: Exchange = ALONE) -> None:
        self._update_with_rows(self._flatten(numbers), exchange)

    def declare_state(self) -> Parts:
        return {"form": self._form, "scaler": self.scaler}

    def _standardised(self, rows: np.ndarray) -> np.ndarray:
        rows = self.scaler.process_rows(rows)
        if self._limits:
            np.minimum(np.maximum(rows, self._limits[0], out=rows), self._limits[1], out=rows)
        return rows

    def _standardised_in_graph(self, rows: tf.Tensor, moments: tf.Tensor) -> tf.Tensor:
        rows = (rows - moments[0]) / moments[1]
        return tf.clip_by_value(rows, *map(float, self._limits)) if self._limits else rows

    def _scaled_part(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._scaled_columns is None else rows[:, self._scaled_columns]

    def _update_with_rows(self, rows: np.ndarray, exchange: Exchange) -> None:
        if self.scales:
            exchange.update_scaler(self.scaler, self._scaled_part(rows))
            self._pin_time_index()

    def _pin_time_index(self) -> None:
        if self._time_index and self.scaler.data_dims:
            moments = self.scaler.get_param()
            moments["mean"][-1], moments["var"][-1] = 0.0, _TIME_INDEX_VARIANCE
            self.scaler.set_param(**moments)
