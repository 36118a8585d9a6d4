"""Writing a policy's graph as a SavedModel, with its signatures, and running that."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.quiet import hushed
from baconian.experiment.exporting.acting import MEMORY, Act, ActingGraph, Player
from baconian.tf.workspace import Workspace

_Signature = tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]


def write_saved_model(graph: ActingGraph, folder: Path) -> None:
    v1 = tf.compat.v1
    with Workspace(seed=0, device="cpu", graph=tf.Graph()) as workspace:
        observation, act = graph.rebuilt()
        if graph.memory_size:
            signatures = _remembering(act, observation, graph)
        else:
            action, _ = act(tf.zeros([0, 0]))
            signatures = {"serving_default": (observation, action)}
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


@contextlib.contextmanager
def saved_model_player(graph: ActingGraph, folder: Path) -> Iterator[Player]:
    with Workspace(seed=0, device="cpu", graph=tf.Graph()) as workspace:
        session = workspace.session
        with hushed():
            loaded = tf.compat.v1.saved_model.load(session, [tf.saved_model.SERVING], str(folder))
        signature = loaded.signature_def["step" if graph.memory_size else "serving_default"]
        outputs = {name: tensor.name for name, tensor in signature.outputs.items()}

        def play(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return session.run(outputs, {signature.inputs[k].name: x for k, x in inputs.items()})

        yield play


def _tensor_info(tensor: tf.Tensor) -> Any:
    """TensorFlow's own helper for this prints a notice of deprecation."""
    dtype, shape = tensor.dtype.as_datatype_enum, tensor.shape.as_proto()
    return tf.compat.v1.TensorInfo(name=tensor.name, dtype=dtype, tensor_shape=shape)


def _remembering(
    act: Act, observation: dict[str, tf.Tensor], graph: ActingGraph
) -> dict[str, _Signature]:
    """`serving_default` and `reset` keep the memory as the agent does. `step` leaves it to you."""
    size = graph.memory_size
    blank = tf.zeros([0, size])
    kept = tf.compat.v1.Variable(blank, name="kept_memory", shape=[None, size], use_resource=True)
    count = tf.shape(next(iter(observation.values())))[0]
    earlier = kept.read_value()
    # Another number of rows starts afresh.
    rows_kept = tf.where(tf.equal(tf.shape(earlier)[0], count), count, 0)
    present = tf.pad(earlier[:rows_kept], [[0, count - rows_kept], [0, 0]])
    action, later = act(present)
    with tf.control_dependencies([kept.assign(later, read_value=False)]):
        action = tf.nest.map_structure(tf.identity, action)
    with tf.control_dependencies([kept.assign(blank, read_value=False)]):
        forgotten = tf.identity(size)
    memory = graph.memory_placeholder()
    stepped, next_memory = act(memory)
    return {
        "serving_default": (observation, action),
        "reset": ({}, {"memory_size": forgotten}),
        "step": ({**observation, MEMORY: memory}, {**stepped, MEMORY: next_memory}),
    }
