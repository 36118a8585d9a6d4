"""Values in an environment's classes and modules, which another process would import afresh."""

import pickle
import sys
from typing import Any

import numpy as np

from baconian.envs.layers import AnyEnv, layers_of
from baconian.envs.registration import is_stock_module

_Values = list[tuple[Any, str, Any]]
"""For each, the class or module that holds it, its name, and the value."""


class WithSharedValues:
    """Unpickles as `payload`, after giving the classes and modules of `env` their values here."""

    def __init__(self, payload: Any, env: AnyEnv) -> None:
        self._payload, self._env = payload, env

    def __reduce__(self) -> tuple[Any, ...]:
        bases = dict.fromkeys(x for layer in layers_of(self._env) for x in type(layer).__mro__)
        classes = [cls for cls in bases if _is_imported_user_code(cls.__module__)]
        modules = dict.fromkeys(sys.modules[cls.__module__] for cls in classes)
        values = [
            (holder, name, value)
            for holder in (*classes, *modules)
            for name, value in vars(holder).items()
            if not name.startswith("__") and _is_plain(value)
        ]
        return _after_setting, (values, self._payload)


def _after_setting(values: _Values, payload: Any) -> Any:
    for holder, name, value in values:
        present = vars(holder).get(name, ...)
        # An equal one stays, as other code may hold that very list or array.
        if not _is_plain(present) or pickle.dumps(present) != pickle.dumps(value):
            setattr(holder, name, value)
    return payload


def _is_imported_user_code(module: str) -> bool:
    """The script's own classes travel whole."""
    package = module.partition(".")[0]
    is_foreign = package in sys.stdlib_module_names or package in ("__main__", "baconian")
    return module in sys.modules and not is_foreign and not is_stock_module(module)


def _is_plain(value: Any, depth: int = 8) -> bool:
    if type(value) in (list, tuple, set, dict):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return depth > 0 and all(_is_plain(part, depth - 1) for part in parts)
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    return value is None or type(value) in (bool, int, float, str)
