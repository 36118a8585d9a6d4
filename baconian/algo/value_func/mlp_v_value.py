"""State values. B is the number of rows, and O the flat observation size."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.networks.mlp_owner import Layers, MLPOwner, rows_placeholder
from baconian.algo.value_func.value_func import VValueFunction
from baconian.common.checks import typechecked
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Session

__all__ = ["MLPVValueFunc"]


class MLPVValueFunc(VValueFunction, MLPOwner):
    """A network from the flat observation to its value."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name_scope: str,
        name: str,
        mlp_config: Layers,
        state_input: Any = None,
        reuse: bool = False,
        input_norm: Any = None,
        output_norm: Any = None,
        output_low: Any = None,
        output_high: Any = None,
    ) -> None:
        super().__init__(env_spec, name=name)
        size, norms = env_spec.flat_obs_dim, (input_norm, output_norm, output_low, output_high)
        with self.building(name_scope, reuse):
            self.build_network("mlp", (size, 1), mlp_config, norms)
            self.state_input = rows_placeholder(size, "state", state_input)
            self.v_tensor = self.network(self.state_input)
            self._forward = GraphCall([self.state_input], [self.v_tensor])

    def __call__(self, states: tf.Tensor) -> tf.Tensor:
        """[B, O] to [B]."""
        return tf.squeeze(self.network(states), axis=1)

    def forward(self, obs: Any, sess: Session | None = None) -> np.ndarray:
        """The values [B, 1] of one observation or many."""
        return self.ask(self._forward, self.flat_states(obs), sess=sess)
