"""The recorded steps that an algorithm's setting `data` names."""

from collections.abc import Callable

from baconian.common.error import InappropriateParameterSetting
from baconian.common.recorded.episode_files import load_episodes
from baconian.common.recorded.subsets import split_off
from baconian.common.sample_data import TransitionData
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec

SUPPLIED_DATA = "supplied"
"""The setting `data` of a run that was given a DataFrame."""


class DataSet:
    """An algorithm calls `read` only while it lacks the steps, as its checkpoints hold them."""

    def __init__(self, env_spec: EnvSpec, config: DictConfig) -> None:
        self._env_spec, self._config = env_spec, config
        self.read: Callable[[], TransitionData] = self._from_files
        """A run puts its own in place of this, which can take a DataFrame or hold steps out."""

    @classmethod
    def named_in(cls, env_spec: EnvSpec, config: DictConfig) -> "DataSet | None":
        return None if config.config_dict.get("data") is None else cls(env_spec, config)

    def _from_files(self) -> TransitionData:
        source = check_named(self._config("data"))
        steps = load_episodes(source, self._env_spec, self._config("data_columns"))
        if self._env_spec.is_from_data and "held_out" in self._config:  # as a run's leader does
            return split_off(steps, self._config("held_out"))[0]
        return steps


def check_named(source: str | list[str]) -> str | list[str]:
    if source == SUPPLIED_DATA:
        raise InappropriateParameterSetting(
            "This run's data was a DataFrame, which is not at hand. Give it again: "
            'supply={"data": ...}. With several workers, give a file.'
        )
    return source
