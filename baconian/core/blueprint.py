"""Blueprints: JSON from which an object is built again in another process, without pickle."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from baconian.common import scalers, spaces
from baconian.common.error import CheckpointError
from baconian.common.importing import class_reference, import_class
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec

_Upgrade = Callable[[type, dict[str, Any]], dict[str, Any]]
_SPACE_FIELDS = {
    "Box": ("low", "high", "shape", "dtype"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start", "dtype"),
    "MultiBinary": ("n",),
    "Dict": ("spaces",),
    "Tuple": ("spaces",),
}


class Rebuildable:
    """An object that remembers the arguments of its constructor."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        frozen = {name: _frozen(value) for name, value in kwargs.items()}
        instance._arguments = (tuple(map(_frozen, args)), frozen)
        return instance

    def constructor_arguments(self) -> dict[str, Any]:
        """The arguments that build this object again, by name."""
        args, kwargs = self._arguments
        names = list(inspect.signature(type(self).__init__).parameters.values())[1:]
        positional = [p.name for p in names if p.kind is p.POSITIONAL_OR_KEYWORD]
        if len(args) > len(positional):
            raise CheckpointError(
                f"{type(self).__name__} cannot be saved, as its constructor takes *args. Name its "
                "parameters, or build it with keyword arguments."
            )
        return {**dict(zip(positional, args, strict=False)), **kwargs}


class Unsaved(NamedTuple):
    """An argument that loading must be supplied with, under `name`."""

    name: str


def _frozen(value: Any) -> Any:
    """Containers copied, since scripts often change one dict to build several objects."""
    if isinstance(value, DictConfig):
        return DictConfig({}, _frozen(value.config_dict), value.cls_name)
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return [_frozen(item) for item in value] if isinstance(value, list) else value


def to_blueprint(value: Any, argument: str = "") -> Any:
    """`value` as JSON. What has no such form, a function say, is noted by its argument's name."""
    if isinstance(value, Unsaved):
        return {"supplied": value.name}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [to_blueprint(item, argument) for item in value]
    if isinstance(value, Mapping) and not isinstance(value, gymnasium.Space):
        return {"dict": [[key, to_blueprint(item, argument)] for key, item in value.items()]}
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, np.ndarray):
        items = value.ravel()
        items = items[:1] if (items == items[:1]).all() else items
        # As text, since JSON has no infinity.
        return {
            "array": items.astype(str).tolist(),
            "shape": value.shape,
            "dtype": value.dtype.name,
        }
    if isinstance(value, gymnasium.Space):
        return _space_blueprint(spaces.from_gymnasium(value))
    if isinstance(value, DictConfig):
        return {"settings": to_blueprint(value.config_dict, argument), "of": value.cls_name}
    if isinstance(value, EnvSpec):
        flags = [value.has_masks, value.is_from_data]
        return {"env_spec": to_blueprint([value.obs_space, value.action_space, *flags])}
    if type(value).__module__ == scalers.__name__:  # What it has learned is saved as state.
        return {"scaler": type(value).__name__, "arguments": value.constructor_arguments()}
    if isinstance(value, Rebuildable):
        arguments = {k: to_blueprint(v, k) for k, v in value.constructor_arguments().items()}
        return {"class": class_reference(type(value)), "arguments": arguments}
    return {"supplied": argument}


def unsaved_arguments(blueprint: Any) -> list[str]:
    """The names of those that `from_blueprint` must be supplied with."""
    if isinstance(blueprint, dict) and blueprint.keys() == {"supplied"}:
        return [blueprint["supplied"]]
    parts = blueprint.values() if isinstance(blueprint, dict) else blueprint
    is_nested = isinstance(blueprint, dict | list)
    return [name for part in parts for name in unsaved_arguments(part)] if is_nested else []


def plain_argument(blueprint: Mapping[str, Any], name: str) -> Any:
    """An argument of the outermost object, with its tables and settings as dicts. None is built."""

    def plain(node: Any) -> Any:
        match node:
            case list():
                return [plain(item) for item in node]
            case {"dict": pairs}:
                return {key: plain(item) for key, item in pairs}
            case {"settings": settings}:
                return plain(settings)
        return node

    return plain(blueprint["arguments"].get(name))


def _space_blueprint(space: spaces.Space) -> dict[str, Any]:
    kind = next(kind for kind in _SPACE_FIELDS if isinstance(space, getattr(spaces, kind)))
    return {"space": kind, **{f: to_blueprint(getattr(space, f)) for f in _SPACE_FIELDS[kind]}}


def from_blueprint(
    blueprint: Any, supplied: Mapping[str, Any], upgrade: _Upgrade | None = None
) -> Any:
    """Builds what `to_blueprint` described. It calls only scalers and `Rebuildable` classes.

    `upgrade` turns a class's arguments, as an earlier release stored them, into today's.
    """
    unused = set(supplied)

    def build(node: Any) -> Any:
        match node:
            case list():
                return [build(item) for item in node]
            case {"dict": pairs}:
                return {key: build(item) for key, item in pairs}
            case {"array": items, "shape": shape, "dtype": dtype}:
                flat = np.array(items) == "True" if dtype == "bool" else np.array(items, dtype)
                return np.resize(flat, shape)
            case {"space": "Tuple", "spaces": parts}:
                return spaces.Tuple(build(parts))
            case {"space": kind} if kind in _SPACE_FIELDS:
                return getattr(spaces, kind)(**{f: build(node[f]) for f in _SPACE_FIELDS[kind]})
            case {"settings": settings, "of": owner}:
                return DictConfig({}, build(settings), owner)
            case {"env_spec": arguments}:
                return EnvSpec(*build(arguments))
            case {"scaler": name, "arguments": arguments}:
                return import_class(f"{scalers.__name__}:{name}", scalers.DataScaler)(**arguments)
            case {"class": reference, "arguments": arguments}:
                cls = import_class(reference, Rebuildable)
                unused.difference_update(arguments)
                stored = {k: build(v) for k, v in arguments.items() if k not in supplied}
                given = {k: v for k, v in supplied.items() if k in arguments}
                return cls(**(upgrade(cls, stored) if upgrade else stored), **given)
            case {"supplied": name} if name in supplied:
                unused.discard(name)
                return supplied[name]
            case {"supplied": name}:
                raise CheckpointError(
                    f"The argument {name!r} could not be saved. Pass it again in Python, as "
                    f"supply={{{name!r}: ...}} to baconian.load, resume or export."
                )
            case dict():
                raise CheckpointError(f"The checkpoint describes an unknown object: {node}.")
        return node

    built = build(blueprint)
    for name in unused:
        raise CheckpointError(
            f"supply names {name!r}, which nothing in the checkpoint was built with. To change a "
            "setting, call agent.algo.parameters.set after loading."
        )
    return built
