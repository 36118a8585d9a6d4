"""Writing a policy's graph as a SavedModel, with its signatures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from baconian.experiment.exporting.acting import ActingGraph
from baconian.tf.workspace import Workspace

_Act = Callable[[tf.Tensor], tuple[dict[str, tf.Tensor], tf.Tensor]]
"""From the memory to the action's parts by name, and the next memory."""
_Signature = tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]


def write_saved_model(graph: ActingGraph, memory_size: int, folder: Path) -> None:
    v1 = tf.compat.v1
    with Workspace(seed=0, device="cpu", graph=tf.Graph()) as workspace:
        rebuilt = graph.excerpt.rebuilt()
        observation = {
            key: v1.placeholder(x.dtype, x.shape, key) for key, x in graph.inputs.items()
        }

        def act(memory: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
            *parts, later = rebuilt(*observation.values(), memory)
            return dict(zip(graph.outputs, parts, strict=True)), later

        if memory_size:
            signatures = _remembering(act, observation, memory_size)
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
    action, later = act(present)
    with tf.control_dependencies([kept.assign(later, read_value=False)]):
        action = tf.nest.map_structure(tf.identity, action)
    with tf.control_dependencies([kept.assign(blank, read_value=False)]):
        forgotten = tf.identity(size)
    memory = tf.compat.v1.placeholder(tf.float32, [None, size], "memory")
    stepped, next_memory = act(memory)
    return {
        "serving_default": (observation, action),
        "reset": ({}, {"memory_size": forgotten}),
        "step": ({**observation, "memory": memory}, {**stepped, "memory": next_memory}),
    }
