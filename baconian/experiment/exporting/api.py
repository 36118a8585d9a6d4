"""From a checkpoint to a model in its place on the disk."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from baconian.algo.algo import Algo
from baconian.common.error import FolderInUseError, InappropriateParameterSetting, UsageError
from baconian.common.files import PathLike, writing
from baconian.common.state import Role
from baconian.envs.maker import EnvSource
from baconian.experiment.building import algo_of, spec_of
from baconian.experiment.exporting.acting import acting_graph
from baconian.experiment.exporting.action_wrappers import action_wrappers_of
from baconian.experiment.exporting.agent_parts import is_planner
from baconian.experiment.exporting.comparison import check_agrees
from baconian.experiment.exporting.formats import Format, format_for
from baconian.experiment.exporting.rehearsal import rehearse
from baconian.experiment.run_checkpoints import find_checkpoint
from baconian.tf.checkpoint import MODEL
from baconian.tf.workspace import Workspace


def export(
    path: PathLike,
    out: PathLike,
    checkpoint: str | int = "latest",
    format: str | None = None,
    *,
    env: EnvSource | None = None,
    supply: Mapping[str, Any] | None = None,
) -> None:
    """Writes the greedy policy of a run or a checkpoint, from raw observations to actions.

    `out` is a new folder for a "savedmodel", or a new file for "onnx" or "tflite". Without a
    `format`, its ending decides. The model is kept only if it acts as the agent does on samples.

    `checkpoint`, `env` and `supply` are as for `load`. A run needs its environment only for action
    wrappers, or if that is its model.
    """
    target = Path(out).expanduser()
    chosen = format_for(target, format)
    is_empty_folder = target.is_dir() and not any(target.iterdir())
    if target.exists() and not (chosen.is_folder and is_empty_folder):
        raise FolderInUseError(f"{out} exists. Remove it, or choose another name.")
    found = find_checkpoint(path, checkpoint)
    spec = spec_of(found)
    with Workspace(seed=0, device="cpu") as workspace:
        algo = algo_of(found, supply or {}, env)
        algo.init()
        _check_holds(chosen, algo, spec.algorithm if spec else type(algo).__name__)
        wrappers = action_wrappers_of(spec, env, algo.env_spec.action_space) if spec else []
        found.restore({MODEL: algo}, [role for role in Role if role is not Role.BULK])
        rehearsal = rehearse(algo, wrappers)
        graph = acting_graph(algo, wrappers, workspace.session, chosen.precision, chosen.guard)
    if graph.excerpt.calls_python:
        raise UsageError(
            "This policy calls a NumPy function, which no exported model can hold. Write its "
            "model, reward or network with TensorFlow's operations."
        )
    # TensorFlow reads a path as a pattern, so it writes to a plain one first.
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        chosen.write(graph, model)
        with chosen.player(graph, model) as play:
            check_agrees(play, graph, rehearsal, chosen.tolerance)
        _put_in_place(model, target)


def _check_holds(chosen: Format, algo: Algo, name: str) -> None:
    if is_planner(algo) and not chosen.holds_planners:
        raise InappropriateParameterSetting(
            f"{name} is a planner, and {chosen.name} cannot hold its search. Export it as a "
            "savedmodel."
        )
    if algo.memory_size and not chosen.holds_memory:
        raise InappropriateParameterSetting(
            f"{chosen.name} is for feed-forward policies, and {name} has memory. Export it as onnx "
            "or as a savedmodel."
        )


def _put_in_place(source: Path, target: Path) -> None:
    """A failure leaves no part of a model behind."""
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as draft:
            Path(shutil.move(source, draft)).replace(target)
