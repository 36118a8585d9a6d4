"""Models that are linear in the state and the action: next = F [state; action] + f."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.model import DynamicsModel, TrainableDynamicsModel
from baconian.algo.dynamics.regressor import standard_scale
from baconian.algo.dynamics.steps import StepRows
from baconian.common.error import ShapeNotCompatibleError
from baconian.common.samples import Samples
from baconian.common.state import Role
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.tf.variables import VariablesSlot, assign, get_variable


class LinearModel(DynamicsModel):
    """What LQR can plan with."""

    def linear_steps(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """F [horizon, O, O + A] and f [horizon, O], for each step from an episode's first."""
        raise NotImplementedError

    def _standing_still(self) -> np.ndarray:
        """[O, O + A + 1]: F and f side by side, for a state that never changes."""
        return np.eye(self.env_spec.flat_obs_dim, self._input_width + 1, dtype=np.float32)


class _FixedLinearModel(LinearModel):
    """The same F and f at every step."""

    _map: Any

    @property
    def F(self) -> np.ndarray:
        return self._present_map()[:, :-1]

    @property
    def f(self) -> np.ndarray:
        return self._present_map()[:, -1]

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        both = tf.cast(self._map, tf.float32)
        products = tf.matmul(self._inputs(states, actions), both[:, :-1], transpose_b=True)
        return self._clipped(products + both[:, -1])

    def linear_steps(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        return np.stack([self.F] * horizon), np.stack([self.f] * horizon)

    def _present_map(self) -> np.ndarray:
        return self._map


class LinearDynamicsModel(_FixedLinearModel):
    """F is `state_transition_matrix` [O, O + A], and f is `bias` [O]."""

    def __init__(
        self,
        env_spec: EnvSpec,
        state_transition_matrix: Any,
        bias: Any,
        init_state: Any = None,
        name: str = "dynamics_model",
    ) -> None:
        super().__init__(env_spec, None, init_state, name)
        shapes = (np.shape(state_transition_matrix), np.shape(bias))
        needed = ((env_spec.flat_obs_dim, self._input_width), (env_spec.flat_obs_dim,))
        if shapes != needed:
            raise ShapeNotCompatibleError(
                f"The matrix and the bias of {name} have shapes {shapes}, and need {needed}."
            )
        self._map = np.column_stack([state_transition_matrix, bias]).astype(float)


class LinearRegressionDynamicsModel(_FixedLinearModel, TrainableDynamicsModel):
    """F and f by least squares."""

    def __init__(
        self,
        env_spec: EnvSpec,
        init_state: Any = None,
        name: str = "dynamics_model",
    ) -> None:
        super().__init__(env_spec, None, init_state, name)
        with self.workspace.active():
            self._map = get_variable(f"{name}/map", self._standing_still(), trainable=False)
        self.parameters.set_tf_var_list([self._map])

    @record_return_decorator(which_recorder="self")
    def train(self, batch_data: Samples, **_: Any) -> dict[str, float]:
        steps = StepRows.to_fit(batch_data, self.env_spec, self.name, self._input_width + 1)
        mean, divisor = standard_scale(steps.inputs)
        # Fitting the change leaves the state alone in directions that the data does not span.
        offsets = steps.changes - steps.changes.mean(axis=0)
        slopes = (
            np.linalg.lstsq((steps.inputs - mean) / divisor, offsets, rcond=1e-6)[0].T / divisor
        )
        change = np.column_stack([slopes, steps.changes.mean(axis=0) - slopes @ mean])
        assign(self.workspace.session, [self._map], [self._standing_still() + change])
        errors = (steps.inputs - mean) @ slopes.T - offsets
        return {"average_loss": float(np.mean(errors**2))}

    def _present_map(self) -> np.ndarray:
        return VariablesSlot(self.workspace, Role.MODEL, [self._map]).read()["0"].astype(float)
