"""Baconian 0.2's tables of names and of arguments. The names now belong to the current graph."""

import functools
from collections.abc import Callable
from typing import Any

from baconian.core.scope import current_scope

__all__ = ["get_all", "get_global_arg_dict", "init_func_arg_record_decorator", "reset_all"]

_arguments: dict[Any, dict[str, Any]] = {}


def reset_all() -> None:
    current_scope().release_names()
    _arguments.clear()


def get_all() -> dict[str, dict[Any, Any]]:
    return {"_global_name_dict": dict(current_scope().objects), "_global_obj_arg_dict": _arguments}


def get_global_arg_dict() -> dict[Any, dict[str, Any]]:
    """The `args`, `kwargs` and `cls` of each object whose constructor is decorated."""
    return _arguments


def init_func_arg_record_decorator() -> Callable[[Callable[..., None]], Callable[..., None]]:
    def decorate(constructor: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(constructor)
        def recorded(self: Any, *args: Any, **kwargs: Any) -> None:
            constructor(self, *args, **kwargs)
            _arguments[self] = {"args": args, "kwargs": kwargs, "cls": type(self)}

        return recorded

    return decorate
