"""Reading JSON as people save it: in any Unicode encoding, with comments and trailing commas."""

import contextlib
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import json5

from baconian.common.error import (
    InappropriateParameterSetting,
    LogPathOrFileNotExistedError,
    RepeatedKeyError,
)
from baconian.common.files import PathLike

MOST_BYTES, MOST_LEVELS = 256 * 1024, 16


def read_json_object(path: PathLike) -> dict[str, Any]:
    try:
        content = parse_json(_read_text(path))
    except RepeatedKeyError as error:
        raise located(error, path) from None
    except InappropriateParameterSetting:
        raise
    except RecursionError:
        raise _too_deep(str(path)) from None
    except ValueError as error:
        reason = str(error).replace("<string>:", "line ")
        raise InappropriateParameterSetting(f"{path} is not valid JSON: {reason}") from None
    if not isinstance(content, dict):
        raise InappropriateParameterSetting(f"{path} must hold a JSON object, in braces.")
    check_nesting(str(path), content)
    return content


def parse_json(text: str) -> Any:
    with contextlib.suppress(json.JSONDecodeError):  # The strict parser is far quicker.
        return json.loads(text, object_pairs_hook=_as_dict)
    outcome = json5.loads(text, object_pairs_hook=_Pairs)  # It would reword our hook's error.
    return _without_pairs(outcome)


def check_nesting(name: str, value: Any, levels: int = MOST_LEVELS) -> None:
    if isinstance(value, Mapping | list | tuple):
        if not levels:
            raise _too_deep(name)
        for item in value.values() if isinstance(value, Mapping) else value:
            check_nesting(name, item, levels - 1)


def with_lower_case_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    spellings: dict[str, str] = {}
    for spelling in table:
        if spellings.setdefault(spelling.lower(), spelling) != spelling:
            raise repeated_key(spellings[spelling.lower()], spelling)
    return {key: table[spelling] for key, spelling in spellings.items()}


def repeated_key(*spellings: str) -> RepeatedKeyError:
    error = RepeatedKeyError(f"{' or '.join(dict.fromkeys(spellings))} is given twice.")
    error.spellings = spellings
    return error


def located(error: RepeatedKeyError, path: PathLike) -> InappropriateParameterSetting:
    """`error`, with the lines of the file `path` that its key stands on."""
    lines = ", ".join(map(str, _lines_with(error.spellings, _read_text(path))))
    return InappropriateParameterSetting(f"{path}, line {lines}: {error} Remove one.")


def _read_text(path: PathLike) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise LogPathOrFileNotExistedError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > MOST_BYTES:
        raise InappropriateParameterSetting(
            f"{path} is larger than a config may be, {MOST_BYTES // 1024} KB."
        )
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise InappropriateParameterSetting(f"{path} is not Unicode: save it as UTF-8.") from None


class _Pairs(list[tuple[str, Any]]):
    """An object's keys and values, as they stand in the text."""


def _without_pairs(value: Any) -> Any:
    if isinstance(value, _Pairs):
        return _as_dict([(key, _without_pairs(item)) for key, item in value])
    return list(map(_without_pairs, value)) if isinstance(value, list) else value


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = {}
    for key, value in pairs:
        if key in content:
            raise repeated_key(key)
        content[key] = value
    return content


def _lines_with(keys: Collection[str], text: str) -> list[int]:
    pattern = re.compile(rf"""(?<![\w.])({"|".join(map(re.escape, keys))})["']?\s*:""")
    lines = enumerate(text.splitlines(), 1)
    return [number for number, line in lines if pattern.search(line.partition("//")[0])]


def _too_deep(name: str) -> InappropriateParameterSetting:
    return InappropriateParameterSetting(f"{name} is nested more than {MOST_LEVELS} levels deep.")
