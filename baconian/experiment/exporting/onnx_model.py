"""Writing a policy's graph as one ONNX file, and running that in ONNX Runtime."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.error import UsageError
from baconian.common.importing import import_extra
from baconian.common.quiet import hushed
from baconian.experiment.exporting.acting import MEMORY, ActingGraph, Player, unused_name
from baconian.tf.workspace import Workspace

_OPSET = 17
_SILENT = 4  # ONNX Runtime would log each error as well as raise it.


def write_onnx(graph: ActingGraph, file: Path) -> None:
    tf2onnx, onnx = _extra("tf2onnx"), _extra("onnx")
    try:
        with hushed():
            definition, inputs, outputs = _frozen(graph)
            model, _ = tf2onnx.convert.from_graph_def(
                definition,
                name="baconian",
                input_names=[x.name for x in inputs.values()],
                output_names=[x.name for x in outputs.values()],
                tensors_to_rename={x.name: name for name, x in (inputs | outputs).items()},
                opset=_OPSET,
            )
    except Exception as error:
        raise _refusal(str(error)[:300]) from error
    # tf2onnx leaves an operation that it does not know as it is.
    if unknown := {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}:
        raise _refusal(f"it lacks {', '.join(sorted(unknown))}")
    _mend_pads(onnx, model.graph)
    _state_shapes(onnx, model.graph, inputs | outputs)
    file.write_bytes(model.SerializeToString())


@contextlib.contextmanager
def onnx_player(graph: ActingGraph, file: Path) -> Iterator[Player]:
    runtime = _extra("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _SILENT
    try:
        session = runtime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise _refusal(str(error)[:300]) from error
    names = _output_names(graph)

    def play(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(names, session.run(list(names.values()), inputs), strict=True))

    yield play


def _extra(module: str) -> Any:
    with hushed():
        return import_extra(module, "onnx", "Exporting to ONNX")


def _refusal(reason: str) -> UsageError:
    return UsageError(f"ONNX cannot hold this policy: {reason.rstrip('.')}. Use savedmodel.")


def _mend_pads(onnx: Any, graph: Any) -> None:
    """tf2onnx pads booleans, such as a mask, as floats, but leaves the filling a boolean."""
    flags = {x.name: x for x in graph.initializer if x.data_type == onnx.TensorProto.BOOL}
    for node in graph.node:
        if node.op_type == "Pad" and node.input[-1] in flags:
            filling = onnx.numpy_helper.to_array(flags[node.input[-1]]).astype(np.float32)
            node.input[-1] = f"{node.name}/filling"
            graph.initializer.append(onnx.numpy_helper.from_array(filling, node.input[-1]))
    used = {name for node in graph.node for name in node.input}
    for name in flags.keys() - used:  # ONNX Runtime would warn of it.
        graph.initializer.remove(flags[name])


def _state_shapes(onnx: Any, graph: Any, tensors: dict[str, tf.Tensor]) -> None:
    """tf2onnx gives each input and output its own unknown number of rows."""
    for end in (*graph.input, *graph.output):
        shape, kind = ["rows", *tensors[end.name].shape[1:]], end.type.tensor_type.elem_type
        end.CopyFrom(onnx.helper.make_tensor_value_info(end.name, kind, shape))


def _output_names(graph: ActingGraph) -> dict[str, str]:
    """The file's name for each of a SavedModel's outputs. In ONNX, none may be an input's too."""
    wanted = {name: name for name in graph.outputs}
    wanted |= {MEMORY: f"next_{MEMORY}"} if graph.memory_size else {}
    names: dict[str, str] = {}
    for output, name in wanted.items():
        names[output] = unused_name(name, [*graph.inputs, *names.values()])
    return names


def _frozen(graph: ActingGraph) -> tuple[Any, dict[str, tf.Tensor], dict[str, tf.Tensor]]:
    """A `GraphDef` with constants for variables, and its inputs and outputs by the file's names."""
    v1 = tf.compat.v1
    with Workspace(seed=0, device="cpu", graph=tf.Graph()) as workspace:
        inputs, act = graph.rebuilt()
        if graph.memory_size:
            inputs = {**inputs, MEMORY: graph.memory_placeholder()}
        action, next_memory = act(inputs.get(MEMORY, tf.zeros([0, 0])))
        found = {**action, MEMORY: next_memory}
        outputs = {name: tf.identity(found[key]) for key, name in _output_names(graph).items()}
        workspace.session.run(v1.global_variables_initializer())
        ends = [x.op.name for x in (inputs | outputs).values()]
        whole = workspace.graph.as_graph_def()
        definition = v1.graph_util.convert_variables_to_constants(workspace.session, whole, ends)
    return definition, inputs, outputs
