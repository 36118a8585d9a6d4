"""From what environments return to checked arrays, with a row for each. N is their number."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from baconian.common.checks import all_finite
from baconian.common.choices import MASK
from baconian.common.error import (
    NonFiniteError,
    ShapeNotCompatibleError,
    StateOrActionOutOfBoundError,
    UsageError,
    WrongTypeError,
)
from baconian.core.env import TRUNCATED, EnvSpec
from baconian.envs.results import packed_observation

Info = Mapping[str, Any]
Outcome = tuple[Any, float, bool, bool, Info]
"""A step's observation and reward, whether it is done, whether only by truncation, and its info."""

# The last two are how every DeepMind Control task says that an episode is over.
_NO_METRICS = (TRUNCATED, MASK, "timestep.discount", "timestep.step_type")


class Shown(NamedTuple):
    """Packed `observations`, and their `masks` if the task has any."""

    observations: np.ndarray
    masks: np.ndarray | None


class Outcomes(NamedTuple):
    """One step of each environment, in arrays that nobody else holds.

    `terms` [N, S] are those of the summed metrics, NaN where one is absent. `infos` has at least
    the info of each episode that has ended, by index.
    """

    observations: np.ndarray
    masks: np.ndarray | None
    rewards: np.ndarray
    done: np.ndarray
    truncated: np.ndarray
    terms: np.ndarray | None
    infos: Sequence[Info] | Mapping[int, Info]


_Rows = TypeVar("_Rows", Shown, Outcomes)


def joined(parts: Sequence[_Rows]) -> _Rows:
    """Their rows, one after another. A field that is None stays so."""
    if len(parts) == 1:
        return parts[0]
    fields = zip(*parts, strict=True)
    columns: Any = (None if each[0] is None else np.concatenate(each) for each in fields)
    return type(parts[0])(*columns)


class Fault(UsageError):
    """What environment `index` gave is wrong. Its vector raises `error`, and names the step."""

    def __init__(self, index: int, error: Exception) -> None:
        super().__init__(index, error)
        self.index, self.error = index, error

    def __str__(self) -> str:
        return str(self.error)


class Reader:
    """For the task `env_spec`, in whose infos the metrics `summed` are added up."""

    def __init__(self, env_spec: EnvSpec, summed: Sequence[str] = ()) -> None:
        self.env_spec, self.summed = env_spec, tuple(summed)
        self.needs_masks = env_spec.has_masks and not env_spec.shows_masks
        """Whether each info must bring one."""
        self._space = env_spec.obs_space

    def shown(self, observations: Sequence[Any], infos: Sequence[Info]) -> Shown:
        """What resets gave."""
        packed = self.packed(observations, "reset")
        return Shown(packed, self.masks(packed, infos, [False] * len(packed)))

    def outcomes(self, steps: Sequence[Outcome]) -> Outcomes:
        observations, rewards, done, truncated, infos = zip(*steps, strict=True)
        packed = self.packed(observations, "step")
        masks = self.masks(packed, infos, done) if self.env_spec.has_masks else None
        terms = self.terms(infos) if self.summed else None
        return Outcomes(
            packed, masks, np.array(rewards), np.array(done), np.array(truncated), terms, infos
        )

    def masks(self, packed: np.ndarray, infos: Sequence[Info], done: Any) -> np.ndarray | None:
        """Where an episode is `done`, the mask may be left out."""
        if not self.env_spec.has_masks:
            return None
        choices = self.env_spec.choices
        given = [info.get(MASK) for info in infos] if self.needs_masks else packed[MASK]
        masks = np.ones((len(packed), choices.width), bool)
        for index, mask in enumerate(given):
            try:
                if mask is not None:
                    masks[index] = choices.mask_of(mask)
                elif not done[index]:
                    raise WrongTypeError(
                        f'There is no action mask: give info["{MASK}"] from every reset and step, '
                        "or a method action_masks."
                    )
            except UsageError as error:
                raise Fault(index, error) from None
        return masks

    def terms(self, infos: Sequence[Info]) -> np.ndarray:
        return np.array([[as_metric(info.get(name)) for name in self.summed] for info in infos])

    def check(self, shown: Shown | Outcomes, method: str, done: np.ndarray | None = None) -> None:
        """Raises a `Fault`. The empty mask of an episode that is `done` comes to allow all."""
        space, observations, masks = self._space, shown.observations, shown.masks
        if not space.is_finite(observations):
            index = next(i for i, row in enumerate(observations) if not space.is_finite(row))
            problem = f"The observation from {method} is {observations[index]}."
            raise Fault(index, NonFiniteError(problem))
        if masks is not None and (are_empty := self.env_spec.choices.are_empty(masks)).any():
            masks[are_empty] = True
            for index in np.flatnonzero(are_empty if done is None else are_empty & ~done).tolist():
                problem = (
                    f"The action mask from {method} allows no action, and the episode goes on."
                )
                raise Fault(index, StateOrActionOutOfBoundError(problem))

    def check_step(self, outcomes: Outcomes, done: np.ndarray) -> None:
        """`check`, and the rewards too."""
        if not all_finite(rewards := outcomes.rewards):
            index = int(np.isfinite(rewards).argmin())
            raise Fault(index, NonFiniteError(f"The reward from step is {rewards[index]}."))
        self.check(outcomes, "step", done)

    def check_allowed(self, actions: np.ndarray, masks: np.ndarray) -> None:
        for index in self.env_spec.choices.are_forbidden(actions, masks).nonzero()[0].tolist():
            problem = f"The agent chose {actions[index]}, which the action mask forbids."
            raise Fault(index, StateOrActionOutOfBoundError(problem))

    def check_turns(
        self, shown: Shown, actions: np.ndarray, outcomes: Outcomes, count: int
    ) -> None:
        """All the checks, for the rows of many turns of `count` environments."""
        try:
            self.check(shown, "reset")
        except Fault as fault:
            if fault.index >= count and not outcomes.done[fault.index - count]:
                self.check(outcomes, "step", outcomes.done)  # The turn before gave it.
            raise
        self.check_step(outcomes, outcomes.done)
        if shown.masks is not None:
            self.check_allowed(actions, shown.masks)

    def packed(self, observations: Sequence[Any], method: str) -> np.ndarray:
        space = self._space
        try:  # Nearly always they are as declared, and then one copy does for all.
            packed = np.array(observations)
            if packed.dtype is space.item_dtype and packed.shape[1:] == space.item_shape:
                space.check_choices(packed)
                return packed
        except (ValueError, TypeError, ShapeNotCompatibleError, StateOrActionOutOfBoundError):
            pass
        return np.array([packed_observation(each, space, method) for each in observations])


def as_metric(value: Any) -> float:
    """A number or a boolean, alone in an array too, as a float. Anything else is NaN."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    try:
        return float(value) if isinstance(value, numbers.Real | np.bool_) else math.nan
    except OverflowError:
        return math.nan


def _storable(name: str) -> str:
    """With escapes for NUL and for half a surrogate pair, which no text file can hold."""
    return name.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def metrics_in(info: Info) -> dict[str, float]:
    """Its finite numbers and booleans."""
    found = ((_storable(str(name)), as_metric(value)) for name, value in info.items())
    return {k: value for k, value in found if math.isfinite(value) and k not in _NO_METRICS}
