"""Session calls that are prepared once and then cost as little as TensorFlow allows."""

import contextlib
import functools
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

from baconian.common.error import NotInitializedError
from baconian.tf.products import for_xla_on_cpu, tracing
from baconian.tf.workspace import Session, Workspace, current_workspace

Tensors = Mapping[str, tf.Tensor]

UNINITIALISED_ERRORS = (tf.errors.FailedPreconditionError, tf.errors.NotFoundError)

_host_errors: dict[str, BaseException] = {}
"""By the tag that TensorFlow's error quotes, since a GPU's session calls back from any thread."""


def placeholders(kinds: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """One for each name, from its type and its shape."""
    return {name: tf.compat.v1.placeholder(*kind, name) for name, kind in kinds.items()}


def not_initialised() -> NotInitializedError:
    return NotInitializedError(
        "Variables have no value in this session: call init(), load() or copy_from() first. If "
        "you have, a variable of your own is missing from those given to the algorithm's "
        "`compile`, `learner.add_variable` or parameter object."
    )


@contextlib.contextmanager
def extending(workspace: Workspace) -> Iterator[None]:
    """Admits new ops even to a finalized graph, for what a caller asks for and is built only once.

    Building every such thing beforehand would slow the start of every run.
    """
    graph, was_final = workspace.graph, workspace.graph.finalized
    graph._unsafe_unfinalize()
    try:
        with workspace.active():
            yield
    finally:
        if was_final:
            graph.finalize()


def _prepare(
    session: Session,
    inputs: Sequence[tf.Tensor],
    outputs: Sequence[tf.Tensor],
    operations: Sequence[tf.Operation],
) -> Callable[..., list[np.ndarray]]:
    """A function from input arrays to output arrays.

    The private route skips `Session.run`'s argument handling, which is most of a small call's cost.
    """
    if not hasattr(session, "_make_callable_from_options"):
        run = session.make_callable([list(outputs), list(operations)], list(inputs))
        return lambda *values: run(*values)[0]
    options = config_pb2.CallableOptions(
        feed=[tensor.name for tensor in inputs],
        fetch=[tensor.name for tensor in outputs],
        target=[operation.name for operation in operations],
    )
    return session._make_callable_from_options(options)


class GraphCall:
    """Evaluates `outputs` and runs `operations` in the plain graph, given placeholders `inputs`."""

    def __init__(
        self,
        inputs: Sequence[tf.Tensor],
        outputs: Sequence[tf.Tensor],
        operations: Sequence[tf.Operation] = (),
    ) -> None:
        self.inputs, self.outputs, self._operations = list(inputs), list(outputs), list(operations)
        self._workspace = current_workspace()
        self._dtypes = [tensor.dtype.as_numpy_dtype for tensor in inputs]
        self._prepared_for: Session | None = None

    def __call__(self, *values: Any, sess: Session | None = None) -> list[np.ndarray]:
        session = sess or self._workspace.session
        try:
            if session is not self._prepared_for:
                self._prepared = _prepare(session, self.inputs, self.outputs, self._operations)
                self._prepared_for = session
            return self._prepared(*map(np.asarray, values, self._dtypes))
        except UNINITIALISED_ERRORS as error:
            raise not_initialised() from error
        except tf.errors.OpError as error:
            for tag in filter(error.message.__contains__, list(_host_errors)):
                raise _host_errors.pop(tag) from None
            raise


def call_host(
    function: Callable[..., np.ndarray], *tensors: tf.Tensor, dtype: Any = np.float32
) -> tf.Tensor:
    """A NumPy function that gives `dtype`, as an op. A `GraphCall` raises its errors unchanged."""

    def guarded(*arrays: np.ndarray) -> np.ndarray:
        try:
            return function(*arrays)
        except BaseException as error:  # Ctrl-C too
            _host_errors[tag := uuid.uuid4().hex] = error
            raise RuntimeError(f"[{tag}] {error!r}") from error

    return tf.numpy_function(guarded, tensors, tf.as_dtype(dtype))


class Prelude(NamedTuple):
    """Plain `operations` that come first in a compiled call. Their `inputs` may change shape."""

    inputs: Tensors
    operations: Sequence[tf.Operation]


class CompiledCall:
    """A whole job, loops and variable updates included, as one session call.

    `job` maps a dict of tensors to another, and is traced once on the placeholders `inputs`. With
    `xla` it is one XLA computation, compiled again for each new input shape. Without, it is a plain
    graph, which suits convolutions on CPU and may call the host through `tf.numpy_function`.
    Only the inputs that the job reads are fed.
    """

    def __init__(
        self,
        job: Callable[[Tensors], Tensors],
        inputs: Tensors,
        xla: bool = True,
        prelude: Prelude | None = None,
    ) -> None:
        first_inputs, first_operations = prelude or ({}, [])
        self._job, self._xla = job, xla
        function = self._function_of(inputs)
        with tf.control_dependencies(first_operations):
            self.outputs = function()
        read = {tensor.name for tensor in function.get_concrete_function().captured_inputs}
        self.inputs = {name: x for name, x in inputs.items() if x.name in read} | {**first_inputs}
        self._call = GraphCall(list(self.inputs.values()), list(self.outputs.values()))

    def __call__(
        self, values: Mapping[str, Any], sess: Session | None = None
    ) -> dict[str, np.ndarray]:
        results = self._call(*map(values.__getitem__, self.inputs), sess=sess)
        return dict(zip(self.outputs, results, strict=True))

    def in_graph(self, inputs: Tensors) -> Tensors:
        """The same computation on other tensors, as part of a larger graph."""
        return self._function_of(inputs)()

    def _function_of(self, inputs: Tensors) -> Any:
        def job() -> Tensors:
            with tracing(for_xla_on_cpu, self._xla and "CPU" in current_workspace().device):
                return self._job(inputs)

        return tf.function(job, jit_compile=self._xla, autograph=False)


def on_arrays(function: Callable[..., tf.Tensor], *arrays: Any) -> np.ndarray:
    """Applies a stateless function of tensors to arrays, in float64 and in a graph of its own."""
    return _array_call(function, tuple(map(np.ndim, arrays)))(*arrays)[0]


@functools.cache
def _array_call(function: Callable[..., tf.Tensor], ranks: tuple[int, ...]) -> GraphCall:
    with Workspace(device="cpu").active():
        inputs = [tf.compat.v1.placeholder(tf.float64, [None] * rank) for rank in ranks]
        return GraphCall(inputs, [function(*inputs)])
