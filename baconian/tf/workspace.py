"""A graph together with its session, device, seed and names."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self, TypeAlias

import tensorflow as tf
import tensorflow_probability as tfp

from baconian.common.checks import whole_number
from baconian.common.error import UsageError
from baconian.common.seeding import resolve_seed
from baconian.core.scope import Scope, current_scope, follow_graphs
from baconian.tf.compile_cache import compile_cache
from baconian.tf.devices import (
    give_sessions_their_own_threads,
    let_gpu_memory_grow,
    resolve_device,
    session_config,
)
from baconian.tf.threads import threads_for

Session: TypeAlias = tf.compat.v1.Session

_default_session = tf.compat.v1.get_default_session  # Finding it through `tf` costs a microsecond.
_NO_CHANGE = contextlib.nullcontext()
_COLLECTION = ("baconian", "workspace")  # Not a string, so that exported graphs leave it out.
_VARIABLE_STORE = ("__variable_store",)  # Where `get_variable` keeps the names that it has given.
WORKING_STORAGE = "baconian_working_storage"
"""The collection of variables that a script's own initialiser and Saver must leave alone."""


class Workspace:
    """Objects built inside `with Workspace(seed=0):` belong to its graph and use its session.

    Leaving the block closes the session; `active()` enters without closing. Given a `graph`, the
    workspace adopts it and leaves the placement of ops to its owner.
    """

    def __init__(
        self,
        seed: int | None = None,
        device: str = "auto",
        threads: int | None = 1,
        graph: tf.Graph | None = None,
    ) -> None:
        self.scope = Scope(seed)
        self._compile_cache = compile_cache()  # before anything looks for devices
        self.device = resolve_device(device)
        let_gpu_memory_grow()
        give_sessions_their_own_threads()
        self.graph = tf.Graph() if graph is None else graph
        self.is_closed = False
        self._places_ops = graph is None
        self._is_own_graph = graph is None and _builds_plain_ops()
        self._threads = None if threads is None else whole_number("threads", threads, minimum=1)
        self._session: Session | None = None
        self._entered = contextlib.ExitStack()
        self.graph.add_to_collection(_COLLECTION, self)

    @property
    def threads(self) -> int:
        """For one op on the CPU. If left open, they are chosen now, from the graph as it stands."""
        if self._threads is None:
            self._threads = threads_for(self.graph) if "CPU" in self.device else 1
        return self._threads

    @property
    def session(self) -> Session:
        """The caller's default session if it runs this graph, else the workspace's own."""
        default = _default_session()
        if default is not None and default.graph is self.graph:
            return default
        if self._session is None:
            self.check_open()
            config = session_config(self.device, self.threads, self._is_own_graph)
            self._compile_cache.load(self.graph, self.threads)
            self._session = Session(graph=self.graph, config=config)
        return self._session

    @contextlib.contextmanager
    def active(self) -> Iterator[Self]:
        """Makes this the workspace of new objects, and puts new ops on its device."""
        with self.graph.as_default(), self.graph.device(self.device if self._places_ops else ""):
            yield self

    def release_names(self) -> None:
        """Lets new objects and variables take the names of the present ones, which stay usable."""
        self.scope.release_names()
        self.graph.clear_collection(_VARIABLE_STORE)

    def check_open(self) -> None:
        if self.is_closed:
            raise UsageError("This agent's session is closed. Load or build the agent again.")

    def close(self) -> None:
        self.is_closed = True
        if self._session is not None:
            self._session.close()
            self._session = None
            self._compile_cache.save()
        _forget_bijector_results(self.graph)

    def __enter__(self) -> Self:
        self._entered.callback(self.close)
        self._entered.enter_context(self.active())
        self._entered.enter_context(self.session.as_default())
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._entered.close()


def _forget_bijector_results(graph: tf.Graph) -> None:
    """TFP's one cache of them would keep `graph` for ever. Other graphs still need their own."""
    cache = tfp.bijectors.Bijector._cache.storage
    for key in list(cache):
        tensors = filter(tf.is_symbolic_tensor, tf.nest.flatten(key()))
        if any(_outside_functions(tensor.graph) is graph for tensor in tensors):
            key.cancel()  # It would remove itself again.
            cache.pop(key, None)


