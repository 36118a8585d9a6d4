"""The checkpoint folder: TensorFlow variables, NumPy arrays and a JSON manifest. No pickle."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tensorflow as tf

from baconian._version import __version__
from baconian.common.error import (
    CheckpointError,
    DamagedCheckpointError,
    FolderInUseError,
    LogPathOrFileNotExistedError,
    NonFiniteError,
)
from baconian.common.files import PathLike, as_json, sync, write_json, writing
from baconian.common.long_rows import LongRows, Piece, StoredRows
from baconian.common.state import Parts, Role, Slot, Snapshot, restore, take_snapshot, walk
from baconian.config import format_1
from baconian.core.blueprint import Rebuildable, from_blueprint, to_blueprint
from baconian.core.env import EnvSpec
from baconian.tf.devices import session_config
from baconian.tf.pieces import PIECE_PREFIX, file_name, saved_in, write_pieces
from baconian.tf.staging import drafting
from baconian.tf.variables import VariablesSlot

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
MODEL = "model"
"""The name, among a checkpoint's parts, of the algorithm or network that it holds."""

_VARIABLES, _ARRAYS, _BULK = "variables", "arrays.npz", "bulk.npz"
_LEFT_BY_FILE_BROWSERS = {".DS_Store", "Thumbs.db", "desktop.ini"}
_SAVER_FILES = (f"{_VARIABLES}.index", f"{_VARIABLES}.data-00000-of-00001")


