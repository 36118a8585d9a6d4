"""The bases of the policies."""

from typing import Any

from baconian.algo.action_kinds import what_fits
from baconian.common.error import NonFiniteError, UnsupportedSpaceError
from baconian.common.spaces import Box, Space
from baconian.core.basic import Basic
from baconian.core.env import EnvSpec
from baconian.core.parameters import Parameters


class Policy(Basic):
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

    def _unsupported(self, needed: str) -> UnsupportedSpaceError:
        return UnsupportedSpaceError(
            f"{type(self).__name__} needs {needed} actions, not {self.action_space}. "
            f"{what_fits(self.action_space)}"
        )

    def _float_box(self) -> Box:
        space = self.action_space
        if not isinstance(space, Box) or space.item_dtype.kind != "f":
            raise self._unsupported("floating-point Box")
        return space

    def _not_finite(self) -> NonFiniteError:
        return NonFiniteError(
            f"The output of {self.name} is not finite: an observation or a weight is not."
        )


class DeterministicPolicy(Policy):
    """Gives one action for each observation."""


class StochasticPolicy(Policy):
    """Gives a distribution over actions."""
