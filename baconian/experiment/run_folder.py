"""A run's folder, and the two files that describe the run."""

import contextlib
import importlib.metadata
import itertools
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from baconian._version import __version__
from baconian.common.error import FolderInUseError, LogPathOrFileNotExistedError, UsageError
from baconian.common.files import PathLike, write_json
from baconian.common.json_input import read_json_object
from baconian.common.shell import command_line
from baconian.config.spec import Spec, read_spec_json

CONFIG, STATUS, CHECKPOINTS = "config.json", "run.json", "checkpoints"
EPISODES, PROGRESS, TENSORBOARD = "episodes.csv", "progress.csv", "tb"
_CONTENTS = (CONFIG, STATUS, CHECKPOINTS, EPISODES, PROGRESS, TENSORBOARD)
_LOCK = ".lock"
_PACKAGES = ("tensorflow", "tensorflow-probability", "gymnasium", "numpy")


def unused_folder(base: PathLike) -> Path:
    """`base`, or if that holds a run, the first of `base-2`, `base-3` and so on that does not."""
    paths = (Path(f"{Path(base)}-{n}" if n > 1 else base) for n in itertools.count(1))
    return next(path for path in paths if not RunFolder(path).taken_names())


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.shown = str(path)
        self.path = Path(path).expanduser().absolute()
        self._lock = filelock.FileLock(self.path / _LOCK, blocking=False, thread_local=False)

    def taken_names(self) -> list[str]:
        return [name for name in _CONTENTS if (self.path / name).exists()]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other writers out. The system ends the lock with its process, however that dies."""
        self._check_links()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise FolderInUseError(
                f"Another process is writing to {self.shown}. Stop it, or wait for it to end."
            ) from None
        except OSError as error:
            raise FolderInUseError(f"Cannot write to {self.shown}: {error.strerror}.") from None
        try:
            yield
        finally:
            self._lock.release()

    def check_unused(self) -> None:
        if STATUS in (taken := self.taken_names()):
            raise FolderInUseError(
                f"{self.shown} already holds a run. Choose another folder, or carry on with: "
                f"{self.how_to_resume()}"
            )
        if taken:
            raise FolderInUseError(
                f"{self.shown} already has {taken[0]}, but no run to resume. Choose another folder."
            )

    def command(self, verb: str) -> str:
        """The `baconian` command that applies `verb` to this folder."""
        return command_line(
            "baconian", verb, f"./{self.shown}" if self.shown[:1] == "-" else self.shown
        )

    def how_to_resume(self) -> str:
        with contextlib.suppress(UsageError):
            if self.read_spec().origin == "script":
                return f"Experiment(..., out={self.shown!r}).run(resume=True)"
        return self.command("resume")

    def read_spec(self) -> Spec:
        self.read_status()
        try:
            return Spec.from_json(read_spec_json(self.path / CONFIG))
        except (KeyError, TypeError) as error:
            raise UsageError(
                f"{Path(self.shown, CONFIG)} is not as it was saved: {error}"
            ) from None

    def create(self, spec: Spec, device: str, fill: Callable[[], None] | None = None) -> None:
        """`fill` writes what else a resume needs. The status comes last, and makes it a run."""
        self.check_unused()
        versions = {name: _version_of(name) for name in _PACKAGES}
        status = {
            "status": "running",
            "steps": spec.steps,
            "device": device,
            "command": [Path(sys.argv[0]).name, *sys.argv[1:]],
            "versions": {"baconian": __version__, "python": platform.python_version(), **versions},
        }
        with self.locked():
            self.check_unused()  # Of two runs that start at once, one fails here.
            if fill is not None:
                fill()
            write_json(self.path / CONFIG, spec.to_json())
            write_json(self.path / STATUS, status)

    def read_status(self) -> dict[str, Any]:
        if STATUS not in self.taken_names():
            raise LogPathOrFileNotExistedError(
                f"{self.shown} holds no run: it has no {STATUS}. If training was stopped as it "
                "started up, start it again."
            )
        return read_json_object(self.path / STATUS)

    def update_status(self, **fields: Any) -> None:
        write_json(self.path / STATUS, self.read_status() | fields)

    def _check_links(self) -> None:
        """A run that came from elsewhere must not make us write or remove anything outside it."""
        tops = [self.path / name for name in (*_CONTENTS, _LOCK)]
        for path in itertools.chain(tops, *(top.rglob("*") for top in tops)):
            if path.is_symlink() and not path.resolve().is_relative_to(self.path.resolve()):
                raise FolderInUseError(
                    f"{path} is a link that leads out of the run's folder. Put a copy in its place."
                )


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # TensorFlow has several distribution names.
        return str(getattr(sys.modules.get(package), "__version__", "unknown"))
