"""From a checkpoint to a model in its place on the disk."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from baconian.common.error import FolderInUseError, InappropriateParameterSetting, UsageError
from baconian.common.files import PathLike, writing
from baconian.common.state import Role
from baconian.config.spec import Spec
from baconian.envs.maker import EnvSource
from baconian.experiment.exporting.acting import acting_graph
from baconian.experiment.exporting.action_wrappers import action_wrappers_of
from baconian.experiment.exporting.litert import converted
from baconian.experiment.exporting.saved_model import write_saved_model
from baconian.experiment.run_checkpoints import find_checkpoint
from baconian.experiment.spec_experiment import algo_of
from baconian.experiment.task_as_model import with_task
from baconian.tf.checkpoint import MODEL
from baconian.tf.workspace import Workspace

_FORMATS = ("savedmodel", "tflite")


def export(
    path: PathLike,
    out: PathLike,
    checkpoint: str | int = "latest",
    format: str = "savedmodel",
    *,
    env: EnvSource | None = None,
    supply: Mapping[str, Any] | None = None,
) -> None:
    """Writes the greedy policy of a run or a checkpoint, from raw observations to actions.

    `out` is a new folder for a "savedmodel", or a new file for "tflite". `checkpoint`, `env` and
    `supply` are as for `load`. A run needs its environment only for action wrappers, or if that
    is its model.
    """
    if format not in _FORMATS:
        raise InappropriateParameterSetting(f"format is {' or '.join(_FORMATS)}, not {format!r}.")
    target, is_lite = Path(out).expanduser(), format == "tflite"
    is_empty_folder = target.is_dir() and not any(target.iterdir())
    if target.exists() and (is_lite or not is_empty_folder):
        raise FolderInUseError(f"{out} exists. Remove it, or choose another name.")
    found = find_checkpoint(path, checkpoint)
    spec = Spec.from_json(found.info["spec"]) if "spec" in found.info else None
    with Workspace(seed=0, device="cpu") as workspace:
        algo = algo_of(found, with_task(supply or {}, found, spec, env))
        if is_lite and algo.memory_size:
            raise InappropriateParameterSetting(
                "tflite is for feed-forward policies. Export a planner or a recurrent policy as a "
                "savedmodel."
            )
        wrappers = action_wrappers_of(spec, env, algo.env_spec.action_space) if spec else []
        algo.init()
        found.restore({MODEL: algo}, [role for role in Role if role is not Role.BULK])
        graph = acting_graph(algo, wrappers, workspace.session, is_lite)
    if graph.excerpt.calls_python:
        raise UsageError(
            "This policy calls a NumPy function, which no exported model can hold. Write its "
            "model, reward or network with TensorFlow's operations."
        )
    # TensorFlow reads a path as a pattern, so it writes to a plain one first.
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        write_saved_model(graph, algo.memory_size, model)
        _put_in_place(converted(model) if is_lite else model, target)


def _put_in_place(source: Path, target: Path) -> None:
    """A failure leaves no part of a model behind."""
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as draft:
            Path(shutil.move(source, draft)).replace(target)
