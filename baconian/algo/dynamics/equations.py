"""Models that learn nothing."""

from collections.abc import Callable
from typing import Any, Self

import gymnasium
import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.known_tasks import known_part
from baconian.algo.dynamics.model import GlobalDynamicsModel
from baconian.algo.dynamics.tensor_task import task_of, with_tasks_unsaved
from baconian.common.checks import typechecked
from baconian.core.env import EnvSpec
from baconian.tf.row_functions import name_of, needs_host


class EquationsModel(GlobalDynamicsModel):
    """`equations(states [B, O], actions [B, A])` gives the next states [B, O].

    It is a function of tensors, one marked `from_numpy`, a `TensorEnv`, or a known task's id.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        equations: Callable[..., Any] | str | gymnasium.Env[Any, Any],
        init_state: Any = None,
        name: str = "equations_model",
    ) -> None:
        super().__init__(env_spec, None, init_state, name)
        self.tensor_task = task_of(equations)
        self._equations: Any = equations
        if self.tensor_task:
            self.tensor_task.check_fits(env_spec)
            self._equations = self.tensor_task.equations
        elif isinstance(equations, str):
            self._equations = known_part(equations, "equations", env_spec)
        with self.workspace.active():  # Tracing finds a wrong shape now.
            needs_host(self.mean, env_spec.flat_obs_dim, env_spec.action_space.number_count)

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self._checked(self._equations, name_of(self._equations), states, actions)

    def sample(self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        return (
            self.tensor_task.step(states, actions, key)[0]
            if self.tensor_task
            else self.mean(states, actions)
        )

    def make_copy(self, **kwargs: Any) -> Self:
        return super().make_copy(
            **({"equations": self.tensor_task.env} if self.tensor_task else {}) | kwargs
        )

    def constructor_arguments(self) -> dict[str, Any]:
        return with_tasks_unsaved(super().constructor_arguments())


class UniformRandomDynamicsModel(GlobalDynamicsModel):
    """The next state is a random one."""

    def _state_transit(self, state: np.ndarray, action: Any, **kwargs: Any) -> Any:
        return self._box.sample_batch(1, self._step_draws.rng)[0]
