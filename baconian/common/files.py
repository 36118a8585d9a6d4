"""Reading JSON that people wrote, and writing files that survive a crash."""

import json
import os
from pathlib import Path
from typing import Any

import json5
import numpy as np

from baconian.common.error import InappropriateParameterSetting, LogPathOrFileNotExistedError

PathLike = str | os.PathLike[str]


def read_json_object(path: PathLike) -> dict[str, Any]:
    """A JSON object, in any Unicode encoding, with comments and trailing commas allowed."""
    try:
        raw = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise LogPathOrFileNotExistedError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        content = json5.loads(raw.decode(json.detect_encoding(raw)), allow_duplicate_keys=False)
    except UnicodeDecodeError:
        raise InappropriateParameterSetting(f"{path} is not Unicode: save it as UTF-8.") from None
    except ValueError as error:
        reason = str(error).replace("<string>:", "line ")
        raise InappropriateParameterSetting(f"{path} is not valid JSON: {reason}") from None
    if not isinstance(content, dict):
        raise InappropriateParameterSetting(f"{path} must hold a JSON object, in braces.")
    return content


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, default=_plain) + "\n"


def write_json(path: Path, content: Any) -> None:
    # A command line may hold bytes that are not UTF-8; they become JSON escapes.
    write_atomically(path, as_json(content).encode(errors="backslashreplace"))


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces `path`, so that a reader finds the old content or the new and never a part."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    sync(draft)
    draft.replace(path)


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be saved as JSON: {value!r}")
