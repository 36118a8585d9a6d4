"""From an environment's observations to the rows that a network takes."""

from typing import Any

import numpy as np

from baconian.common.scalers import RunningStandardScaler
from baconian.common.spaces import Space
from baconian.common.state import Parts, Role, Signature, Stateful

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
    ) -> None:
        self.scaler = RunningStandardScaler(space.flat_dim, epsilon=epsilon)
        self._space = space
        self._scale = scale
        self._limits = None if clip is None else [np.array(-float(clip)), np.array(float(clip))]
        self._time_index = time_index
        self._form = Signature(
            Role.MODEL,
            scale_observations=scale,
            scaler_epsilon=epsilon,
            observation_clip=clip,
            use_time_index_flag=time_index,
        )
        self._pin_time_index()

    def __call__(self, observations: Any) -> np.ndarray:
        """One observation or many as float32 rows [B, O]."""
        rows = self._space.flatten_n(observations)
        if self._scale:
            rows = self.scaler.process_rows(rows)
            if self._limits:
                np.minimum(np.maximum(rows, self._limits[0], out=rows), self._limits[1], out=rows)
        return rows.astype(np.float32)

    def update(self, observations: Any) -> None:
        if self._scale:
            self.scaler.update_scaler(self._space.flatten_n(observations))
            self._pin_time_index()

    def declare_state(self) -> Parts:
        return {"form": self._form, "scaler": self.scaler}

    def _pin_time_index(self) -> None:
        if self._time_index:
            moments = self.scaler.get_param()
            moments["mean"][-1], moments["var"][-1] = 0.0, _TIME_INDEX_VARIANCE
            self.scaler.set_param(**moments)
