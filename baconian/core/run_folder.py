"""A run's folder, and the two files that describe the run."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baconian._quarantine import quarantine_runs
from baconian.common.error import FolderInUseError, LogPathOrFileNotExistedError, UsageError
from baconian.common.files import PathLike, write_json
from baconian.common.folder_lock import LOCK, FolderLock
from baconian.common.json_input import read_json_object
from baconian.common.shell import command_line, path_argument
from baconian.config.spec import Spec, read_spec_json

CONFIG, STATUS, CHECKPOINTS = "config.json", "run.json", "checkpoints"
EPISODES, PROGRESS, TENSORBOARD = "episodes.csv", "progress.csv", "tb"
INFO, EVAL_INFO = "info/", "eval_info/"
"""What comes before a metric's name in the logs, for training and for evaluations."""
_CONTENTS = (CONFIG, STATUS, CHECKPOINTS, EPISODES, PROGRESS, TENSORBOARD)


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

    def command(self, verb: str) -> str:
        """The `baconian` command that applies `verb` to this folder."""
        return command_line("baconian", verb, path_argument(self.shown))

    def read_spec(self) -> Spec:
        quarantine_runs()
        self.read_status()
        try:
            return Spec.from_json(read_spec_json(self.path / CONFIG))
        except (KeyError, TypeError) as error:
            raise UsageError(
                f"{Path(self.shown, CONFIG)} is not as it was saved: {error}"
            ) from None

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
