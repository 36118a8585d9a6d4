"""Noticing what a user's own code has done to their environment between two of our steps."""

import pickle
import types
import zlib
from typing import Any, NamedTuple

import gymnasium

from baconian.envs.layers import AnyEnv, layers_of

_OF_GYMNASIUM = {*dir(gymnasium.Env), "observation_space", "action_space"}
_Marks = dict[tuple[int, str], int]
"""A checksum for each attribute, by the depth of its layer and its name."""


class Change(NamedTuple):
    is_any: bool
    may_have_moved: bool
    """Whether it touches something that stepping changes too."""


class ChangeWatch:
    """Begin it before the first reset, so that it learns which attributes stepping changes."""

    def __init__(self, env: AnyEnv) -> None:
        self.is_in_users_hands = False
        self._env, self._marks = env, _marks_of(env)
        self._moving: set[tuple[int, str]] = set()

    def hand_over(self) -> None:
        self._moving |= self._changed()
        self.is_in_users_hands = True

    def take_back(self) -> Change:
        changed, self.is_in_users_hands = self._changed(), False
        return Change(bool(changed), not changed.isdisjoint(self._moving))

    def _changed(self) -> set[tuple[int, str]]:
        before, self._marks = self._marks, _marks_of(self._env)
        return {key for key, _ in before.items() ^ self._marks.items()}


def marks_of_settings(env: AnyEnv) -> dict[str, int]:
    """A checksum for each public attribute of its own, which tracing may build into a graph."""
    holders = (*reversed(type(env).__mro__), env)
    named = {name: value for holder in holders for name, value in vars(holder).items()}
    return {
        name: _Checksum([env]).of(value)
        for name, value in named.items()
        if not (name.startswith("_") or name in _OF_GYMNASIUM or hasattr(value, "__get__"))
    }


def _marks_of(env: AnyEnv) -> _Marks:
    layers = list(layers_of(env))
    return {
        (depth, name): _Checksum(layers).of(value)
        for depth, layer in enumerate(layers)
        for name, value in list(vars(layer).items())
    }


class _Checksum:
    """Of all that pickling can see in a value. What it cannot see counts by its identity."""

    def __init__(self, layers: list[AnyEnv]) -> None:
        self._layers, self._sum = set(map(id, layers)), 0

    def of(self, value: Any) -> int:
        try:
            _Pickler(self, self._layers).dump(value)
        except (pickle.PicklingError, RecursionError):
            return id(value)
        return self._sum

    def write(self, data: Any) -> None:
        self._sum = zlib.crc32(pickle.PickleBuffer(data).raw(), self._sum)


class _Pickler(pickle.Pickler):
    def __init__(self, sink: _Checksum, layers: set[int]) -> None:
        super().__init__(sink, protocol=5)
        self._layers = layers

    def persistent_id(self, part: Any) -> int | None:
        is_code = isinstance(part, type | types.ModuleType | types.FunctionType)
        # An agent that the environment plays against is no part of it.
        is_ours = type(part).__module__.startswith("baconian.")
        return id(part) if is_code or is_ours or id(part) in self._layers else None

    def reducer_override(self, part: Any) -> Any:
        try:
            return part.__reduce_ex__(5)
        except Exception:  # such as a lock, a socket or a device's handle
            return int, (id(part),)
