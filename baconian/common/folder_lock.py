"""Keeping a second writer out of a folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from baconian.common.error import FolderInUseError
from baconian.common.files import PathLike

LOCK = ".lock"


class FolderLock:
    """The system ends the lock with its process, however that dies. Its holder may enter again."""

    def __init__(self, folder: PathLike) -> None:
        self._shown, self._folder = folder, Path(folder).expanduser().absolute()
        self._lock = filelock.FileLock(self._folder / LOCK, blocking=False, thread_local=False)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise FolderInUseError(
                f"Another process is writing to {self._shown}. Stop it, or wait for it to end."
            ) from None
        except OSError as error:
            raise FolderInUseError(f"Cannot write to {self._shown}: {error.strerror}.") from None
        try:
            yield
        finally:
            self._lock.release()
