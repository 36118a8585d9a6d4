"""The recorded steps of a spec's run: read once, and described to the user."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from baconian.common.error import DataError, InappropriateParameterSetting
from baconian.common.recorded.episode_files import Recording
from baconian.common.recorded.glitches import fences
from baconian.common.sample_data import TransitionData
from baconian.common.score import return_as_text
from baconian.common.shell import counted
from baconian.common.spaces import Box
from baconian.config.spec import SUPPLIED, Spec
from baconian.core.data_set import check_named
from baconian.core.env import EnvSpec

_STATED_SPACES = ("data_observations", "data_actions")
_SPANS_OF_AN_ACTION, _SPANS_OF_AN_OBSERVATION = 3, 20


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
        has_open_range = env_spec is None and settings["data_actions"] is None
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
        if has_open_range:
            _check_no_glitch_sets_the_range(recording, steps, env_spec)
        _warn_of_glitches(steps)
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
            return {**config, key: SUPPLIED}, value
    return config, None


def _check_no_glitch_sets_the_range(
    recording: Recording, steps: TransitionData, env_spec: EnvSpec
) -> None:
    """Networks measure an action against its range, in which all the real ones would look alike."""
    if not isinstance(space := env_spec.action_space, Box):
        return
    low, high = fences(steps.action_set, _SPANS_OF_AN_ACTION)
    if (space.low < low).any() or (space.high > high).any():
        bounds = (np.maximum(space.low, low), np.minimum(space.high, high))
        usual = Box(
            *(each.astype(space.item_dtype) for each in bounds), dtype=space.item_dtype.type
        )
        try:
            recording.steps(EnvSpec(env_spec.obs_space, usual))  # It names the row.
        except DataError as error:
            raise DataError(
                f"{error} That is far from nearly all the other actions. Mend the value, or if it "
                "is real, state the range: --set data_actions=[LOW,HIGH]."
            ) from None


def _warn_of_glitches(steps: TransitionData) -> None:
    """A rare state may be real, so it is kept."""
    if isinstance(space := steps.obs_space, Box) and space.item_dtype.kind == "f":
        seen = space.to_numbers(steps.state_set)
        for entry in range(seen.shape[1]):
            low, high = fences(numbers := seen[:, entry], _SPANS_OF_AN_OBSERVATION)
            if len(far := numbers[(numbers < low) | (numbers > high)]):
                warnings.warn(
                    f"Entry {entry} of the data's observations is {far[0]:g} in places, far from "
                    "nearly all its other values. If that is an error code, take it out: it "
                    "spoils the scaling.",
                    stacklevel=1,
                )


def _summary_of(steps: TransitionData) -> str:
    episodes, ended = steps.done_set.sum(), steps.terminated_set.sum()
    mean_return = steps.reward_set.sum() / episodes
    return (
        f"The data has {counted(len(steps), 'step')} in {counted(int(episodes), 'episode')}, "
        f"of which {ended:,} terminated. Their mean return is {return_as_text(mean_return)}."
    )
