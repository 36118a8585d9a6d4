"""Choosing a device, and configuring a session for it."""

import contextlib
import functools
import os
import re

import tensorflow as tf

from baconian.common.environ import variable_set
from baconian.common.error import DeviceError

_OWN_POOLS = "TF_OVERRIDE_GLOBAL_THREADPOOL"
_DEVICE_NAME = re.compile(r"/?(?:device:)?(cpu|gpu)(?::(\d+))?", re.IGNORECASE)


def resolve_device(device: str) -> str:
    """TensorFlow's name for `auto`, `cpu`, `gpu` or a name such as `/device:GPU:1`."""
    if device == "auto":
        device = "gpu" if tf.config.get_visible_devices("GPU") else "cpu"
    match = _DEVICE_NAME.fullmatch(re.sub(r"^/job:localhost/replica:0/task:0", "", str(device)))
    if match is None:
        raise DeviceError(f"Unknown device {device!r}. Give auto, cpu, gpu or a name like /GPU:1.")
    kind, index = match[1].upper(), int(match[2] or 0)
    if kind == "GPU" and index >= (count := len(tf.config.get_visible_devices("GPU"))):
        raise DeviceError(
            f"Device {device!r} was asked for, but TensorFlow finds {count or 'no'} GPU. Use the "
            'device "cpu", or install CUDA support from the checkout: pip install ".[gpu]"'
        )
    return f"/device:{kind}:{index}"


@functools.cache
def let_gpu_memory_grow() -> None:
    """Must come before anything is traced, as that makes each GPU's one allocator.

    Otherwise it takes nearly all the memory, even in a run on the CPU. Where the user's own code
    has started or divided the GPUs, their choice stands.
    """
    for gpu in tf.config.get_visible_devices("GPU"):
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


@functools.cache
def give_sessions_their_own_threads() -> None:
    """Makes each session's thread count hold, unless TensorFlow has already run something.

    By default all share one pool, sized by whatever comes first. Tracing a function would make that
    a thread for each core, and a session of ours would leave the user's own code with just one.
    TensorFlow reads this switch once, when it makes its first device.
    """
    if _OWN_POOLS not in os.environ:
        with variable_set(_OWN_POOLS, "1"):
            tf.compat.v1.Session(graph=tf.Graph(), config=session_config("/device:CPU:0")).close()


def session_config(
    device: str, threads: int = 1, is_own_graph: bool = False
) -> tf.compat.v1.ConfigProto:
    """Settings that suit small networks, for a resolved `device`."""
    spec = tf.DeviceSpec.from_string(device)
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        # Run ops in the calling thread: handing one to a pool costs more than the op.
        inter_op_parallelism_threads=-1,
    )
    if spec.device_type == "GPU":
        config.gpu_options.allow_growth = True
        config.allow_soft_placement = True  # for the host's own ops, such as a NumPy callback
    else:
        config.device_count.update({"CPU": spec.device_index + 1, "GPU": 0})
        # Grappler spends a tenth of a second on each new call, and hardly speeds ours up.
        config.graph_options.rewrite_options.disable_meta_optimizer = is_own_graph
    if is_own_graph and device == "/device:CPU:0":
        # Half the cost per op, but it runs neither TensorFlow 1's loops nor several devices.
        config.experimental.executor_type = "SINGLE_THREADED_EXECUTOR"
    return config


def op_types(graph: tf.Graph) -> set[str]:
    """Those in `graph` and in its functions' bodies, which decide where it can run."""
    definition = graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    return {node.op for body in bodies for node in body}
