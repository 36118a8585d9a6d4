"""Models that learn nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.known_tasks import known_part
from baconian.algo.dynamics.model import GlobalDynamicsModel
from baconian.common.checks import typechecked
from baconian.core.env import EnvSpec
from baconian.tf.row_functions import name_of, needs_host


class EquationsModel(GlobalDynamicsModel):
    """`equations(states [B, O], actions [B, A])` gives the next states [B, O].

    It is a function of tensors, one marked `from_numpy`, or the id of a task that we know.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        equations: Callable[..., Any] | str,
        init_state: Any = None,
        name: str = "equations_model",
    ) -> None:
        super().__init__(env_spec, None, init_state, name)
        is_known = isinstance(equations, str)
        self._equations: Any = (
            known_part(equations, "equations", env_spec) if is_known else equations
        )
        with self.workspace.active():  # Tracing finds a wrong shape now.
            needs_host(self.mean, env_spec.flat_obs_dim, env_spec.action_space.number_count)

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self._checked(self._equations, name_of(self._equations), states, actions)


class UniformRandomDynamicsModel(GlobalDynamicsModel):
    """The next state is a random one."""

    def _state_transit(self, state: np.ndarray, action: Any, **kwargs: Any) -> Any:
        return self._box.sample_batch(1, self._step_draws.rng)[0]
