"""The policy that always does the same."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar

from baconian.algo.policy.policy import DeterministicPolicy
from baconian.common.error import MissedConfigError, StateOrActionOutOfBoundError
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.blueprint import Rebuildable
from baconian.core.env import EnvSpec
from baconian.core.parameters import Parameters


class ConstantActionPolicy(DeterministicPolicy, Rebuildable):
    """Its action is the setting `ACTION_VALUE`."""

    required_key_dict: ClassVar[Mapping[str, Any]] = {"ACTION_VALUE": None}

    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: DictConfig | Mapping[str, Any],
        name: str = "policy",
    ) -> None:
        self.config = construct_dict_config(config_or_config_dict, self)
        if "ACTION_VALUE" not in self.config:
            raise MissedConfigError("ConstantActionPolicy needs the setting ACTION_VALUE.")
        space, action = env_spec.action_space, self.config("ACTION_VALUE")
        if not space.contains(space.unpack(space.pack(action))):
            raise StateOrActionOutOfBoundError(f"ACTION_VALUE, {action}, lies outside {space}.")
        super().__init__(env_spec, Parameters({}, source_config=self.config), name)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return copy.copy(self.parameters("ACTION_VALUE"))
