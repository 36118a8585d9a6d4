"""A folder as pieces of bytes, to be sent between machines."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from baconian.common.files import writing

PARCEL_BYTES = 2**25


def parcels_of(folder: Path) -> Iterator[bytes]:
    """The last one is empty."""
    with tempfile.TemporaryFile() as archive:
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as zipped:
            for path in sorted(folder.rglob("*")):
                zipped.write(path, path.relative_to(folder))
        archive.seek(0)
        while parcel := archive.read(PARCEL_BYTES):
            yield parcel
    yield b""


class Unpacker:
    """Replaces `folder` once all the parcels have come, so a broken transfer leaves it whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._archive = _beside(folder, "parcels")
        self._archive.unlink(missing_ok=True)

    def add(self, parcel: bytes) -> bool:
        """Whether more are to come."""
        with writing(self._folder):
            with self._archive.open("ab") as archive:
                archive.write(parcel)
            if not parcel:
                self._swap()
        return bool(parcel)

    def _swap(self) -> None:
        new, old = _beside(self._folder, "new"), _beside(self._folder, "old")
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        new.mkdir()
        with zipfile.ZipFile(self._archive) as zipped:
            zipped.extractall(new)
        if self._folder.exists():
            self._folder.rename(old)
        new.rename(self._folder)
        shutil.rmtree(old, ignore_errors=True)
        self._archive.unlink()


def recover(folder: Path) -> None:
    """Brings back a folder that a kill caught in the middle of being replaced."""
    if not folder.exists() and (old := _beside(folder, "old")).exists():
        old.rename(folder)


def _beside(folder: Path, role: str) -> Path:
    return folder.with_name(f".{folder.name}.{role}")
