"""Checks on what `reset` and `step` return. Each error names the method and the part at fault."""

import copy
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from baconian.common.error import (
    ShapeNotCompatibleError,
    StateOrActionOutOfBoundError,
    WrongTypeError,
)
from baconian.common.spaces import Space

_RESET_PARTS = ("observation", "info")
_STEP_PARTS = ("observation", "reward", "terminated", "truncated", "info")
_CLASSIC_STEP_PARTS = ("observation", "reward", "done", "info")


def checked_reset(result: Any, owner: str) -> tuple[Any, dict[str, Any]]:
    """gymnasium's two values. `owner` names the environment that returned them."""
    method = f"{owner}.reset"
    observation, info = _parts(result, method, _RESET_PARTS)
    if not isinstance(info, Mapping | None):  # Two numbers of an observation look like a pair.
        raise _wrong_form(result, method, _RESET_PARTS)
    return observation, _info(info, method)


def checked_step(result: Any, owner: str) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    """gymnasium's five values, as a float, two bools and a dict."""
    if type(result) is tuple and len(result) == 5:
        observation, reward, terminated, truncated, info = result
        has_plain_flags = type(terminated) is type(truncated) is bool
        if has_plain_flags and isinstance(reward, float) and type(info) is dict:
            return observation, float(reward), terminated, truncated, info  # as on most steps
    method = f"{owner}.step"
    observation, reward, terminated, truncated, info = _parts(result, method, _STEP_PARTS)
    return (
        observation,
        _reward(reward, method),
        _flag(terminated, method, "terminated"),
        _flag(truncated, method, "truncated"),
        _info(info, method),
    )


def checked_classic_step(result: Any, owner: str) -> tuple[Any, float, bool, Any]:
    method = f"{owner}.step"
    observation, reward, done, info = _parts(result, method, _CLASSIC_STEP_PARTS)
    return observation, _reward(reward, method), _flag(done, method, "done"), info


def packed_observation(observation: Any, space: Space, method: str) -> np.ndarray:
    """A packed copy of what `method` returned."""
    try:
        packed = space.pack(observation)
        space.check_choices(packed)
    except (ShapeNotCompatibleError, StateOrActionOutOfBoundError) as error:
        raise type(error)(f"The observation from {method} is not as declared. {error}") from None
    return packed


def copied(observation: Any) -> Any:
    return observation.copy() if type(observation) is np.ndarray else copy.deepcopy(observation)


def _parts(result: Any, method: str, names: tuple[str, ...]) -> Any:
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise _wrong_form(result, method, names)
    return result


def _wrong_form(result: Any, method: str, names: tuple[str, ...]) -> WrongTypeError:
    count = len(result) if isinstance(result, tuple | list) else None
    message = (
        f"{method} must return the {len(names)} values ({', '.join(names)}), where info is a dict. "
        f"It returned {'' if count is None else f'the {count} values '}{reprlib.repr(result)}."
    )
    if names is _STEP_PARTS and count == len(_CLASSIC_STEP_PARTS):
        message += " In place of done, give terminated for a true end, and truncated at a limit."
    return WrongTypeError(message)


def _reward(value: Any, method: str) -> float:
    if (number := _one_number(value)) is None:
        raise _wrong_part(value, method, "reward", "one number")
    return float(number)


def _flag(value: Any, method: str, part: str) -> bool:
    if (number := _one_number(value)) not in (0, 1):
        raise _wrong_part(value, method, part, "True or False")
    return bool(number)


def _info(value: Any, method: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise _wrong_part(value, method, "info", "a dict")
    return dict(value or {})


def _one_number(value: Any) -> float | None:
    """A number has one meaning in any type, and alone in an array or a list too."""
    if isinstance(value, int | float | np.floating | np.integer | np.bool_):
        return float(value)
    try:
        array = np.asarray(value)
        is_a_number = array.size == 1 and array.dtype.kind in "biufO"
        return float(array.item()) if is_a_number else None
    except (TypeError, ValueError):
        return None


def _wrong_part(value: Any, method: str, part: str, kind: str) -> WrongTypeError:
    return WrongTypeError(f"The {part} from {method} must be {kind}, not {reprlib.repr(value)}.")