def _outside_functions(graph: tf.Graph) -> tf.Graph:
    while getattr(graph, "outer_graph", None) is not None and graph.building_function:
        graph = graph.outer_graph
    return graph


def _builds_plain_ops() -> bool:
    """False once a script has asked for TensorFlow 1's loops or variables."""
    return tf.compat.v1.control_flow_v2_enabled() and tf.compat.v1.resource_variables_enabled()


_first_scope: Scope | None = current_scope()


def current_workspace() -> Workspace:
    """The workspace of the default graph: one that is entered, or else TensorFlow's own."""
    global _first_scope
    graph = _outside_functions(tf.compat.v1.get_default_graph())
    if found := graph.get_collection(_COLLECTION):
        return found[0]
    workspace = Workspace(seed=graph.seed, graph=graph)
    if tf.executing_eagerly():  # No graph is entered, so nobody else places its ops.
        workspace._places_ops = True
        workspace._is_own_graph = _builds_plain_ops()
        # Objects made before TensorFlow was imported belong with the first default graph.
        if _first_scope is not None:
            _first_scope.seed = workspace.scope.seed
            workspace.scope, _first_scope = _first_scope, None
    return workspace


def default_session(sess: Session | None) -> contextlib.AbstractContextManager[Any]:
    """Makes `sess` the default for a block, if it is given."""
    return _NO_CHANGE if sess is None else sess.as_default()


def leave_global_graph(workspace: Workspace) -> None:
    """If `workspace` has TensorFlow's own graph, later objects get a new one, and new names."""
    if workspace.graph is tf.compat.v1.get_default_graph():
        with contextlib.suppress(AssertionError):  # It has been entered, and must stay.
            tf.compat.v1.reset_default_graph()


follow_graphs(lambda: current_workspace().scope)


class _EnteredSession(Session):
    """A session that is the default, with its graph, until it is closed."""

    def __init__(self, workspace: Workspace, config: tf.compat.v1.ConfigProto) -> None:
        compile_cache().load(workspace.graph, config.intra_op_parallelism_threads)
        super().__init__(graph=workspace.graph, config=config)
        self._workspace = workspace
        self._entered = contextlib.ExitStack()
        self._began_eagerly = tf.executing_eagerly()
        if self._began_eagerly:
            self._entered.enter_context(workspace.graph.as_default())
        self._entered.enter_context(self.as_default())

    def close(self) -> None:
        self._entered.close()
        super().close()
        if self._began_eagerly:
            self._workspace.close()
            leave_global_graph(self._workspace)


def create_new_tf_session(
    seed: int | None = None,
    device: str | None = None,
    config: tf.compat.v1.ConfigProto | None = None,
) -> Session:
    """Enters and returns the default session, creating it if there is none.

    `seed` and `device` apply to the objects that are built afterwards. Closing the session leaves
    it, and the next one starts with an empty graph unless the graph was the caller's.
    """
    workspace, default = current_workspace(), _default_session()
    is_open = default is not None and default.graph is workspace.graph
    if is_open and config is not None and config != default._config:
        raise UsageError("A session is open already, and cannot take this config. Close it first.")
    if seed is not None:
        workspace.scope.seed = resolve_seed(seed)
    if device is not None:
        workspace.device, workspace._places_ops = resolve_device(device), True
    if is_open:
        return default
    session = _EnteredSession(workspace, config or session_config(workspace.device))
    if workspace._session is not None:
        _hand_over_variables(workspace._session, session)
    return session


def _hand_over_variables(source: Session, target: Session) -> None:
    """Keeps the values of objects that were initialised before a session was opened."""
    collections = (tf.compat.v1.GraphKeys.GLOBAL_VARIABLES, WORKING_STORAGE)
    for variable in (v for key in collections for v in source.graph.get_collection(key)):
        with contextlib.suppress(tf.errors.FailedPreconditionError):
            target.run(variable.initializer, {variable.initializer.inputs[1]: source.run(variable)})
