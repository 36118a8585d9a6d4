"""A run's environment set-up: arguments for its id, and wrappers around it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting
from baconian.common.importing import import_class, missing_extra
from baconian.envs.gym_env import EnvSource, GymEnv, env_factory
from baconian.envs.registration import make_gymnasium
from baconian.envs.viewer import Viewer

_WRAPPERS = {
    "frame_stack": "FrameStackObservation",
    "resize": "ResizeObservation",
    "grey": "GrayscaleObservation",
    "action_repeat": "RepeatAction",
    "atari": "AtariPreprocessing",
    "time_limit": "TimeLimit",
}
_REFUSED = {
    "RecordVideo": "loading a run must write no file. Use evaluate --video",
    "NormalizeObservation": "its statistics are not saved. Use scale_observations",
    "NormalizeReward": "its statistics are not saved, and it would change the reported returns",
}
_LIMIT = "max_episode_steps"

_Wrap = Callable[[gymnasium.Env[Any, Any]], gymnasium.Env[Any, Any]]


@dataclass(frozen=True)
class EnvSetup:
    """Each of `wrappers` is a name, or a table from one name to its arguments."""

    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: Sequence[str | Mapping[str, Any]] = ()

    def applied_to(self, source: EnvSource, viewer: Viewer | None = None) -> EnvSource:
        """What makes `source` with this set-up. A `viewer` sees it from inside the wrappers."""
        if self.kwargs and not isinstance(source, str):
            raise InappropriateParameterSetting(
                "env_kwargs needs an environment that is given by its id."
            )
        if not (self.kwargs or self.wrappers or viewer):
            return source
        return functools.partial(self._make, source, viewer)

    def _make(self, source: EnvSource, viewer: Viewer | None) -> GymEnv:
        wraps = [*([viewer.watching] if viewer else []), *map(_wrap_for, self.wrappers)]
        env_id: str | None
        if isinstance(source, str):
            mode = {"render_mode": viewer.render_mode} if viewer else {}
            kwargs = {**self.kwargs, **mode}
            if _LIMIT in kwargs:
                kwargs[_LIMIT] = _as_argument(kwargs[_LIMIT], numbers_are_counts=True)
            env, env_id = make_gymnasium(source, kwargs), source
        elif isinstance(bare := env_factory(source)(), GymEnv):
            env, env_id = bare.unwrapped, bare.env_id
        else:
            raise InappropriateParameterSetting(
                f"Wrappers and rendering need gymnasium's interface, which {bare.name} lacks."
            )
        try:
            for wrap in wraps:
                env = wrap(env)
        except BaseException:
            env.close()
            raise
        made = GymEnv(env, env_id)
        made.env_id = env_id  # The run saves the set-up beside it.
        return made


def _wrap_for(entry: str | Mapping[str, Any]) -> _Wrap:
    table = {entry: {}} if isinstance(entry, str) else entry
    if len(table) != 1 or not isinstance(arguments := next(iter(table.values())), Mapping):
        raise InappropriateParameterSetting(
            'A wrapper is a name, or one name with its arguments, as in {"frame_stack": '
            f'{{"stack_size": 4}}}}; got {entry}.'
        )
    (name,) = table
    name = name.lower() if name.lower() in _WRAPPERS else name
    cls = _wrapper_class(name)
    keywords = {key: _as_argument(value, name in _WRAPPERS) for key, value in arguments.items()}

    def wrap(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        try:
            return cls(env, **keywords)
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            if name in _WRAPPERS:
                raise missing_extra(f"The wrapper {name}", "images") from error
            raise InappropriateParameterSetting(f"{name} needs a package: {error}") from error
        except (TypeError, ValueError, AssertionError, AttributeError, MemoryError) as error:
            raise InappropriateParameterSetting(
                f"The wrapper {name} does not fit its arguments, or the observations "
                f"{env.observation_space}: {error!r}"
            ) from error

    return wrap


def _as_argument(value: Any, numbers_are_counts: bool) -> Any:
    """gymnasium's wrappers insist on tuples and on ints, which JSON does not tell apart."""
    if isinstance(value, list):
        return tuple(_as_argument(item, numbers_are_counts) for item in value)
    is_count = numbers_are_counts and isinstance(value, float) and value.is_integer()
    return int(value) if is_count else value


def _wrapper_class(name: str) -> Any:
    if name in _WRAPPERS:
        return getattr(gymnasium.wrappers, _WRAPPERS[name])
    if ":" not in name:
        raise InappropriateParameterSetting(
            f"Unknown wrapper {name!r}.{suggestion(name, _WRAPPERS)} "
            f"Give one of {', '.join(_WRAPPERS)}, or module:Class."
        )
    cls = import_class(name, gymnasium.Wrapper)
    for refused, reason in _REFUSED.items():
        if cls is getattr(gymnasium.wrappers, refused):
            raise InappropriateParameterSetting(f"{refused} cannot be in a spec: {reason}.")
    return cls
