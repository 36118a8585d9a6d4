"""Action values. B is the number of rows, O and A the flat sizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.maths import heads
from baconian.algo.networks.mlp_owner import Layers, MLPOwner, rows_placeholder
from baconian.algo.value_func.value_func import QValueFunction
from baconian.common.checks import check_an_action_each, typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.spaces import Discrete
from baconian.common.state import Parts, Role, Signature
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Session

__all__ = ["MLPQValueFunction"]


class MLPQValueFunction(QValueFunction, MLPOwner):
    """A network from the flat observation and the flat action, one-hot if discrete, to a value.

    The last layer may give several `quantiles` of the return, or a logit for each of the returns
    `atoms`, which rise in equal steps. The value is then the mean.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        name_scope: str,
        mlp_config: Layers,
        state_input: Any = None,
        action_input: Any = None,
        reuse: bool = False,
        input_norm: Any = None,
        output_norm: Any = None,
        output_low: Any = None,
        output_high: Any = None,
        *,
        quantiles: int = 1,
        atoms: Sequence[float] | None = None,
    ) -> None:
        super().__init__(env_spec, name=name)
        self.atoms = None if atoms is None else _checked_atoms(atoms, quantiles)
        outputs = quantiles if atoms is None else len(atoms)
        states, actions = env_spec.flat_obs_dim, env_spec.flat_action_dim
        norms = (input_norm, output_norm, output_low, output_high)
        with self.building(name_scope, reuse):
            self.build_network(name_scope, (states + actions, outputs), mlp_config, norms)
            self.state_input = rows_placeholder(states, "state", state_input)
            self.action_input = rows_placeholder(actions, "action", action_input)
            self.q_tensor = self(self.state_input, self.action_input)[:, None]
            self._forward = GraphCall([self.state_input, self.action_input], [self.q_tensor])

    def __call__(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """[B, O] and [B, A] to [B]."""
        outputs = self.outputs(states, actions)
        if self.atoms is not None:
            return heads.expectation(tf.nn.softmax(outputs), self.atoms)
        return tf.squeeze(outputs, 1) if outputs.shape[1] == 1 else heads.mean_of(outputs)

    def outputs(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """[B, O] and [B, A] to the quantiles, or to the logits of the atoms."""
        return self.network(tf.concat([states, actions], axis=1))

    def action_values(self, states: tf.Tensor) -> tf.Tensor:
        """[B, O] to [B, N], for each of N discrete actions."""
        count = self.env_spec.flat_action_dim
        actions = tf.tile(np.eye(count, dtype=np.float32), [tf.shape(states)[0], 1])
        repeated = tf.reshape(tf.tile(states, [1, count]), [-1, states.shape[1]])
        return tf.reshape(self(repeated, actions), [-1, count])

    def evaluate(
        self, states: np.ndarray, actions: np.ndarray, sess: Session | None = None
    ) -> np.ndarray:
        """Flat states [B, O] and flat actions [B, A] to [B, 1]."""
        return self.ask(self._forward, states, actions, sess=sess)

    def forward(self, obs: Any, action: Any, sess: Session | None = None) -> np.ndarray:
        """The values [B, 1] of one observation and action, or of many. Actions may be one-hot."""
        states, space = self.flat_states(obs), self.env_spec.action_space
        if isinstance(space, Discrete) and np.size(action) == len(states) * space.n > len(states):
            actions = np.reshape(action, (len(states), -1))
        else:
            actions = space.flatten_n(action)
        check_an_action_each(actions, states)
        return self.evaluate(states, actions, sess)

    def declare_state(self) -> Parts:
        if self.atoms is None:
            return super().declare_state()
        return {**super().declare_state(), "head": Signature(Role.MODEL, atoms=self.atoms.tolist())}


def _checked_atoms(atoms: Sequence[float], quantiles: int) -> np.ndarray:
    steps = np.diff(atoms)
    if quantiles != 1 or not (len(steps) and steps[0] > 0 and np.allclose(steps, steps[0], 1e-3)):
        raise InappropriateParameterSetting(
            "atoms must be two or more numbers that rise in equal steps, in place of quantiles."
        )
    return np.array(atoms, np.float32)
