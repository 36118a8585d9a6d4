"""Values in an environment's classes and modules, which another process would import afresh."""

import pickle
import sys
import types
from typing import Any

import gymnasium
import numpy as np

from baconian.envs.layers import AnyEnv, layers_of
from baconian.envs.registration import is_stock_module

_DEEPEST = 8


class SharedValues:
    """The public data in the user's classes and modules behind `env`, for another process.

    Compare them once an environment has been made there too. A constructor may set a flag for work
    that it does once in a process, and that flag must not arrive before the work is done.
    """

    def __init__(self, env: AnyEnv) -> None:
        bases = dict.fromkeys(base for layer in layers_of(env) for base in type(layer).__mro__)
        classes = [cls for cls in bases if _is_imported_user_code(cls.__module__)]
        modules = dict.fromkeys(sys.modules[cls.__module__] for cls in classes)
        self._values = [
            (holder, name, value)
            for holder in (*classes, *modules)
            for name, value in vars(holder).items()
            if not name.startswith("_") and _is_data(value)
        ]

    def keep_differences(self) -> bool:
        """Forgets those that this process has too. Gives whether any are left."""
        self._values = [
            (holder, name, value)
            for holder, name, value in self._values
            if _content(vars(holder).get(name, ...)) != _content(value)
        ]
        return bool(self._values)

    def apply(self) -> None:
        """In place where it can be, as another module may have imported that very object."""
        for holder, name, value in self._values:
            present = vars(holder).get(name)
            if type(present) is type(value) and hasattr(value, "__dict__"):
                vars(present).update(vars(value))
            elif type(present) is type(value) is dict:
                present.clear()
                present.update(value)
            else:
                setattr(holder, name, value)
        self._values = []


def _content(value: Any) -> bytes | None:
    return pickle.dumps(value) if _is_data(value) else None


def _is_imported_user_code(module: str) -> bool:
    """The script's own classes travel whole."""
    package = module.partition(".")[0]
    is_foreign = package in sys.stdlib_module_names or package in ("__main__", "baconian")
    return module in sys.modules and not is_foreign and not is_stock_module(module)


def _is_data(value: Any, depth: int = _DEEPEST) -> bool:
    """Numbers, text and arrays, alone or in containers and objects such as a dataclass."""
    if value is None or type(value) in (bool, int, float, str):
        return True
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    if type(value) is dict:
        parts = [*value, *value.values()]
    elif type(value) in (list, tuple):
        parts = list(value)
    elif _is_record(value):
        parts = list(vars(value).values())
    else:
        return False
    return depth > 0 and all(_is_data(part, depth - 1) for part in parts)


def _is_record(value: Any) -> bool:
    kind = type(value)
    is_own = _is_imported_user_code(kind.__module__) and "<locals>" not in kind.__qualname__
    is_plain = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__new__ is object.__new__
    is_object = is_own and is_plain and hasattr(value, "__dict__")
    return kind is types.SimpleNamespace or (is_object and not isinstance(value, gymnasium.Env))
