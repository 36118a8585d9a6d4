"""JSON with NumPy arrays in it, as json_tricks writes them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.error import DataError, LogPathOrFileNotExistedError

_ARRAY = "__ndarray__"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        order = {"Corder": True} if value.ndim > 1 else {}
        return {_ARRAY: value.tolist(), "dtype": value.dtype.name, "shape": value.shape, **order}
    is_number = isinstance(value, np.bool_ | np.integer | np.floating)
    return value.item() if is_number else str(value)


_encode = json.JSONEncoder(sort_keys=True, default=_plain).encode


def encode(value: Any) -> str:
    """One line. What has no such form becomes text."""
    try:
        return _encode(value)
    except (TypeError, ValueError):  # keys that JSON lacks, or a circle
        if isinstance(value, dict):
            return _encode({str(key): _or_text(item) for key, item in value.items()})
        return _encode(str(value))


def _or_text(value: Any) -> Any:
    try:
        _encode(value)
    except (TypeError, ValueError):
        return str(value)
    return value


def read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes(), object_hook=_as_array)
    except OSError as error:
        raise LogPathOrFileNotExistedError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise DataError(f"{path} must hold a JSON object, in braces.")
    return document


def _as_array(table: dict[str, Any]) -> Any:
    if _ARRAY not in table:
        return table
    array = np.array(table[_ARRAY], table.get("dtype"))
    return array.reshape(table.get("shape", array.shape))
