"""Writing files that survive a crash."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.error import BaconianError, StorageError

PathLike = str | os.PathLike[str]

_OPEN_FILES_KEEP_THEIR_NAMES = os.name == "nt"


@contextlib.contextmanager
def writing(path: PathLike, *other_errors: type[Exception]) -> Iterator[None]:
    """Names `path` in any error of the system's, and in `other_errors`."""
    kinds: tuple[type[Exception], ...] = (OSError, *other_errors)
    try:
        yield
    except BaconianError:
        raise
    except kinds as error:
        # TensorFlow's messages give the system's after a semicolon.
        found = re.search(r"; ([^;\n\[]+?)\s*(\[|\n|$)", str(error))
        cause = getattr(error, "strerror", None) or (found[1] if found else str(error))
        raise StorageError(f"Cannot write {path}: {cause}.") from error


def make_folder(folder: Path) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, default=_plain) + "\n"


def write_json(path: Path, content: Any) -> None:
    # A command line may hold bytes that are not UTF-8; they become JSON escapes.
    write_atomically(path, as_json(content).encode(errors="backslashreplace"))


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replaces `path`, so that a reader finds the old content or the new and never a part."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        draft.unlink(missing_ok=True)  # A crash may have left it, and a link must not be followed.
        try:
            with draft.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
            sync(draft)
            _replace(path, draft)
        finally:
            draft.unlink(missing_ok=True)


def _replace(path: Path, draft: Path) -> None:
    try:
        draft.replace(path)
    except PermissionError:
        if not _OPEN_FILES_KEEP_THEIR_NAMES:
            raise
        shutil.copyfile(draft, path)  # A reader has it open, and the run must go on.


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
