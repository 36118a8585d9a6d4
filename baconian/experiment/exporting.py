"""`baconian.export`: a policy as a model that needs only TensorFlow, or only LiteRT."""

import contextlib
import io
import itertools
import math
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.algo.planning.planning_algo import PlanningAlgo
from baconian.common.error import FolderInUseError, InappropriateParameterSetting, UsageError
from baconian.common.files import PathLike, writing
from baconian.common.quiet import STDERR, redirected
from baconian.common.spaces import Box, Dict, Space, Tuple
from baconian.common.state import Role
from baconian.experiment.run_checkpoints import find_checkpoint
from baconian.experiment.spec_experiment import algo_of
from baconian.tf.checkpoint import MODEL
from baconian.tf.excerpt import Excerpt
from baconian.tf.workspace import Session, Workspace

_FORMATS = ("savedmodel", "tflite")
_Act = Callable[..., list[tf.Tensor]]
"""From an observation's parts and the memory to the action and the next memory."""
_Signature = tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]


def export(
    path: PathLike,
    out: PathLike,
    checkpoint: str | int = "latest",
    format: str = "savedmodel",
    *,
    supply: Mapping[str, Any] | None = None,
) -> None:
    """Writes the greedy policy of a run or a checkpoint, from raw observations to actions.

    `out` is a new folder for a "savedmodel", or a new file for "tflite". `checkpoint` and `supply`
    are as for `load`.
    """
    if format not in _FORMATS:
        raise InappropriateParameterSetting(f"format is {' or '.join(_FORMATS)}, not {format!r}.")
    target, is_lite = Path(out).expanduser(), format == "tflite"
    is_empty_folder = target.is_dir() and not any(target.iterdir())
    if target.exists() and (is_lite or not is_empty_folder):
        raise FolderInUseError(f"{out} exists. Remove it, or choose another name.")
    found = find_checkpoint(path, checkpoint)
    if found.info.get("spec", {}).get("config", {}).get("wrappers"):
        warnings.warn(
            "The model leaves out the run's wrappers: put them around its environment.",
            stacklevel=2,
        )
    with Workspace(seed=0, device="cpu") as workspace:
        algo = algo_of(found, dict(supply or {}))
        if is_lite and (algo.memory_size or isinstance(algo, PlanningAlgo)):
            raise InappropriateParameterSetting(
                "tflite is for feed-forward policies. Export a planner or a recurrent policy as a "
                "savedmodel."
            )
        algo.init()
        found.restore({MODEL: algo}, [role for role in Role if role is not Role.BULK])
        inputs, excerpt = _acting(algo, workspace.session, is_lite)
    if excerpt.calls_python:
        raise UsageError(
            "This policy calls a NumPy function, which no exported model can hold. Write its "
            "model, reward or network with TensorFlow's operations."
        )
    # TensorFlow reads a path as a pattern, so it writes to a plain one first.
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        _write_saved_model(excerpt, inputs, algo.memory_size, model)
        _put_in_place(_converted(model) if is_lite else model, target)


def _acting(algo: Algo, session: Session, is_lite: bool) -> tuple[dict[str, tf.Tensor], Excerpt]:
    """The scaler works in float64, as the agent's does, but LiteRT has only float32."""
    spec, precision = algo.env_spec, tf.float32 if is_lite else tf.float64

    def dtype_of(space: Space) -> Any:
        return tf.float32 if is_lite and space.item_dtype.kind == "f" else space.item_dtype

    inputs = {
        name: tf.compat.v1.placeholder(dtype_of(leaf), [None, *leaf.item_shape])
        for name, leaf in zip(_input_names(spec.obs_space), spec.obs_space.leaves, strict=True)
    }
    columns = [tf.reshape(x, [-1, math.prod(x.shape[1:])]) for x in inputs.values()]
    numbers = tf.concat([tf.cast(column, precision) for column in columns], axis=1)
    memory = tf.compat.v1.placeholder(tf.float32, [None, algo.memory_size])
    rows, next_memory = algo.act_in_graph(numbers, memory)
    if not is_lite:
        rows = tf.debugging.check_numerics(rows, "An observation or a weight is not finite")
    space = spec.action_space
    action = tf.cast(tf.reshape(rows, [-1, *space.item_shape]), dtype_of(space))
    if isinstance(space, Box):
        with np.errstate(over="ignore"):
            low, high = (bound.astype(action.dtype.as_numpy_dtype) for bound in space.bounds)
        action = tf.clip_by_value(action, low, high)
    outputs = [action, tf.identity(next_memory)]
    return inputs, Excerpt(session, [*inputs.values(), memory], outputs)