def is_checkpoint(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def write_checkpoint(
    folder: PathLike, parts: Parts, info: Mapping[str, Any], shares: bool = False
) -> None:
    """Saves `parts`. The folder appears whole or not at all, and replaces only a checkpoint.

    One that `shares` links the stored steps that the last such one beside it has written.
    """
    folder = Path(folder).expanduser().resolve()
    _check_replaceable(folder)
    with writing(folder, tf.errors.OpError):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with drafting(folder) as draft:
            long = _write_contents(draft, parts, info, folder.parent if shares else None)
        for rows, entry in long if shares else ():
            rows.saved[:] = [saved_in(folder, entry["pieces"][at]) for at in entry["settled"]]


def _check_replaceable(folder: Path) -> None:
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    names -= _LEFT_BY_FILE_BROWSERS
    ours = {MANIFEST, _ARRAYS, _BULK, *_SAVER_FILES} if _ARRAYS in names else set()
    ours |= {name for name in names if ours and name.startswith(PIECE_PREFIX)}
    if others := sorted(names - ours):
        raise FolderInUseError(
            f"{folder} holds files that are not a checkpoint's, such as {others[0]}. Move them, or "
            "save elsewhere."
        )


def _write_contents(
    folder: Path, parts: Parts, info: Mapping[str, Any], series: Path | None
) -> list[tuple[LongRows, dict[str, Any]]]:
    """Gives any long rows, each with its entry in the manifest."""
    arrays: dict[str, dict[str, np.ndarray]] = defaultdict(dict, {_ARRAYS: {}})
    slots, long, snapshot = {}, [], take_snapshot(parts, for_disk=True)
    for path, slot in walk(parts):
        values, in_file, in_pieces = {}, [], {}
        for key, value in snapshot[path].items():
            if isinstance(slot, VariablesSlot) and not np.isfinite(value).all():
                raise NonFiniteError(f"{path} holds NaN or infinity, and so is not saved.")
            if isinstance(value, LongRows):
                in_pieces[key] = write_pieces(value, folder, series)
                long.append((value, in_pieces[key]))
            elif isinstance(slot, VariablesSlot) or isinstance(value, np.ndarray):
                arrays[_file_for(slot)][f"{path}/{key}"] = value
                in_file.append(key)
            else:
                values[key] = value
        slots[path] = {"role": slot.role.value, "values": values, "arrays": in_file}
        slots[path] |= {"long": in_pieces} if in_pieces else {}

    for name, contents in arrays.items():
        if name == _VARIABLES:
            _write_saver_files(folder / name, contents)
        else:
            np.savez(folder / name, allow_pickle=False, **contents)
    files = {}
    for file in sorted(folder.iterdir()):
        if not file.name.startswith(PIECE_PREFIX):
            sync(file)
            with file.open("rb") as stream:
                files[file.name] = _digest(stream)

    model = parts.get(MODEL)
    manifest = {
        "format_version": FORMAT_VERSION,
        "baconian_version": __version__,
        "info": info,
        "blueprint": to_blueprint(model) if isinstance(model, Rebuildable) else None,
        "files": files,
        "slots": slots,
    }
    _write_manifest(folder, manifest)
    return long


def _file_for(slot: Slot) -> str:
    if slot.role is Role.BULK:
        return _BULK
    return _VARIABLES if isinstance(slot, VariablesSlot) else _ARRAYS


def _write_saver_files(prefix: Path, values: Mapping[str, np.ndarray]) -> None:
    # The op behind `Saver`, in a graph of its own, so that saving never grows the model's graph.
    with tf.Graph().as_default():
        save = tf.raw_ops.SaveV2(
            prefix=os.fsencode(prefix),
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            tensors=[tf.constant(value) for value in values.values()],
        )
        with tf.compat.v1.Session(config=session_config("/device:CPU:0")) as session:
            session.run(save)


def _read_saver_files(streams: Mapping[str, BinaryIO]) -> dict[str, np.ndarray]:
    # TensorFlow takes only a path, which it reads as a pattern, so `x[1]` would not open.
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as plain_folder:
        for name, stream in streams.items():
            with Path(plain_folder, name).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        reader = tf.train.load_checkpoint(str(Path(plain_folder, _VARIABLES)))
        return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def _write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    plain = json.loads(as_json(manifest))
    write_json(folder / MANIFEST, {**plain, "checksum": _checksum(plain)})
    sync(folder)


def _digest(stream: Any) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()


def _checksum(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def _close_all(streams: Mapping[str, BinaryIO]) -> None:
    for stream in streams.values():
        stream.close()


class Checkpoint:
    """A checkpoint on disk. Opening it reads the manifest alone.

    A file that it has opened stays open as long as it lives, and so outlasts its removal.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser()
        if not self.folder.is_dir():
            raise LogPathOrFileNotExistedError(f"There is no checkpoint {folder}.")
        if not is_checkpoint(self.folder):
            raise self._damaged(MANIFEST, "is missing")
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            is_newer = manifest["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError, RecursionError, OSError):
            raise self._damaged(MANIFEST) from None
        checksum = manifest.pop("checksum", None)
        upgrade = (
            f"checkpoint format {manifest['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade baconian"
        )
        if is_newer and checksum in (None, _checksum(manifest)):
            raise CheckpointError(f"{folder} has {upgrade}.")
        if checksum != _checksum(manifest):  # Damage can change the version too.
            doubt = f". It claims {upgrade} if that is true" if is_newer else ""
            raise self._damaged(MANIFEST, f"is damaged{doubt}")
        self._streams: dict[str, BinaryIO] = {}
        weakref.finalize(self, _close_all, self._streams)
        self._is_of_format_1 = manifest["format_version"] == 1
        if self._is_of_format_1:
            manifest = format_1.upgraded_document(manifest)
        self._manifest = manifest
        self.info: dict[str, Any] = manifest["info"]
        self.step: int = self.info["step"]
        self.blueprint = manifest["blueprint"]

    def build(self, supplied: Mapping[str, Any]) -> Any:
        """The saved object, built in the current workspace and still without its values."""
        upgrade = format_1.upgraded_arguments if self._is_of_format_1 else None
        return from_blueprint(self.blueprint, supplied, upgrade)

    @property
    def env_spec(self) -> EnvSpec | None:
        """The one that the saved object was built with. No class is imported to read it."""
        arguments = (self.blueprint or {}).get("arguments", {}).values()
        specs = (x for x in arguments if isinstance(x, dict) and x.keys() == {"env_spec"})
        return from_blueprint(next(specs, None), {})

    @property
    def has_bulk(self) -> bool:
        return _BULK in self._manifest["files"]

    def holds(self, part: str) -> bool:
        return any(path.startswith(f"{part}/") for path in self._manifest["slots"])

    def verify(self) -> None:
        """Raises unless every file is as it was written."""
        for name in self._digests:
            self._verified(name)

    def open_files(self) -> None:
        """After this, a run that goes on may remove the folder."""
        for name in self._digests:
            self._stream_of(name)

    def restore(self, parts: Parts, roles: Collection[Role] = tuple(Role)) -> None:
        """Loads `parts`, and leaves them as they were if that fails. Dropped bulk is skipped."""
        if not self.has_bulk:
            roles = [role for role in roles if role is not Role.BULK]
        model, snapshot = parts.get(MODEL), self._snapshot(roles)
        self._check_spaces(model)
        try:
            restore(parts, snapshot, roles)
        except CheckpointError as error:
            stored = str((self.blueprint or {}).get("class")).rpartition(":")[2]
            if self.blueprint is None or model is None or stored == type(model).__qualname__:
                raise
            raise CheckpointError(
                f"{self.folder} holds another algorithm or network, {stored}, whose weights "
                f"{type(model).__name__} cannot take."
            ) from error

    def drop_bulk(self) -> None:
        """Removes what only resuming needs."""
        if self._manifest["files"].pop(_BULK, None):
            slots = self._manifest["slots"].items()
            self._manifest["slots"] = {p: s for p, s in slots if s["role"] != Role.BULK.value}
            _write_manifest(self.folder, self._manifest)
        for file in (self.folder / _BULK, *self.folder.glob(f"{PIECE_PREFIX}*")):
            file.unlink(missing_ok=True)

    @functools.cached_property
    def _digests(self) -> dict[str, str]:
        """Those of all its files, by name."""
        files, slots = self._manifest["files"], self._manifest["slots"].values()
        entries = (entry for slot in slots for entry in slot.get("long", {}).values())
        pieces = [Piece(*piece).digest for entry in entries for piece in entry["pieces"]]
        own = {name: files[name] for name in (*_SAVER_FILES, _ARRAYS, _BULK) if name in files}
        return own | {file_name(digest): digest for digest in pieces}

    def _stored_rows(self, entry: Mapping[str, Any]) -> StoredRows:
        pieces, shareable = [Piece(*piece) for piece in entry["pieces"]], []
        for piece in pieces:
            self._stream_of(file_name(piece.digest))
        with contextlib.suppress(OSError):  # The folder may have gone.
            shareable = [saved_in(self.folder.resolve(), pieces[at]) for at in entry["settled"]]

        def blocks() -> Iterator[np.ndarray]:
            for piece in pieces:
                content = self._verified(file_name(piece.digest)).read()
                yield np.frombuffer(content, entry["dtype"]).reshape(piece.count, entry["width"])

        return StoredRows(blocks, entry["width"], pieces, shareable)

    def _check_spaces(self, model: object) -> None:
        """Weights of the right shapes may yet have been learned for other inputs or actions."""
        ours, theirs = getattr(model, "env_spec", None), self.env_spec
        if isinstance(ours, EnvSpec) and theirs is not None:
            theirs.check_fits(ours, f"The checkpoint {self.folder}", "this task", CheckpointError)

    def _snapshot(self, roles: Collection[Role]) -> Snapshot:
        arrays = {}
        if _SAVER_FILES[0] in self._manifest["files"]:
            arrays = _read_saver_files({name: self._verified(name) for name in _SAVER_FILES})
        for name in (_ARRAYS, _BULK) if Role.BULK in roles else (_ARRAYS,):
            with np.load(self._verified(name), allow_pickle=False) as file:
                arrays.update(file)
        snapshot = {
            path: slot["values"]
            | {key: arrays[f"{path}/{key}"] for key in slot["arrays"]}
            | {key: self._stored_rows(entry) for key, entry in slot.get("long", {}).items()}
            for path, slot in self._manifest["slots"].items()
            if Role(slot["role"]) in roles
        }
        return format_1.upgraded_snapshot(snapshot) if self._is_of_format_1 else snapshot

    def _verified(self, name: str) -> BinaryIO:
        """The file, at its start."""
        stream = self._stream_of(name)
        with self._reading(name):
            stream.seek(0)
            is_whole = _digest(stream) == self._digests.get(name)
            stream.seek(0)
        if not is_whole:
            raise self._damaged(name)
        return stream

    def _stream_of(self, name: str) -> BinaryIO:
        if name not in self._streams:
            if not (file := self.folder / name).is_file():
                raise self._damaged(name, "is missing")
            with self._reading(name):
                self._streams[name] = file.open("rb")
        return self._streams[name]

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._damaged(name, f"cannot be read: {error.strerror}") from None

    def _damaged(self, name: str, fault: str = "is damaged") -> DamagedCheckpointError:
        return DamagedCheckpointError(f"{self.folder / name} {fault}.")
