"""An environment as a stack of wrappers: what lies in it, and checks between its layers."""

import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.core.env import Env
from baconian.envs.registration import is_stock_module
from baconian.envs.results import checked_reset, checked_step

AnyEnv = gymnasium.Env[Any, Any]

_KEEP_OBSERVATIONS = gymnasium.wrappers.FrameStackObservation.__module__


def layers_of(env: AnyEnv) -> Iterator[AnyEnv]:
    """`env`, and then each environment inside it."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers_of(env.env)
    elif isinstance(env, Env) and env.wrapped_env is not None:
        yield from layers_of(env.wrapped_env)


def innermost(env: AnyEnv) -> AnyEnv:
    *_, last = layers_of(env)
    return last


def time_limit_of(env: AnyEnv) -> int | None:
    """The most steps that an episode can have, if the environment declares that."""
    for layer in layers_of(env):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            return layer._max_episode_steps
    spec = innermost(env).spec
    return spec.kwargs.get("max_num_frames_per_episode") if spec else None  # Atari's own


def refuse_running_statistics(env: AnyEnv) -> None:
    """No checkpoint would hold them, so a loaded agent would see other numbers."""
    for layer in layers_of(env):
        if any(isinstance(value, RunningMeanStd) for value in vars(layer).values()):
            raise InappropriateParameterSetting(
                f"{type(layer).__name__} cannot be used: its statistics are not saved, so a loaded "
                "agent would see other observations or returns. Remove it. Use scale_observations, "
                "which is saved with the agent, and leave rewards in their own unit."
            )


class Checked(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Hands a wrapper results of the right form. If it `copies`, that may keep them."""

    def __init__(self, env: AnyEnv, closes: bool = True, copies: bool = True) -> None:
        super().__init__(env)
        self._closes, self._copies = closes, copies

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # Copying asks before there is one.
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = reset_of(self.env, **options)
        return self._copied(observation), info

    def step(self, action: Any) -> Any:
        observation, *rest = checked_step(self.env.step(action), type(self.env).__name__)
        return self._copied(observation), *rest

    def close(self) -> None:
        if self._closes:
            super().close()

    def _copied(self, observation: Any) -> Any:
        if not self._copies:
            return observation
        return observation.copy() if type(observation) is np.ndarray else copy.deepcopy(observation)


class Seams:
    """The places where one of gymnasium's wrappers takes results on trust.

    It would hide the cause of a malformed one, or stack one reused array several times. `call`
    puts a `Checked` at each for the length of a call, so the user's object stays as they built it.
    """

    def __init__(self, env: AnyEnv) -> None:
        self._seams = [
            (layer, Checked(layer.env, copies=_keeps_observations(layer)))
            for layer in layers_of(env)
            if isinstance(layer, gymnasium.Wrapper) and _takes_on_trust(layer)
        ]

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
    owner = type(env).__name__
    try:
        return checked_reset(env.reset(**options), owner)
    except TypeError:
        try:
            inspect.signature(env.reset).bind(**options)
        except TypeError:
            raise WrongTypeError(
                f"{owner}.reset must take the keywords seed and options. Write it as "
                "reset(self, *, seed=None, options=None), and call super().reset(seed=seed)."
            ) from None
        raise


def _takes_on_trust(wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> bool:
    if isinstance(wrapper, Checked) or isinstance(wrapper.env, Checked):
        return False
    wraps_other_code = not is_stock_module(type(wrapper.env).__module__)
    # A user's own wrapper may be there to mend the results, so it gets them as they are.
    return _keeps_observations(wrapper) or (wraps_other_code and _steps_as_stock(wrapper))


def _keeps_observations(wrapper: AnyEnv) -> bool:
    return any(base.__module__ == _KEEP_OBSERVATIONS for base in type(wrapper).__mro__)


def _steps_as_stock(wrapper: AnyEnv) -> bool:
    methods = (type(wrapper).reset, type(wrapper).step)
    return all(is_stock_module(method.__module__) for method in methods)
