"""A network that is neither a policy nor a value function, such as a part of a latent model."""

from typing import Any

import tensorflow as tf

from baconian.algo.networks.mlp_owner import MLPOwner
from baconian.core.basic import Basic
from baconian.core.env import EnvSpec
from baconian.tf.mlp import MLPConfig


class PlainNetwork(Basic, MLPOwner):
    """From the flat observation, and if it `takes_actions` the flat action, to the last layer.

    `input_norm` and `members` are those of `MLP`.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str,
        mlp_config: MLPConfig,
        takes_actions: bool = False,
        input_norm: Any = None,
        members: int | None = None,
        name_scope: str | None = None,
        reuse: bool = False,
    ) -> None:
        super().__init__(name)
        self.env_spec = env_spec
        inputs = env_spec.flat_obs_dim + takes_actions * env_spec.flat_action_dim
        sizes = (inputs, mlp_config[-1]["N_UNITS"])
        with self.building(name_scope or name, reuse):
            self.build_network("mlp", sizes, mlp_config, [input_norm], members)

    def __call__(self, *inputs: tf.Tensor, **options: Any) -> tf.Tensor:
        """The `options` are those of `MLP.apply_layers`."""
        return self.network(tf.concat(inputs, axis=1), **options)
