"""Files in the user's cache folder. They may hold code, so only whole and private ones are read."""

import contextlib
import os
import stat
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from baconian._quarantine import is_in_a_run

_SETTING = "BACONIAN_CACHE"
_MOST_BYTES = 512 * 2**20
_MOST_BYTES_OF_A_GROUP = 64 * 2**20  # All of a group is read at once.
_SUFFIX = ".baconian"  # No other file is ever removed.
_CHECKSUM_BYTES = 4


class UserCache:
    """Named entries in groups. Whatever goes wrong with one, it is only missing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, group: str) -> Iterator[tuple[str, bytes]]:
        for path in self._newest(f"{group}-", _MOST_BYTES_OF_A_GROUP):
            with contextlib.suppress(OSError), path.open("rb") as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
                if _is_private(os.fstat(file.fileno())) and checksum == _checksum(path, content):
                    yield path.name.removeprefix(f"{group}-").removesuffix(_SUFFIX), content

    def write(self, group: str, name: str, content: bytes) -> None:
        path = self._folder / f"{group}-{name}{_SUFFIX}"
        if _CHECKSUM_BYTES + len(content) > _MOST_BYTES_OF_A_GROUP or is_in_a_run(self._folder):
            return
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._is_trusted():
                return
            # Each writer has its own draft. One that a crash leaves ages out like an entry.
            descriptor, draft = tempfile.mkstemp(_SUFFIX, "draft-", self._folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.writelines([_checksum(path, content), content])
                Path(draft).replace(path)
            finally:
                Path(draft).unlink(missing_ok=True)
            # Listed first, so that what another process adds meanwhile stays.
            for old in self._files("").keys() - self._newest("", _MOST_BYTES):
                old.unlink(missing_ok=True)

    def _is_trusted(self) -> bool:
        return _is_private(self._folder.stat()) and not is_in_a_run(self._folder)

    def _files(self, prefix: str) -> dict[Path, os.stat_result]:
        """Without links, which could lead into a run."""
        found = {}
        with contextlib.suppress(OSError):
            for path in self._folder.glob(f"{prefix}*{_SUFFIX}") if self._is_trusted() else ():
                with contextlib.suppress(FileNotFoundError):  # Another process has removed it.
                    found[path] = path.lstat()
        return {path: status for path, status in found.items() if stat.S_ISREG(status.st_mode)}

    def _newest(self, prefix: str, most_bytes: int) -> Iterator[Path]:
        files = self._files(prefix)
        for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
            if files[path].st_size <= most_bytes:
                most_bytes -= files[path].st_size
                yield path


def user_cache(purpose: str) -> UserCache | None:
    """None if the user has turned it off, or has no home."""
    chosen = os.environ.get(_SETTING)
    if chosen != "off":
        with contextlib.suppress(OSError, RuntimeError):
            root = chosen or platformdirs.user_cache_dir("baconian", appauthor=False)
            return UserCache(Path(root, purpose).expanduser().absolute())
    return None


def _checksum(path: Path, content: bytes) -> bytes:
    """Of the name too, so that one entry cannot pass for another."""
    return zlib.crc32(content, zlib.crc32(os.fsencode(path.name))).to_bytes(_CHECKSUM_BYTES)


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user can change it. Windows guards the user's folders by other means."""
    if os.name == "nt":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
