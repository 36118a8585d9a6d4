"""The bases of the value functions."""

from typing import Any

import numpy as np

from baconian.algo.networks.copyable import Copyable
from baconian.core.basic import Basic
from baconian.core.env import EnvSpec
from baconian.core.parameters import Parameters


class ValueFunction(Basic, Copyable):
    """The base of the value functions."""

    def __init__(
        self, env_spec: EnvSpec, parameters: Parameters | None = None, name: str = "value_func"
    ) -> None:
        super().__init__(name)
        self.env_spec = env_spec
        self.parameters: Any = parameters

    def forward(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise NotImplementedError


class VValueFunction(ValueFunction):
    """The value of a state."""


class QValueFunction(ValueFunction):
    """The value of an action in a state."""
