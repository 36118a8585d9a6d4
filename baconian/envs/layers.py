"""An environment as a stack of wrappers, and what lies in it."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.wrappers.utils import RunningMeanStd

from baconian.common.error import InappropriateParameterSetting
from baconian.core.env import Env

AnyEnv = gymnasium.Env[Any, Any]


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
    for layer in _held_by(env):
        if any(isinstance(value, RunningMeanStd) for value in vars(layer).values()):
            raise InappropriateParameterSetting(
                f"{type(layer).__name__} cannot be used: its statistics are not saved, so a loaded "
                "agent would see other observations or returns. Remove it. Use scale_observations, "
                "which is saved with the agent, and leave rewards in their own unit."
            )


def _held_by(env: AnyEnv) -> list[AnyEnv]:
    """`env`, and every environment in its attributes: a class may wrap one without `Wrapper`."""
    found = [env]
    for holder in found:
        held = (value for value in vars(holder).values() if isinstance(value, gymnasium.Env))
        found += [each for each in held if not any(each is known for known in found)]
    return found
