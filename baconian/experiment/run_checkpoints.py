"""A run's checkpoints: which are kept, and which one a name such as "best" means.

Each manifest holds its own step and evaluation, so there is no index that a crash could outdate.
"""

import contextlib
import itertools
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from baconian._quarantine import is_in_a_run
from baconian.common.error import (
    CheckpointError,
    DamagedCheckpointError,
    InappropriateParameterSetting,
    LogPathOrFileNotExistedError,
)
from baconian.common.files import PathLike
from baconian.common.importing import distrust
from baconian.common.score import Aim, Score, Standing
from baconian.common.state import Parts
from baconian.core.run_folder import CHECKPOINTS, CONFIG, STATUS
from baconian.experiment.agreement import hold_to_config
from baconian.tf.checkpoint import MANIFEST, Checkpoint, is_checkpoint, write_checkpoint
from baconian.tf.checkpoint_series import list_series
from baconian.tf.staging import clear_leftovers, remove_checkpoint

_NAME = "step"
_KEPT_WITH_BULK = 2  # the newest, and one to fall back on
_TRIES_TO_HOLD = 3


class RunCheckpoints:
    def __init__(self, run: Path) -> None:
        self._folder = run / CHECKPOINTS

    def paths(self) -> dict[int, Path]:
        return list_series(self._folder, _NAME)

    def best(self) -> Checkpoint | None:
        """The one with the best evaluation by the run's aim; of equals, the latest."""
        return _best_of(self._readable())

    def newest(self) -> Checkpoint | None:
        """The last whose manifest can be read. Its other files are not checked."""
        return max(self._readable(), key=lambda checkpoint: checkpoint.step, default=None)

    def to_resume_from(self) -> Checkpoint | None:
        """The newest whole one, if the run has any. Only the holder of the run's lock may ask."""
        distrust(self._folder.parent)
        clear_leftovers(self._folder)
        faults: dict[Path, DamagedCheckpointError] = {}
        for path in reversed(self.paths().values()):
            try:
                checkpoint = Checkpoint(path)
                checkpoint.verify()
            except DamagedCheckpointError as error:
                faults[path] = error
                continue
            hold_to_config(checkpoint)
            for damaged, fault in faults.items():
                warnings.warn(
                    f"{fault} Going back to step {checkpoint.step}; the damaged checkpoint is kept "
                    f"as {_set_aside(damaged).name}.",
                    stacklevel=1,
                )
            return checkpoint
        if faults:
            raise DamagedCheckpointError(
                f"{' '.join(map(str, faults.values()))} No checkpoint is whole. To start the run "
                f"over, move them out of {self._folder}."
            )
        return None

    def save(self, parts: Parts, info: Mapping[str, Any], keep_periodic: int) -> Path:
        by_step = {checkpoint.step: checkpoint for checkpoint in self._readable()}
        if twin := by_step.get(info["step"]):
            # Saving one step again, after a stop, must not forget that it was best or periodic.
            info = twin.info | {k: v for k, v in info.items() if v is not None and v is not False}
        folder = self._folder / f"{_NAME}-{info['step']:09d}"
        write_checkpoint(folder, parts, info, shares=True)
        by_step[info["step"]] = Checkpoint(folder)
        newest_first = [by_step[step] for step in sorted(by_step, reverse=True)]
        best = _best_of(newest_first)
        periodic = [c for c in newest_first if c.info.get("periodic")][:keep_periodic]
        wanted = {
            c.step for c in (*newest_first[:_KEPT_WITH_BULK], best, *periodic) if c is not None
        }
        for checkpoint in newest_first:
            if checkpoint.step not in wanted:
                remove_checkpoint(checkpoint.folder)
        for checkpoint in [c for c in newest_first if c.step in wanted][_KEPT_WITH_BULK:]:
            checkpoint.drop_bulk()
        return folder

    def _readable(self) -> list[Checkpoint]:
        checkpoints = []
        for path in self.paths().values():
            try:
                checkpoints.append(Checkpoint(path))
            except CheckpointError:
                continue  # A damaged one is neither ranked nor deleted.
        return checkpoints


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"damaged-{n}-{path.name}") for n in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def standing_of(evaluated: Checkpoint) -> Standing:
    info = evaluated.info
    score = Score(info["eval_return"], info.get("eval_cut_episodes", 0), info.get("eval_info", {}))
    return Aim.of(info.get("spec", {}).get("config", {})).standing(score)


def _best_of(checkpoints: list[Checkpoint]) -> Checkpoint | None:
    scored = [c for c in checkpoints if c.info.get("eval_return") is not None]
    return max(scored, key=lambda c: (standing_of(c), c.step), default=None)


def find_checkpoint(path: PathLike, which: str | int = "latest") -> Checkpoint:
    """`path` itself if it is a checkpoint, or else its run's "latest", "best" or given step.

    It is safe to build what it describes: see docs/background/trust.md.
    """
    checkpoint = _held(path, which)
    if not is_in_a_run(Path(path).expanduser()):  # Then its files would pass for the user's own.
        checkpoint.verify()
        raise CheckpointError(
            f"{path} is no whole run or checkpoint. Give a run folder with its {CONFIG} and "
            f"{STATUS}, or one checkpoint with all its files."
        )
    distrust(checkpoint.folder)
    hold_to_config(checkpoint)
    return checkpoint


def _held(path: PathLike, which: str | int) -> Checkpoint:
    """With its files open, since a run that is still training may remove it at any moment."""
    for _ in range(_TRIES_TO_HOLD):
        with contextlib.suppress(DamagedCheckpointError, LogPathOrFileNotExistedError):
            checkpoint = _chosen(path, which)
            checkpoint.open_files()
            return checkpoint
    return _chosen(path, which)  # The fault is lasting, and may lie in a file that is not needed.


def _chosen(path: PathLike, which: str | int) -> Checkpoint:
    folder = Path(path).expanduser()
    if which not in ("latest", "best") and not str(which).isdecimal():
        raise InappropriateParameterSetting(
            f'The checkpoint must be "latest", "best" or a step; got {which!r}.'
        )
    if not folder.is_dir():
        raise LogPathOrFileNotExistedError(f"There is no folder {path}.")
    run = RunCheckpoints(folder)
    paths = {Checkpoint(folder).step: folder} if is_checkpoint(folder) else run.paths()
    if not paths:
        raise LogPathOrFileNotExistedError(
            f"{path} is no checkpoint, as it has no {MANIFEST}, and no run that has one."
        )
    if which == "best" and not is_checkpoint(folder):
        for path in paths.values():
            try:
                Checkpoint(path)
            except DamagedCheckpointError as error:
                warnings.warn(f"{error} It may have been the best.", stacklevel=5)
        if best := run.best():
            return best
        raise LogPathOrFileNotExistedError(f'{path} has no evaluated checkpoint: use "latest".')
    step = max(paths) if which in ("latest", "best") else int(which)
    if step not in paths:
        steps = ", ".join(map(str, paths))
        raise LogPathOrFileNotExistedError(f"{path} has no checkpoint at {step}, only at {steps}.")
    return Checkpoint(paths[step])
