"""Memory of an episode so far. T is the number of steps, B of episodes, and O and A flat sizes."""

import tensorflow as tf

from baconian.algo.encoders.encoder import feature_spec
from baconian.algo.networks.mlp_owner import rows_placeholder
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.common.checks import typechecked
from baconian.common.spaces import Box
from baconian.common.state import Parts, Role, Signature
from baconian.config.action_kinds import check_action_space
from baconian.core.basic import Basic
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.recurrent import Recurrent


class RecurrentEncoder(Basic, NetworkOwner):
    """A "gru" or "lstm" of `size` units over the observations and the actions before them.

    Its features are the units' outputs and the latest observation, as `feature_spec` says.
    Actions come as `scaled` gives them, and are 0 before an episode's first observation. Unless
    it `sees_actions`, it takes none, and so fits any action space.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "memory",
        size: int = 64,
        cell: str = "gru",
        name_scope: str | None = None,
        reuse: bool = False,
        *,
        sees_actions: bool = True,
    ) -> None:
        if sees_actions:
            check_action_space(type(self).__name__, ("bounded",), env_spec.action_space)
            assert isinstance(env_spec.action_space, Box)
            self._centre, self._half_width = env_spec.action_space.centre_and_half_width
        super().__init__(name)
        self.env_spec, self.sees_actions = env_spec, sees_actions
        self.action_size = env_spec.flat_action_dim * sees_actions
        widths = (env_spec.flat_obs_dim, self.action_size)
        with self.building(name_scope or name, reuse):
            self._layer = layer = Recurrent(cell, sum(widths), size, cell)
            self.own_variables(layer.variables)
            inputs = [rows_placeholder(width, "input") for width in (*widths, layer.state_size)]
            features, state = self.step_in_graph(*inputs)
            self.bare_step = GraphCall(inputs, [features, state])
        self.state_size = layer.state_size
        self.feature_spec = feature_spec(features.shape[1], env_spec)

    def __call__(self, observations: tf.Tensor, earlier_actions: tf.Tensor) -> tf.Tensor:
        """The features [T, B, F] of [T, B, O] and [T, B, A], from an empty memory."""
        outputs = self._layer(tf.concat([observations, earlier_actions], axis=2))
        return tf.concat([outputs, observations], axis=2)

    def step_in_graph(
        self, observations: tf.Tensor, earlier_actions: tf.Tensor | None, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        inputs = (
            tf.concat([observations, earlier_actions], 1) if self.sees_actions else observations
        )
        state = self._layer.step(inputs, state)
        return self.features(state, observations), state

    def states_along(
        self, observations: tf.Tensor, follows: tf.Tensor, held: tf.Tensor
    ) -> tf.Tensor:
        """`Recurrent.states_along`, if it sees no actions."""
        return self._layer.states_along(observations, follows, held)

    def features(self, states: tf.Tensor, observations: tf.Tensor) -> tf.Tensor:
        return tf.concat([states[:, : self._layer.size], observations], axis=1)

    def scaled(self, actions: tf.Tensor) -> tf.Tensor:
        """Flat actions, as arrays too, in units where each spans [-1, 1]."""
        return (actions - self._centre) / self._half_width

    def declare_state(self) -> Parts:
        form = Signature(Role.MODEL, cell=self._layer.cell, size=self._layer.size)
        return {"network": form, **super().declare_state()}
