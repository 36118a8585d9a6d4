"""Importing a user's modules and classes by name."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder, all_suffixes
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from baconian._quarantine import is_in_a_run, quarantine_runs, runs_around
from baconian.common.error import (
    InappropriateParameterSetting,
    MissingExtraError,
    UsageError,
    WrongTypeError,
)

_T = TypeVar("_T")


def distrust(folder: Path) -> None:
    """Makes sure that no import can reach into the runs at or around `folder`, as it is opened."""
    quarantine_runs()
    # A run may itself be a package, in a folder that is the user's own and so stays on the path.
    searched = {Path(entry).resolve() for entry in (".", *sys.path)}
    for run in map(Path, runs_around(folder)):
        is_importable = run.name.isidentifier() and run.parent.resolve() in searched
        for file in (run / f"__init__{suffix}" for suffix in all_suffixes()):
            if is_importable and file.exists():
                raise UsageError(
                    f"{file} lies in a run folder, and any import of {run.name!r} from here would "
                    "run it. Remove that file."
                )


def import_module(name: str) -> ModuleType:
    """Imports from Python's path, and failing that from the working directory. Never from a run."""
    parts = name.split(".")
    # Importing a package's `__main__` would run it as a program.
    if not all(part.isidentifier() for part in parts) or "__main__" in parts[1:]:
        raise InappropriateParameterSetting(f"{name!r} is not the name of a Python module.")
    if name in sys.modules:
        return importlib.import_module(name)
    quarantine_runs()
    here = str(Path.cwd())
    if here not in sys.path and not is_in_a_run(here):
        sys.path.append(here)  # It stays: the module may import its neighbours later.
    try:
        for length in range(1, len(parts) + 1):  # Finding a module imports the packages above it.
            _check_trusted(".".join(parts[:length]), here)
        return importlib.import_module(name)
    except ImportError as error:
        message = f"Cannot import {name!r} from Python's path or the working directory: {error}."
        if name.endswith(".py"):
            message += f" Name a module without .py: {name.removesuffix('.py')}, not {name}."
        raise InappropriateParameterSetting(message) from error


def _check_trusted(name: str, here: str) -> None:
    if name in sys.modules:
        return
    found = importlib.util.find_spec(name) or PathFinder.find_spec(name, [here])
    if found and found.origin and found.has_location and is_in_a_run(found.origin):
        raise InappropriateParameterSetting(
            f"{found.origin} lies in a run folder, and nothing there is ever run. If you trust "
            "it, move it out, to Python's path or the working directory."
        )


def import_extra(module: str, extra: str, feature: str) -> Any:
    """An optional package's module, or an error with the command that installs it."""
    quarantine_runs()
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
    found = _import_named(reference, "Class")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise WrongTypeError(f"{reference} is not a subclass of {base.__name__}.")
    return found


def import_function(reference: str) -> Callable[..., Any]:
    """What `module:function` names, which may be any object that is called, but no class."""
    found = _import_named(reference, "function")
    if isinstance(found, type) or not callable(found):
        raise WrongTypeError(f"{reference} is not a function.")
    return found


def _import_named(reference: str, kind: str) -> Any:
    module_name, _, name = reference.partition(":")
    if not name:
        raise InappropriateParameterSetting(f"{reference!r} is not of the form module:{kind}.")
    found: Any = import_module(module_name)
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is None:
        raise InappropriateParameterSetting(
            f"Module {module_name!r} has no {kind.lower()} {name!r}."
        )
    return found


def modules_named_in(content: Any) -> set[str]:
    """The module of each `module:Name` among the keys and values, but for this package's own."""
    if isinstance(content, Mapping | list | tuple):
        parts = content.items() if isinstance(content, Mapping) else content
        return {module for part in parts for module in modules_named_in(part)}
    if not isinstance(content, str) or ":" not in content:
        return set()
    module = content.partition(":")[0]
    names = module.split(".")
    return {module} if names[0] != "baconian" and all(map(str.isidentifier, names)) else set()


def class_reference(cls: type) -> str:
    """`module:Class`, by the outermost package that exports it, which outlives a moved file."""
    parts = cls.__module__.split(".")
    packages = (".".join(parts[:length]) for length in range(1, len(parts)))
    exporters = (p for p in packages if vars(sys.modules[p]).get(cls.__qualname__) is cls)
    return f"{next(exporters, cls.__module__)}:{cls.__qualname__}"
