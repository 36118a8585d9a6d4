"""An environment as a stack of wrappers, and what lies in it."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.wrappers.utils import RunningMeanStd

from baconian.common.error import InappropriateParameterSetting
from baconian.core.env import Env
from baconian.envs.tensor.env import TensorEnv

AnyEnv = gymnasium.Env[Any, Any]
_WRAPPERS = (gymnasium.Wrapper, gymnasium.vector.VectorWrapper)
ENV_TYPES = (gymnasium.Env, gymnasium.vector.VectorEnv)


def layers_of(env: Any) -> Iterator[Any]:
    """`env`, and then each environment inside it."""
    yield env
    if isinstance(env, _WRAPPERS):
        yield from layers_of(env.env)
    elif isinstance(env, Env) and env.wrapped_env is not None:
        yield from layers_of(env.wrapped_env)


def innermost(env: Any) -> Any:
    *_, last = layers_of(env)
    return last


def time_limit_of(env: Any) -> int | None:
    """The most steps that an episode can have, if the environment declares that."""
    *wrappers, core = layers_of(env)
    limits: list[int | None] = [
        x._max_episode_steps for x in wrappers if isinstance(x, gymnasium.wrappers.TimeLimit)
    ]
    if isinstance(core, TensorEnv):
        limits.append(core.max_episode_steps)
    elif isinstance(core, gymnasium.vector.VectorEnv):
        limits.append(getattr(core, "max_episode_steps", None))
    limits.append(getattr(core.spec, "kwargs", {}).get("max_num_frames_per_episode"))  # Atari's own
    return min(filter(None, limits), default=None)


def refuse_running_statistics(env: Any) -> None:
    """No checkpoint would hold them, so a loaded agent would see other numbers."""
    for layer in _held_by(env):
        if any(isinstance(value, RunningMeanStd) for value in vars(layer).values()):
            raise InappropriateParameterSetting(
                f"{type(layer).__name__} cannot be used: its statistics are not saved, so a loaded "
                "agent would see other observations or returns. Remove it. Use scale_observations, "
                "which is saved with the agent, and leave rewards in their own unit."
            )


def _held_by(env: Any) -> list[Any]:
    """`env`, and every environment in its attributes: a class may wrap one without `Wrapper`."""
    found = [env, *(env.unwrapped.envs[:1] if _is_made_here(env) else [])]
    for holder in found:
        held = (value for value in vars(holder).values() if isinstance(value, ENV_TYPES))
        found += [each for each in held if not any(each is known for known in found)]
    return found


def _is_made_here(env: Any) -> bool:
    return isinstance(innermost(env), gymnasium.vector.SyncVectorEnv)
