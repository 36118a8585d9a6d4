"""The bases of the dynamics models."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.env import DynamicsEnvWrapper
from baconian.algo.dynamics.predictor import Predictor


class DynamicsModel(Predictor):
    """Predicts the next state. A subclass implements `mean`, and `sample` if it is uncertain.

    It may implement `_state_transit` instead, for one step on the host, which is far slower.
    """

    @property
    def learns(self) -> bool:
        return isinstance(self, TrainableDynamicsModel)

    def return_as_env(self) -> DynamicsEnvWrapper:
        return DynamicsEnvWrapper(self, name=f"{self.name}_env")

    # What a subclass builds with.

    @property
    def _input_width(self) -> int:
        return self.env_spec.flat_obs_dim + self.env_spec.flat_action_dim

    def _inputs(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """The state followed by the action, one-hot if it is discrete."""
        return tf.concat([states, self._flatten_actions.in_graph(actions)], axis=1)

    def _clipped(self, states: tf.Tensor) -> tf.Tensor:
        low, high = self._box.flat_bounds
        # Rounding to float32 must not widen the space.
        low = np.where(low < self._box.low.ravel(), np.nextafter(low, high), low)
        high = np.where(high > self._box.high.ravel(), np.nextafter(high, low), high)
        # Unlike a plain clip, this leaves what has diverged for a planner to see.
        return tf.where(tf.math.is_finite(states), tf.clip_by_value(states, low, high), states)


class GlobalDynamicsModel(DynamicsModel):
    """One model for all states."""


class LocalDynamicsModel(DynamicsModel):
    """A model that holds only near its data."""


class TrainableDynamicsModel:
    """A mixin for the models that learn."""

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """`train(batch_data=..., train_iter=...)` fits the model, and gives scalars to log."""
        raise NotImplementedError
