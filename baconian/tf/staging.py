"""Replacing and removing a checkpoint's folder, so that a kill leaves it whole or absent."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from baconian.common.files import sync

_SAVING, _REMOVING = ".saving-", ".removing-"


@contextlib.contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, which becomes `folder` if all goes well."""
    staging = Path(tempfile.mkdtemp(prefix=f"{_SAVING}{folder.name[:100]}.", dir=folder.parent))
    draft, replaced = staging / "new", staging / "old"
    try:
        draft.mkdir()
        yield draft
        if folder.exists():
            folder.rename(replaced)
        draft.rename(folder)
        sync(folder.parent)
    finally:
        if replaced.exists() and not folder.exists():
            replaced.rename(folder)
        shutil.rmtree(staging)


def remove_checkpoint(path: Path) -> None:
    # Renamed first, so that a crash leaves no half-deleted checkpoint under a valid name.
    doomed = path.with_name(f"{_REMOVING}{path.name}")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(path.rename(doomed))


def clear_leftovers(parent: Path) -> None:
    """Tidies up after a process that was killed as it saved or removed a checkpoint in `parent`."""
    for staging in [*parent.glob(f"{_SAVING}*"), *parent.glob(f"{_REMOVING}*")]:
        folder = parent / staging.name.removeprefix(_SAVING).rpartition(".")[0]
        if (staging / "old").is_dir() and not folder.exists():
            (staging / "old").rename(folder)
        shutil.rmtree(staging)
