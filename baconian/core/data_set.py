"""The recorded steps that an algorithm's setting `data` names."""

from collections.abc import Callable, Mapping
from typing import Any

from baconian.common.error import InappropriateParameterSetting
from baconian.common.recorded.episode_files import load_episodes
from baconian.common.recorded.subsets import split_off
from baconian.common.sample_data import TransitionData
from baconian.config.dict_config import DictConfig
from baconian.config.spec import SUPPLIED, Spec
from baconian.core.env import EnvSpec


def takes_data_alone(settings: Mapping[str, Any]) -> bool:
    """Whether the algorithm with these settings needs no environment, once it is given data."""
    return "data_actions" in settings


def learns_from_data_alone(settings: Mapping[str, Any]) -> bool:
    """Whether it has been given that data. An environment then only has the spaces and scores."""
    return takes_data_alone(settings) and settings["data"] is not None


def lacks_an_env(spec: Spec) -> bool:
    """Whether the run learns from data alone, and was given no environment to score in."""
    has_one = spec.env is not None or "env" in spec.config["supplied"]
    return learns_from_data_alone(spec.config) and not has_one


def can_be_reviewed(settings: Mapping[str, Any]) -> bool:
    """Whether it learns a policy from data alone. A planner only fits its model."""
    return learns_from_data_alone(settings) and "held_out" in settings


class DataSet:
    """An algorithm calls `read` only while it lacks the steps, as its checkpoints hold them."""

    def __init__(self, env_spec: EnvSpec, config: DictConfig) -> None:
        self._env_spec, self._config = env_spec, config
        self.is_reviewed = env_spec.is_from_data and can_be_reviewed(config.config_dict)
        """Whether some steps are held out, since there is no environment to score the policy in."""
        self.load: Callable[[], TransitionData] = self._from_files
        """A run puts its own in place of this, which can take a DataFrame."""
        self.split_listeners: list[Callable[[TransitionData, TransitionData], None]] = []
        """Given all the steps, and those that are held out."""

    @classmethod
    def named_in(cls, env_spec: EnvSpec, config: DictConfig) -> "DataSet | None":
        return None if config.config_dict.get("data") is None else cls(env_spec, config)

    def read(self) -> TransitionData:
        """The steps to train on, which are the same in every worker."""
        steps = self.load()
        if not self.is_reviewed:
            return steps
        rest, held_out = split_off(steps, self._config("held_out"))
        for listener in self.split_listeners:
            listener(steps, held_out)
        return rest

    def _from_files(self) -> TransitionData:
        source = check_named(self._config("data"))
        return load_episodes(source, self._env_spec, self._config("data_columns"))


def check_named(source: str | list[str]) -> str | list[str]:
    if source == SUPPLIED:
        raise InappropriateParameterSetting(
            "This run's data was a DataFrame, which is not at hand. Give it again: "
            'supply={"data": ...}. With several workers, give a file.'
        )
    return source
