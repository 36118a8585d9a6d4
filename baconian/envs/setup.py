"""A run's environment set-up: arguments for its id, and wrappers around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting
from baconian.common.importing import import_class, missing_extra
from baconian.envs.layers import AnyEnv
from baconian.envs.seams import Checked, Relay
from baconian.envs.viewer import Viewer

_WRAPPERS = {
    "frame_stack": "FrameStackObservation",
    "resize": "ResizeObservation",
    "grey": "GrayscaleObservation",
    "action_repeat": "RepeatAction",
    "atari": "AtariPreprocessing",
    "time_limit": "TimeLimit",
}
_LIMIT = "max_episode_steps"

_Wrap = Callable[[AnyEnv], AnyEnv]


@dataclass(frozen=True)
class EnvSetup:
    """Each of `wrappers` is a name, or a table from one name to its arguments."""

    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: Sequence[str | Mapping[str, Any]] = ()
    vectorization: str = "python"
    num_envs: int = 1
    """In a batch that `vectorization` makes of an id."""

    @property
    def is_stock(self) -> bool:
        """Whether its wrappers all have short names, and so are gymnasium's own."""
        names = ([entry] if isinstance(entry, str) else entry for entry in self.wrappers)
        return not any(":" in name for each in names for name in each)

    @property
    def make_arguments(self) -> dict[str, Any]:
        """`kwargs` as `gymnasium.make` takes them."""
        return {
            key: _as_argument(value, numbers_are_counts=True) if key == _LIMIT else value
            for key, value in self.kwargs.items()
        }

    def wrapped(self, env: AnyEnv, viewer: Viewer | None = None) -> AnyEnv:
        """`env` in the wrappers. Closing them leaves it open."""
        env = Relay(env, closes=False)
        if viewer:
            env = viewer.watching(Checked(env))
        for entry in self.wrappers:
            env = _wrap_for(entry)(env)
        return env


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

    def wrap(env: AnyEnv) -> AnyEnv:
        try:
            return cls(env if name in _WRAPPERS else Relay(env, copies=True), **keywords)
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
    if issubclass(cls, gymnasium.wrappers.RecordVideo):
        raise InappropriateParameterSetting(
            "RecordVideo cannot be in a spec: loading a run must write no file. Use evaluate "
            "--video."
        )
    return cls
