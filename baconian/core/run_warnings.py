"""The file in which a run of a suite or a study keeps its warnings."""

import json
from pathlib import Path

from baconian.common.error import UsageError
from baconian.common.files import make_folder, write_json

WARNINGS = "warnings.json"
_MOST_KEPT = 100  # An environment may word a new one at every step.


def read_warnings(folder: Path) -> list[str]:
    path = folder / WARNINGS
    try:
        return list(map(str, json.loads(path.read_bytes()))) if path.exists() else []
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Remove it to go on.") from None


def keep_warning(folder: Path, message: str) -> None:
    """Adds `message`, unless it is there already."""
    kept = read_warnings(folder)
    if message in kept or len(kept) > _MOST_KEPT:
        return
    make_folder(folder)
    last = message if len(kept) < _MOST_KEPT else f"Only the first {_MOST_KEPT} warnings are kept."
    write_json(folder / WARNINGS, [*kept, last])
