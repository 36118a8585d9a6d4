"""JSON with NumPy arrays in it, in the dialect of json_tricks, which Baconian 0.2 wrote."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.error import DataError, LogPathOrFileNotExistedError

_ARRAY = "__ndarray__"
_SPACE = re.compile(r"\s*")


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


def read_last_document(path: Path) -> dict[str, Any]:
    """The object in `path`. Where Baconian 0.2 wrote a file again, it appended another."""
    decoder, document = json.JSONDecoder(object_hook=_as_array), None
    try:
        raw = path.read_bytes()
        text, place = raw.decode(json.detect_encoding(raw)), 0
        while (place := _after_space(text, place)) < len(text):
            document, place = decoder.raw_decode(text, place)
    except OSError as error:
        raise LogPathOrFileNotExistedError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise DataError(f"{path} must hold a JSON object, in braces.")
    return document


def _after_space(text: str, place: int) -> int:
    found = _SPACE.match(text, place)
    return found.end() if found else place


def _as_array(table: dict[str, Any]) -> Any:
    if _ARRAY not in table:
        return table
    array = np.array(table[_ARRAY], table.get("dtype"))
    return array.reshape(table.get("shape", array.shape))
