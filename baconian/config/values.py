"""One setting's value, checked against its JSON Schema, and that schema in words."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np

from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.common.json_input import check_nesting, with_lower_case_keys

_MOST_OF_A_COUNT = 2**31 - 1  # Graphs count in int32. Intervals stay on the host.

_TYPE_WORDS = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "object": "a table of settings",
    "string": "text",
}
_LIMIT_WORDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


def describe(schema: Mapping[str, Any]) -> str:
    """The values that a setting takes, in words."""
    if "enum" in schema:
        return "one of " + ", ".join(json.dumps(choice) for choice in schema["enum"])
    if "pattern" in schema and "title" in schema:
        return schema["title"]
    limits = " and ".join(f"{word} {schema[k]}" for k, word in _LIMIT_WORDS.items() if k in schema)
    options = []
    for kind in _types(schema):
        words = _TYPE_WORDS.get(kind, kind)
        if kind in ("integer", "number") and limits:
            words += f" {limits}"
        if kind == "array" and "items" in schema:
            length = f" of {schema['maxItems']}" if "maxItems" in schema else ""
            words += f"{length} (each {describe(schema['items'])})"
        options.append(words)
    return ", or ".join(options) or "anything"


def _types(schema: Mapping[str, Any]) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else kinds


def _texts(schema: Mapping[str, Any]) -> list[str]:
    return [choice for choice in schema.get("enum", ()) if isinstance(choice, str)]


def checked_value(key: str, value: Any, schema: Mapping[str, Any]) -> Any:
    check_nesting(key, value)
    plain = _as_json(key, value, schema)
    if isinstance(plain, str):
        plain = {choice.lower(): choice for choice in _texts(schema)}.get(plain.lower(), plain)
    if schema.get("any_case") and isinstance(plain, dict):
        plain = with_lower_case_keys({str(name): item for name, item in plain.items()})
    is_count = "integer" in _types(schema) and not key.endswith("_every")
    if is_count and isinstance(plain, int) and plain > _MOST_OF_A_COUNT:
        raise InappropriateParameterSetting(f"{key} must be at most {_MOST_OF_A_COUNT:,}.")
    problems = list(jsonschema.Draft202012Validator(schema).iter_errors(plain))
    if not problems:
        return plain
    is_type = any(problem.validator == "type" for problem in problems)
    error = WrongTypeError if is_type else InappropriateParameterSetting
    raise error(f"{key} must be {describe(schema)}; got {value!r}.")


def _as_json(key: str, value: Any, schema: Mapping[str, Any]) -> Any:
    """NumPy values, paths and tuples as JSON's, and 1e5 as an integer where one is asked for."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return [_as_json(key, item, schema.get("items", {})) for item in value]
    if isinstance(value, Mapping):
        return {name: _as_json(f"{key}.{name}", item, {}) for name, item in value.items()}
    if isinstance(value, float):
        if not math.isfinite(value):  # NaN would pass every range check.
            raise InappropriateParameterSetting(f"{key} must be finite; got {value}.")
        if value.is_integer() and "integer" in _types(schema):
            return int(value)
    return value
