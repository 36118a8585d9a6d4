"""The recorded steps of a spec's run: read once, and described to the user."""

from collections.abc import Mapping
from typing import Any

from baconian.common.episode_files import Recording
from baconian.common.error import InappropriateParameterSetting
from baconian.common.sample_data import TransitionData
from baconian.config.spec import Spec
from baconian.core.data_set import SUPPLIED_DATA, check_named
from baconian.core.env import EnvSpec

_STATED_SPACES = ("data_observations", "data_actions")


class RunData:
    """What the setting `data` names, or the `frames` that were given in its place."""

    def __init__(self, spec: Spec, frames: Any = None) -> None:
        self._settings, self._frames = spec.config, frames
        self._steps: TransitionData | None = None
        self.notes: list[str] = []
        """Sentences on what has been read, for the run to show."""

    def read(self, env_spec: EnvSpec | None) -> TransitionData:
        """In the spaces of `env_spec`, or else in the data's own, which the steps then carry."""
        if self._steps is not None:
            return self._steps
        settings = self._settings
        source = check_named(settings["data"]) if self._frames is None else self._frames
        recording = Recording(source, settings["data_columns"])
        if env_spec is None:
            observations, actions, has_masks = recording.spaces(*map(settings.get, _STATED_SPACES))
            has_masks = has_masks and settings["action_masks"]
            env_spec = EnvSpec(observations, actions, has_masks, is_from_data=True)
        elif not env_spec.is_from_data:
            for key in filter(settings.get, _STATED_SPACES):
                raise InappropriateParameterSetting(
                    f"{key} has no use with an environment, which has spaces of its own."
                )
        self._steps = steps = recording.steps(env_spec)
        self.notes = [_summary_of(steps), *recording.notes]
        if env_spec.is_from_data:
            masks = ", with masks" if env_spec.has_masks else ""
            self.notes.append(f"It is taken to have {env_spec}{masks}.")
        return steps

    def take(self, env_spec: EnvSpec) -> TransitionData:
        """`read`, for an algorithm that keeps the steps itself."""
        steps, self._steps = self.read(env_spec), None
        return steps


def without_frames(config: Any) -> tuple[Any, Any]:
    """`config` as JSON can hold it, and its `data` if that is a DataFrame or a list with some."""
    for key, value in config.items() if isinstance(config, Mapping) else ():
        sources = value if isinstance(value, list | tuple) else [value]
        if str(key).lower() == "data" and any(hasattr(each, "columns") for each in sources):
            return {**config, key: SUPPLIED_DATA}, value
    return config, None


def can_learn_without_env(spec: Spec) -> bool:
    return "data_actions" in spec.config and spec.config["data"] is not None


def _summary_of(steps: TransitionData) -> str:
    episodes, ended = steps.done_set.sum(), steps.terminated_set.sum()
    return (
        f"The data has {len(steps):,} steps in {episodes:,} episodes, of which {ended:,} "
        f"terminated. Their mean return is {steps.reward_set.sum() / episodes:.6g}."
    )
