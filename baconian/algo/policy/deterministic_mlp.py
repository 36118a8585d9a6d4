"""A network from the observation to the action."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.networks.mlp_owner import Layers, MLPOwner, rows_placeholder
from baconian.algo.policy.policy import DeterministicPolicy
from baconian.common.checks import check_finite_output, typechecked
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Session

__all__ = ["DeterministicMLPPolicy"]


class DeterministicMLPPolicy(DeterministicPolicy, MLPOwner):
    """For Box actions. The last layer has one unit for each entry of the action."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name_scope: str,
        name: str,
        mlp_config: Layers,
        input_norm: Any = None,
        output_norm: Any = None,
        output_low: Any = None,
        output_high: Any = None,
        reuse: bool = False,
    ) -> None:
        super().__init__(env_spec, name=name)
        self.box = self.float_box()
        sizes = (env_spec.flat_obs_dim, env_spec.flat_action_dim)
        norms = (input_norm, output_norm, output_low, output_high)
        with self.building(name_scope, reuse):
            self.build_network("deterministic_mlp_policy", sizes, mlp_config, norms)
            self.state_input = rows_placeholder(sizes[0], "state")
            self.action_tensor = self(self.state_input)
            self._forward = GraphCall([self.state_input], [self.action_tensor])

    def __call__(self, states: tf.Tensor) -> tf.Tensor:
        """[B, O] to [B, A], before clipping."""
        return self.network(states)

    def propose(
        self, states: tf.Tensor, key: tf.Tensor | None, allowed: tf.Tensor | None = None
    ) -> tf.Tensor:
        return self(states)

    def forward(self, obs: Any, sess: Session | None = None) -> np.ndarray:
        """A batch of actions inside the space, for one observation or many."""
        return self.box.clip_rows(self.evaluate(self.flat_states(obs), sess))

    def evaluate(self, states: np.ndarray, sess: Session | None = None) -> np.ndarray:
        """Flat states [B, O] to [B, A], before clipping."""
        sess = self.viewpoint.session(sess)
        return self._evaluate(self.viewpoint.inputs(states, sess), sess)

    def likeliest(self, inputs: np.ndarray, sess: Session | None) -> np.ndarray:
        return self.box.clip_rows(self._evaluate(inputs, sess))

    def _evaluate(self, inputs: np.ndarray, sess: Session | None) -> np.ndarray:
        (rows,) = self._forward(inputs, sess=sess)
        check_finite_output(rows, self.name)
        return rows
