"""The record files, which hold every entry of every recorder."""

import atexit
import contextlib
import functools
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from baconian.common.array_json import encode
from baconian.common.files import PathLike, make_folder, write_atomically
from baconian.common.singleton import Singleton
from baconian.config.global_config import GlobalConfig
from baconian.core.scope import current_scope

RECORDS, FINAL_STATUS, GLOBAL_CONFIG = "record", "final_status.json", "global_config.json"
UNSPLIT = "log"
"""The stem of the file of a recorder that is not split by status."""

_BYTES_IN_MEMORY = 2**16


class Logger(Singleton):
    """From `init` to `close`, it gathers records for the files in `<log_path>/record`.

    They wait in temporary files, and are written by `flush_recorder`, `close` and `reset`.
    """

    inited_flag = False

    def _start(self) -> None:
        self._folder: Path | None = None
        self._logs: dict[str, _ObjectLog] = {}
        self._objects: dict[str, Any] = {}
        atexit.register(self.close)

    def init(self, log_path: PathLike) -> None:
        """A logger that is open stays as it is."""
        if not self.inited_flag:
            folder = Path(log_path).expanduser().absolute()
            make_folder(folder / RECORDS)
            self._folder, self.inited_flag = folder, True

    def include(self, *objects: Any) -> None:
        """Has `final_status.json` list these too, though they hold no unique name."""
        for obj in objects:
            self._objects.setdefault(obj.name, obj)

    def flush_recorder(self) -> None:
        """Writes all that has been recorded so far, by any recorder."""
        if self._folder is None or not self.inited_flag:
            return
        folder = self._folder / RECORDS
        for name, log in self._logs.items():
            log.write(folder / folder_name_of(name))
        objects = {**current_scope().objects, **self._objects}.items()
        statuses = {
            n: o.status_keeper.under_each_status()
            for n, o in objects
            if hasattr(o, "status_keeper")
        }
        _write_table(folder / FINAL_STATUS, statuses)
        _write_table(folder / GLOBAL_CONFIG, GlobalConfig().return_all_as_dict())

    def close(self) -> None:
        """Writes everything, and takes no more records until the next `init`."""
        try:
            self.flush_recorder()
        finally:
            for log in self._logs.values():
                log.close()
            self.inited_flag, self._logs, self._objects = False, {}, {}

    reset = close

    def take(
        self, obj: Any, status: Mapping[str, Any], values: Mapping[str, Any], is_split: bool
    ) -> None:
        if values and obj.name not in self._logs:
            self._logs[obj.name] = _ObjectLog(getattr(obj, "status_list", ()) if is_split else ())
            self.include(obj)
        stem = str(status.get("status")) if is_split else UNSPLIT
        for key, value in values.items():
            self._logs[obj.name].add(stem, str(key), encode({**status, "value": value}))


def folder_name_of(name: str) -> str:
    """An object's name as one folder, which cannot lie elsewhere."""
    return re.sub(r"[/\\\0]|^\.{0,2}$", "_", name)


class _ObjectLog:
    """One object's entries as JSON text. Each of its files lists all of its keys."""

    def __init__(self, stems: tuple[str, ...]) -> None:
        self._stems = set(stems)
        self._entries: dict[tuple[str, str], IO[bytes]] = {}
        self._files = contextlib.ExitStack()
        self.close = self._files.close

    def add(self, stem: str, key: str, entry: str) -> None:
        comma = ","
        if (stem, key) not in self._entries:
            spool = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
            self._entries[stem, key], comma = self._files.enter_context(spool), ""
            self._stems.add(stem)
        self._entries[stem, key].write(f"{comma}\n        {entry}".encode())

    def write(self, folder: Path) -> None:
        make_folder(folder)
        for stem in self._stems:
            write_atomically(folder / f"{folder_name_of(stem)}.json", self._document(stem))

    def _document(self, stem: str) -> Iterator[bytes]:
        for place, key in enumerate(sorted({key for _, key in self._entries})):
            yield f"{',' if place else '{'}\n    {encode(key)}: [".encode()
            if spool := self._entries.get((stem, key)):
                spool.seek(0)
                try:
                    yield from iter(functools.partial(spool.read, _BYTES_IN_MEMORY), b"")
                finally:
                    spool.seek(0, 2)
            yield b"\n    ]"
        yield b"\n}\n"


def _write_table(path: Path, table: Mapping[str, Any]) -> None:
    make_folder(path.parent)
    rows = (f"\n    {encode(str(key))}: {encode(table[key])}" for key in sorted(table, key=str))
    write_atomically(path, f"{{{','.join(rows)}\n}}\n".encode())
