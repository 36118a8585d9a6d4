"""Copies and checks between the layers of an environment."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.wrappers import (
    DtypeObservation,
    FilterObservation,
    FrameStackObservation,
    TransformObservation,
)

from baconian.common.error import UsageError, WrongTypeError
from baconian.common.spaces import Space, from_gymnasium
from baconian.envs.layers import AnyEnv, layers_of
from baconian.envs.registration import is_stock_module
from baconian.envs.results import checked_reset, checked_step, copied, packed_observation

_AnyWrapper = gymnasium.Wrapper[Any, Any, Any, Any]


class Relay(_AnyWrapper):
    """Stands in for `env` under a wrapper, which may keep the observations if it `copies`."""

    _is_built = False

    def __init__(self, env: AnyEnv, closes: bool = True, copies: bool = False) -> None:
        super().__init__(env)
        self._closes, self._copies = closes, copies
        self._is_built = True

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # Copying asks before there is one.
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_built and name != "env":
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A wrapper may ask `isinstance` what it wraps."""
        return self.env.__class__

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def set_wrapper_attr(self, name: str, value: Any, **options: Any) -> bool:
        return self.env.set_wrapper_attr(name, value, **options)

    def reset(self, **options: Any) -> Any:
        return self._passed_on(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._passed_on(self.env.step(action))

    def close(self) -> None:
        if self._closes:
            super().close()

    def _passed_on(self, result: Any) -> Any:
        """It takes any form, since a user's wrapper may be there to mend that."""
        if not self._copies:
            return result
        has_parts = isinstance(result, tuple) and result
        return (copied(result[0]), *result[1:]) if has_parts else copied(result)


class Checked(Relay):
    """Hands a wrapper results of the right form, and given a `space`, observations that fit it."""

    def __init__(self, env: AnyEnv, copies: bool = False, space: Space | None = None) -> None:
        self._space = space
        super().__init__(env, copies=copies)

    def reset(self, **options: Any) -> Any:
        return self._fitted(reset_of(self.env, **options), "reset")

    def step(self, action: Any) -> Any:
        return self._fitted(checked_step(self.env.step(action), _name_of(self.env)), "step")

    def _fitted(self, result: tuple[Any, ...], method: str) -> Any:
        if self._space is None:
            return self._passed_on(result)
        return self._space.unpack(packed_observation(result[0], self._space, method)), *result[1:]


class Seams:
    """The places where one of gymnasium's wrappers takes results on trust.

    It would hide the cause of a malformed one, cast a value away, or stack one reused array several
    times. `call` puts a `Checked` at each for the length of a call, so the user's object stays as
    they built it.
    """

    def __init__(self, env: AnyEnv) -> None:
        wrappers = (layer for layer in layers_of(env) if isinstance(layer, gymnasium.Wrapper))
        self._seams = [(each, check) for each in wrappers if (check := _check_for(each))]

    def call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self._seams:
            return method(*args, **kwargs)
        for wrapper, check in self._seams:
            check.env, wrapper.env = wrapper.env, check
        try:
            return method(*args, **kwargs)
        finally:
            for wrapper, check in self._seams:
                wrapper.env = check.env


def reset_of(env: AnyEnv, **options: Any) -> tuple[Any, dict[str, Any]]:
    owner = _name_of(env)
    try:
        return checked_reset(env.reset(**options), owner)
    except TypeError:
        try:
            inspect.signature(_behind_relays(env).reset).bind(**options)
        except TypeError:
            raise WrongTypeError(
                f"{owner}.reset must take the keywords seed and options. Write it as "
                "reset(self, *, seed=None, options=None), and call super().reset(seed=seed)."
            ) from None
        raise


def _check_for(wrapper: _AnyWrapper) -> Checked | None:
    if isinstance(wrapper, Relay):
        return None
    inner = [layer for layer in layers_of(wrapper.env) if not isinstance(layer, Relay)]
    keeps = any(x.__module__ == FrameStackObservation.__module__ for x in type(wrapper).__mro__)
    if (keeps or _casts(wrapper)) and not all(map(_is_stock, inner)):
        with contextlib.suppress(UsageError):  # It may be there to convert a space that we refuse.
            return Checked(wrapper.env, space=from_gymnasium(wrapper.env.observation_space))
    if keeps or (_steps_as_stock(wrapper) and not _is_stock(inner[0])):
        return Checked(wrapper.env, copies=keeps)
    return None


def _casts(wrapper: AnyEnv) -> bool:
    """Whether it may cast observations to their declared type, without being asked to."""
    is_exempt = type(wrapper) in (TransformObservation, DtypeObservation, FilterObservation)
    return _is_stock(wrapper) and isinstance(wrapper, TransformObservation) and not is_exempt


def _is_stock(layer: AnyEnv) -> bool:
    return is_stock_module(type(layer).__module__)


def _steps_as_stock(wrapper: AnyEnv) -> bool:
    methods = (type(wrapper).reset, type(wrapper).step)
    return all(is_stock_module(method.__module__) for method in methods)


def _behind_relays(env: AnyEnv) -> AnyEnv:
    return _behind_relays(env.env) if isinstance(env, Relay) else env


def _name_of(env: AnyEnv) -> str:
    return type(_behind_relays(env)).__name__
