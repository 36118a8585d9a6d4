"""The bases of the policies."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.networks.copyable import Copyable
from baconian.common.error import UnsupportedSpaceError
from baconian.common.spaces import Box, Space
from baconian.config.action_kinds import what_fits
from baconian.core.basic import Basic
from baconian.core.env import EnvSpec
from baconian.core.parameters import Parameters
from baconian.tf.row_functions import from_numpy, on_rows

__all__ = ["DeterministicPolicy", "Policy", "StochasticPolicy"]


class Policy(Basic, Copyable):
    """Maps observations to actions."""

    def __init__(
        self, env_spec: EnvSpec, parameters: Parameters | None = None, name: str = "policy"
    ) -> None:
        super().__init__(name)
        self.env_spec = env_spec
        self.parameters: Any = parameters

    @property
    def obs_space(self) -> Space:
        return self.env_spec.obs_space

    @property
    def action_space(self) -> Space:
        return self.env_spec.action_space

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def propose(
        self, states: tf.Tensor, key: tf.Tensor | None, allowed: tf.Tensor | None = None
    ) -> tf.Tensor:
        """In the graph, an action's numbers [B, A] for each flat state [B, O].

        Without a `key` it is the likeliest, if the policy can tell that. Only a policy that draws
        from logits heeds the mask `allowed`.
        """
        actions = self.action_space

        def by_forward(rows: np.ndarray) -> np.ndarray:
            packed = [actions.pack(self.forward(obs)) for obs in self.obs_space.from_numbers(rows)]
            return actions.to_numbers(np.stack(packed))

        return on_rows(from_numpy(by_forward), self.name, [actions.number_count], states)

    def unsupported(self, needed: str) -> UnsupportedSpaceError:
        return UnsupportedSpaceError(
            f"{type(self).__name__} needs {needed} actions, not {self.action_space}. "
            f"{what_fits(self.action_space)}"
        )

    def float_box(self) -> Box:
        space = self.action_space
        if not isinstance(space, Box) or space.item_dtype.kind != "f":
            raise self.unsupported("floating-point Box")
        return space


class DeterministicPolicy(Policy):
    """Gives one action for each observation."""


class StochasticPolicy(Policy):
    """Gives a distribution over actions."""
