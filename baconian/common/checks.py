"""Argument checks, and the wording that they share."""

import difflib
import functools
import inspect
import math
import numbers
import typing
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, ParamSpec, TypeVar

import numpy as np
import typeguard

from baconian.common.error import (
    InappropriateParameterSetting,
    NonFiniteError,
    ShapeNotCompatibleError,
    WrongTypeError,
)

_P = ParamSpec("_P")
_R = TypeVar("_R")


def typechecked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Checks arguments against their annotations with typeguard, raising a `TypeError`.

    Meant for constructors: it is too slow for a method that runs on every step.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        hints = typing.get_type_hints(function)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            try:
                typeguard.check_type(_as_builtin(value), hints.get(name, Any))
            except typeguard.TypeCheckError as error:
                owner = function.__qualname__.removesuffix(".__init__")
                raise WrongTypeError(f"{owner}, argument {name!r}: {error}") from None
        return function(*args, **kwargs)

    return checked


def _as_builtin(value: Any) -> Any:
    return value.item() if isinstance(value, numbers.Number) and hasattr(value, "item") else value


def check_an_action_each(actions: Sized, observations: Sized) -> None:
    if len(actions) != len(observations):
        raise ShapeNotCompatibleError(
            f"There are {len(actions)} actions for {len(observations)} observations."
        )


def whole_number(name: str, value: Any, minimum: int) -> int:
    """`value` as an int. NumPy integers and floats such as 1e5 count; booleans do not."""
    number = value if type(value) is int else _as_builtin(value)
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if type(number) is not int:
        raise WrongTypeError(f"{name} must be a whole number, not {value!r}.")
    if number < minimum:
        raise InappropriateParameterSetting(f"{name} must be at least {minimum}, not {number}.")
    return number


def all_finite(array: np.ndarray) -> bool:
    # The sum of squares is the quickest test, but it can overflow.
    return math.isfinite(np.vdot(array, array)) or bool(np.isfinite(array).all())


def check_finite_output(rows: np.ndarray, owner: str) -> None:
    if not all_finite(rows):
        raise NonFiniteError(
            f"The output of {owner} is not finite: an observation or a weight is not."
        )


def check_finite_results(results: Mapping[str, float], steps: int) -> None:
    """Raises, and names each of an update's `results` that is NaN or infinite."""
    if not all(map(math.isfinite, results.values())):
        faults = (f"{name} is {x}" for name, x in results.items() if not math.isfinite(x))
        raise NonFiniteError(f"{', '.join(faults)} after {steps} steps.")


def suggestion(word: object, choices: Iterable[str], shown: Callable[[str], str] = str) -> str:
    """A sentence that names the choice nearest to `word`, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    return f" Did you mean {shown(by_lower_case[nearest[0]])!r}?" if nearest else ""
