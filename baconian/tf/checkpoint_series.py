"""Checkpoints named `<name>-<step>` side by side in one folder."""

import re
from pathlib import Path

from baconian._quarantine import quarantine_runs
from baconian.common.checks import whole_number
from baconian.common.error import LogPathOrFileNotExistedError
from baconian.common.files import PathLike
from baconian.common.state import Stateful
from baconian.config.global_config import GlobalConfig
from baconian.tf.checkpoint import MODEL, Checkpoint, is_checkpoint, write_checkpoint
from baconian.tf.staging import remove_checkpoint


def list_series(folder: Path, name: str) -> dict[int, Path]:
    """The checkpoints of that name, whole or damaged, by rising step."""
    pattern = re.compile(rf"{re.escape(name)}-(\d+)")
    matches = ((pattern.fullmatch(path.name), path) for path in folder.glob("*"))
    return dict(sorted((int(m[1]), path) for m, path in matches if m and path.is_dir()))


def save_to_series(
    model: Stateful, folder: PathLike, name: str, step: int, max_to_keep: int | None = None
) -> None:
    """Saves `model`, and keeps it with the highest other steps, `max_to_keep` in all."""
    folder = Path(folder).expanduser()
    step = whole_number("global_step", step, minimum=0)
    write_checkpoint(folder / f"{name}-{step}", {MODEL: model}, {"step": step})
    if keep := GlobalConfig().DEFAULT_MAX_TF_SAVER_KEEP if max_to_keep is None else max_to_keep:
        others = [path for other, path in list_series(folder, name).items() if other != step]
        others = list(filter(is_checkpoint, others))  # Any other folder is not ours to remove.
        for path in others[::-1][keep - 1 :]:
            remove_checkpoint(path)


def load_from_series(model: Stateful, folder: PathLike, name: str, step: int | None) -> int:
    """Loads that step or the highest, and returns it."""
    quarantine_runs()
    folder = Path(folder).expanduser()
    series = list_series(folder, name)
    step = max(series, default=None) if step is None else whole_number("global_step", step, 0)
    if not series:
        raise LogPathOrFileNotExistedError(f"{folder} holds no checkpoint named {name!r}.")
    if step not in series:
        raise LogPathOrFileNotExistedError(
            f"{folder} holds {name!r} at the steps {list(series)}, but not at {step}."
        )
    Checkpoint(series[step]).restore({MODEL: model})
    return step