def _input_names(space: Space) -> list[str]:
    """A Dict's keys, joined by _ where they nest. All else is `observation`, and its place."""

    def paths(part: Any) -> Iterator[tuple[Any, ...]]:
        if not isinstance(part, Dict | Tuple):
            yield ()
            return
        for key, inner in part.spaces.items() if isinstance(part, Dict) else enumerate(part.spaces):
            yield from ((key, *path) for path in paths(inner))

    names = ["memory"]  # taken by the signature `step`
    for path in paths(space):
        name = re.sub(r"\W", "_", "_".join(map(str, path)), flags=re.ASCII)
        if not name[:1].isalpha():
            name = f"observation_{name}".rstrip("_")
        names.append(next(n for i in itertools.count() if (n := name + "_" * i) not in names))
    return names[1:]


def _write_saved_model(
    excerpt: Excerpt, inputs: dict[str, tf.Tensor], memory_size: int, folder: Path
) -> None:
    v1 = tf.compat.v1
    with Workspace(seed=0, device="cpu", graph=tf.Graph()) as workspace:
        act = excerpt.rebuilt()
        observation = {name: v1.placeholder(x.dtype, x.shape, name) for name, x in inputs.items()}
        if memory_size:
            signatures = _remembering(act, observation, memory_size)
        else:
            action, _ = act(*observation.values(), tf.zeros([0, 0]))
            signatures = {"serving_default": (observation, {"action": action})}
        definitions = {
            name: v1.saved_model.build_signature_def(
                *(tf.nest.map_structure(_tensor_info, each) for each in ends),
                v1.saved_model.PREDICT_METHOD_NAME,
            )
            for name, ends in signatures.items()
        }
        workspace.session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            workspace.session, [tf.saved_model.SERVING], definitions, clear_devices=True
        )
        builder.save()


def _tensor_info(tensor: tf.Tensor) -> Any:
    """TensorFlow's own helper for this prints a notice of deprecation."""
    dtype, shape = tensor.dtype.as_datatype_enum, tensor.shape.as_proto()
    return tf.compat.v1.TensorInfo(name=tensor.name, dtype=dtype, tensor_shape=shape)


def _remembering(act: _Act, observation: dict[str, tf.Tensor], size: int) -> dict[str, _Signature]:
    """`serving_default` and `reset` keep the memory as the agent does. `step` leaves it to you."""
    blank = tf.zeros([0, size])
    kept = tf.compat.v1.Variable(blank, name="kept_memory", shape=[None, size], use_resource=True)
    count = tf.shape(next(iter(observation.values())))[0]
    earlier = kept.read_value()
    # Another number of rows starts afresh.
    rows_kept = tf.where(tf.equal(tf.shape(earlier)[0], count), count, 0)
    present = tf.pad(earlier[:rows_kept], [[0, count - rows_kept], [0, 0]])
    action, later = act(*observation.values(), present)
    with tf.control_dependencies([kept.assign(later, read_value=False)]):
        action = tf.identity(action)
    with tf.control_dependencies([kept.assign(blank, read_value=False)]):
        forgotten = tf.identity(size)
    memory = tf.compat.v1.placeholder(tf.float32, [None, size], "memory")
    stepped = dict(zip(("action", "memory"), act(*observation.values(), memory), strict=True))
    return {
        "serving_default": (observation, {"action": action}),
        "reset": ({}, {"memory_size": forgotten}),
        "step": ({**observation, "memory": memory}, stepped),
    }


def _converted(model: Path) -> Path:
    file = model.with_suffix(".tflite")
    with (
        tempfile.TemporaryFile() as chatter,
        redirected(STDERR, chatter.fileno()),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        try:
            content = tf.lite.TFLiteConverter.from_saved_model(str(model)).convert()
        except Exception as error:
            operations = sorted(set(re.findall(r"'(tf\.\w+)' op", str(error))))
            reason = f"it lacks {', '.join(operations)}" if operations else str(error)[:300]
            raise UsageError(
                f"LiteRT cannot hold this policy: {reason}. Use savedmodel."
            ) from error
    file.write_bytes(content)
    return file


def _put_in_place(source: Path, target: Path) -> None:
    """A failure leaves no part of a model behind."""
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as draft:
            Path(shutil.move(source, draft)).replace(target)
