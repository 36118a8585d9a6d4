"""Action values with one output for each action. B is the number of rows, and N of actions."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.maths.choices import JointActions
from baconian.algo.networks.mlp_owner import Layers, MLPOwner, rows_placeholder
from baconian.algo.value_func.value_func import QValueFunction
from baconian.common.checks import typechecked
from baconian.config.action_kinds import check_action_space
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Session


class DiscreteMLPQValueFunction(QValueFunction, MLPOwner):
    """A network from the flat observation to the values of all N actions.

    For several choices, those are all their combinations, in the order of `np.ndindex`.
    With `duelling` (Wang et al., 2016) the last layer has N + 1 units: the state's value, and then
    each action's advantage, from which their mean is taken. With several `quantiles` of the return,
    each unit becomes that many neighbouring ones, and a value is their mean.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        duelling: bool = False,
        input_norm: Any = None,
        reuse: bool = False,
        *,
        quantiles: int = 1,
    ) -> None:
        check_action_space(type(self).__name__, ("discrete", "multiple"), env_spec.action_space)
        self.actions = JointActions(env_spec.action_space)
        super().__init__(env_spec, name=name)
        self.duelling, self._quantiles = duelling, quantiles
        sizes = (env_spec.flat_obs_dim, (len(self.actions) + duelling) * quantiles)
        with self.building(name_scope, reuse):
            self.build_network("discrete_q", sizes, mlp_config, [input_norm])
            self.state_input = rows_placeholder(sizes[0], "state")
            self._forward = GraphCall([self.state_input], [self.action_values(self.state_input)])

    def __call__(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """[B, O] and one-hot actions [B, N] to [B]."""
        return tf.reduce_sum(self.action_values(states) * actions, axis=1)

    def action_values(self, states: tf.Tensor) -> tf.Tensor:
        """[B, O] to [B, N]."""
        if self._quantiles == 1:
            return self._of_actions(self.network(states))
        return tf.reduce_mean(self.action_quantiles(states), axis=2)

    def action_quantiles(self, states: tf.Tensor) -> tf.Tensor:
        """[B, O] to [B, N, quantiles]."""
        shape = [-1, len(self.actions) + self.duelling, self._quantiles]
        return self._of_actions(tf.reshape(self.network(states), shape))

    def _of_actions(self, outputs: tf.Tensor) -> tf.Tensor:
        if not self.duelling:
            return outputs
        value, advantages = tf.split(outputs, [1, -1], axis=1)
        return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)

    def evaluate(
        self, states: np.ndarray, actions: np.ndarray, sess: Session | None = None
    ) -> np.ndarray:
        """Flat states [B, O] and one-hot actions [B, N] to [B, 1]."""
        return (self.ask(self._forward, states, sess=sess) * actions).sum(axis=1, keepdims=True)

    def forward(self, obs: Any, action: Any = None, sess: Session | None = None) -> np.ndarray:
        """The values [B, 1] of `action` for one observation or many, or of all actions, [B, N]."""
        values = self.ask(self._forward, self.flat_states(obs), sess=sess)
        return values if action is None else self.actions.pick(values, action)[:, None]
