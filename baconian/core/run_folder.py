"""A run's folder, and the two files that describe the run."""

import contextlib
import importlib.metadata
import itertools
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from baconian._quarantine import quarantine_runs
from baconian._version import __version__
from baconian.common.error import FolderInUseError, LogPathOrFileNotExistedError, UsageError
from baconian.common.files import PathLike, write_json
from baconian.common.folder_lock import LOCK, FolderLock
from baconian.common.importing import modules_named_in
from baconian.common.json_input import read_json_object
from baconian.common.shell import command_line, path_argument
from baconian.config.spec import MODULES, SUPPLIED, Spec, read_spec_json
from baconian.core.data_set import lacks_an_env

CONFIG, STATUS, CHECKPOINTS = "config.json", "run.json", "checkpoints"
EPISODES, PROGRESS, TENSORBOARD = "episodes.csv", "progress.csv", "tb"
INFO, EVAL_INFO = "info/", "eval_info/"
"""What comes before a metric's name in the logs, for training and for evaluations."""
_CONTENTS = (CONFIG, STATUS, CHECKPOINTS, EPISODES, PROGRESS, TENSORBOARD)
_SUPPLIED_FOR = {"encoder": "network", "data": "data"}
_PACKAGES = ("tensorflow", "tensorflow-probability", "gymnasium", "numpy")


def unused_folder(base: PathLike) -> Path:
    """`base`, or if that holds a run, the first of `base-2`, `base-3` and so on that does not."""
    paths = (Path(f"{Path(base)}-{n}" if n > 1 else base) for n in itertools.count(1))
    return next(path for path in paths if not RunFolder(path).taken_names())


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.shown = str(path)
        self.path = Path(path).expanduser().absolute()
        self._lock = FolderLock(path)

    def taken_names(self) -> list[str]:
        return [name for name in _CONTENTS if (self.path / name).exists()]

    @property
    def holds_a_run(self) -> bool:
        """A kill may have come between the config and the status. A user's config has no lock."""
        taken = self.taken_names()
        return STATUS in taken or (CONFIG in taken and (self.path / LOCK).exists())

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self._check_links()
        with self._lock.held():
            yield

    def check_unused(self) -> None:
        if self.holds_a_run:
            raise FolderInUseError(
                f"{self.shown} already holds a run. Choose another folder, or carry on with: "
                f"{self.how_to_resume()}"
            )
        if taken := self.taken_names():
            raise FolderInUseError(
                f"{self.shown} already has {taken[0]}, but no run to resume. Choose another folder."
            )

    def command(self, verb: str) -> str:
        """The `baconian` command that applies `verb` to this folder."""
        return command_line("baconian", verb, path_argument(self.shown))

    def how_to_resume(self) -> str:
        with contextlib.suppress(UsageError):
            spec = self.read_spec()
            if spec.origin == "script":
                return f"Experiment(..., out={self.shown!r}).run(resume=True)"
            if arguments := _given_in_python(spec):
                return f"baconian.resume({self.shown!r}, {', '.join(arguments)})"
        return self.command("resume")

    def read_spec(self) -> Spec:
        quarantine_runs()
        self.read_status()
        try:
            return Spec.from_json(read_spec_json(self.path / CONFIG))
        except (KeyError, TypeError) as error:
            raise UsageError(
                f"{Path(self.shown, CONFIG)} is not as it was saved: {error}"
            ) from None

    def create(
        self, spec: Spec, device: str, blueprint: Any = None, fill: Callable[[], None] | None = None
    ) -> None:
        """`blueprint` is the algorithm's, and `fill` writes what else a resume needs."""
        self.check_unused()
        modules = sorted(modules_named_in(blueprint) - modules_named_in(spec.to_json()))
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
            write_json(self.path / CONFIG, spec.to_json() | {MODULES: modules})
            write_json(self.path / STATUS, status)
            if fill is not None:
                fill()

    def read_status(self) -> dict[str, Any]:
        if not self.holds_a_run:
            raise LogPathOrFileNotExistedError(
                f"{self.shown} holds no run: it has no {STATUS}. If training was stopped as it "
                "started up, start it again."
            )
        if STATUS not in self.taken_names():
            return {"status": "stopped", "steps": read_spec_json(self.path / CONFIG).get("steps")}
        return read_json_object(self.path / STATUS)

    def update_status(self, **fields: Any) -> None:
        write_json(self.path / STATUS, self.read_status() | fields)

    def _check_links(self) -> None:
        """A run that came from elsewhere must not make us write or remove anything outside it."""
        tops = [self.path / name for name in (*_CONTENTS, LOCK)]
        for path in itertools.chain(tops, *(top.rglob("*") for top in tops)):
            if path.is_symlink() and not path.resolve().is_relative_to(self.path.resolve()):
                raise FolderInUseError(
                    f"{path} is a link that leads out of the run's folder. Put a copy in its place."
                )


def _given_in_python(spec: Spec) -> list[str]:
    """The arguments that `baconian.resume` needs for what no file holds."""
    config, noted = spec.config, spec.config["supplied"]
    needs_env = spec.env is None and not lacks_an_env(spec)
    envs = {"env": needs_env, "eval_env": config["eval_env"] == SUPPLIED}
    names = [name for name in noted if name != "env"]
    names += [name for key, name in _SUPPLIED_FOR.items() if config.get(key) == SUPPLIED]
    arguments = [f"{name}=..." for name, is_needed in envs.items() if is_needed]
    supply = ", ".join(f"{name!r}: ..." for name in names)
    return [*arguments, f"supply={{{supply}}}"] if names else arguments


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # TensorFlow has several distribution names.
        return str(getattr(sys.modules.get(package), "__version__", "unknown"))
