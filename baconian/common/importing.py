"""Importing a user's modules and classes by name."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from baconian.common.error import (
    InappropriateParameterSetting,
    MissingExtraError,
    UsageError,
    WrongTypeError,
)

_T = TypeVar("_T")


def import_module(name: str) -> ModuleType:
    """Imports from Python's path, and failing that from the working directory."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise InappropriateParameterSetting(f"{name!r} is not the name of a Python module.")
    working_directory = str(Path.cwd())
    if name not in sys.modules and working_directory not in sys.path:
        sys.path.append(working_directory)  # It stays: the module may import its neighbours later.
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InappropriateParameterSetting(
            f"Cannot import {name!r} from Python's path or the working directory: {error}."
        ) from error


def import_extra(module: str, extra: str, feature: str) -> Any:
    """An optional package's module, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(feature, extra) from error


def missing_extra(
    feature: str, extra: str, kind: type[UsageError] = MissingExtraError
) -> UsageError:
    return kind(f'{feature} needs the {extra} extra. In the checkout: pip install ".[{extra}]"')


def import_class(reference: str, base: type[_T]) -> type[_T]:
    """The class that `module:Class` names, which must derive from `base`."""
    module_name, _, class_name = reference.partition(":")
    found: Any = import_module(module_name)
    for part in class_name.split("."):
        found = getattr(found, part, None)
    if found is None:
        raise InappropriateParameterSetting(f"Module {module_name!r} has no class {class_name!r}.")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise WrongTypeError(f"{reference} is not a subclass of {base.__name__}.")
    return found


def class_reference(cls: type) -> str:
    """`module:Class`, by the outermost package that exports it, which outlives a moved file."""
    parts = cls.__module__.split(".")
    packages = (".".join(parts[:length]) for length in range(1, len(parts)))
    exporters = (p for p in packages if vars(sys.modules[p]).get(cls.__qualname__) is cls)
    return f"{next(exporters, cls.__module__)}:{cls.__qualname__}"
