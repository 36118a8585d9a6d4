"""Making variables, and moving their values through the session without adding to the graph."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting, UsageError
from baconian.common.memory import check_room
from baconian.common.state import BatchedSlot, Role, Values, check_keys, check_shape
from baconian.tf.calls import UNINITIALISED_ERRORS, not_initialised
from baconian.tf.workspace import (
    WORKING_STORAGE,
    Session,
    Workspace,
    current_workspace,
    default_session,
)

MOST_WEIGHTS = 100_000_000
_BYTES_PER_WEIGHT = 48  # with its first value, target, gradient, moments, and copies for saving


def get_variable(
    name: str, value: np.ndarray, trainable: bool = True, **options: Any
) -> tf.Variable:
    """The variable `name` of the current variable scope, which starts at `value`.

    `options` may give it a `constraint` and a `regularizer`, as in TensorFlow's own function.
    """
    return tf.compat.v1.get_variable(
        name,
        dtype=value.dtype,
        initializer=value,
        trainable=trainable,
        use_resource=True,
        **options,
    )


def check_network_size(name: str, weights: int) -> None:
    """Raises for a network that is too large, before any of it is made."""
    what = f"The network {tf.compat.v1.get_variable_scope().name or name}, of {weights:,} weights,"
    if weights > MOST_WEIGHTS:
        raise InappropriateParameterSetting(
            f"{what} is over the limit of {MOST_WEIGHTS:,}. Lower its layers' sizes."
        )
    check_room(_BYTES_PER_WEIGHT * weights, what, "its layers' sizes")


def weights_rng(name: str) -> np.random.Generator:
    """The generator of first values for the layer `name` of the current variable scope."""
    stream = ("weights", tf.compat.v1.get_variable_scope().name, name)
    return np.random.default_rng(current_workspace().scope.seed_for(*stream))


def assign(
    session: Session, variables: Sequence[tf.Variable], values: Sequence[np.ndarray]
) -> None:
    # `Variable.assign` would add ops on each call, so feed the initialisers instead.
    feeds = {v.initializer.inputs[1]: value for v, value in zip(variables, values, strict=True)}
    session.run([variable.initializer for variable in variables], feeds)


class LazyVariables:
    """Working storage that takes memory only in a session that uses it, and needs no `init`."""

    def __init__(self) -> None:
        self._chosen: Session | None = None
        self._workspace = current_workspace()
        self._variables: list[tf.Variable] = []
        self._ready_in: Session | None = None

    @property
    def chosen_session(self) -> Session | None:
        """The session to use in place of the workspace's, until it is closed."""
        if self._chosen is not None and self._chosen._closed:
            self._chosen = None
        return self._chosen

    @property
    def is_allocated(self) -> bool:
        return self._ready_in is not None

    def choose(self, session: Session | None) -> None:
        self._chosen = session

    def using(self, session: Session | None) -> contextlib.AbstractContextManager[Any]:
        """Enters `session`, or else the last one given, since that holds what has been stored."""
        if session is None:
            return default_session(self.chosen_session)
        return self._switched_to(session)

    def add(self, first_value: tf.Tensor) -> tf.Variable:
        variable = tf.compat.v1.Variable(
            first_value, trainable=False, collections=[WORKING_STORAGE], use_resource=True
        )
        self._is_set = variable.is_initialized()
        self._variables.append(variable)
        return variable

    def session(self, may_be_blank: bool = True) -> Session:
        """The session, in which the variables then exist."""
        session = self.chosen_session or self._workspace.session
        if session is not self._ready_in:
            if not session.run(self._is_set):
                if not may_be_blank:
                    raise UsageError(
                        "The stored steps are in another session. Use that one, pass this one to "
                        "init() before storing any, or reset() the replay buffer."
                    )
                session.run([variable.initializer for variable in self._variables])
            self._ready_in = session
        return session

    def restart(self, keep: tf.Variable | None = None) -> None:
        """Gives all the variables but `keep` their first values again."""
        self.session().run([v.initializer for v in self._variables if v is not keep])

    @contextlib.contextmanager
    def _switched_to(self, session: Session) -> Iterator[None]:
        """Keeps `session` for later calls too, unless this one fails."""
        earlier, self._chosen = self.chosen_session, session
        try:
            with session.as_default():
                yield
        except BaseException:
            self._chosen = earlier
            raise


class VariablesSlot(BatchedSlot):
    """Variables by position, so that objects with other names and scopes can exchange them.

    A session prepares anew for each set of variables that it is asked for, which takes a while.
    """

    def __init__(self, workspace: Workspace, role: Role, variables: Sequence[tf.Variable]) -> None:
        super().__init__(role)
        self._workspace = workspace
        self._variables = {str(position): v for position, v in enumerate(variables)}

    @classmethod
    def read_all(cls, slots: Sequence[Self]) -> list[Values]:
        values: list[Values] = [{} for _ in slots]
        try:
            for session, places in cls._by_session(slots).items():
                for place, read in session.run({i: slots[i]._variables for i in places}).items():
                    values[place] = read
        except UNINITIALISED_ERRORS as error:
            raise not_initialised() from error
        return values

    @classmethod
    def write_all(cls, slots: Sequence[Self], values: Sequence[Values]) -> None:
        for session, places in cls._by_session(slots).items():
            variables = [variable for i in places for variable in slots[i]._variables.values()]
            assign(session, variables, [values[i][k] for i in places for k in slots[i]._variables])

    def check(self, values: Values) -> None:
        check_keys(values, self._variables)
        for key, variable in self._variables.items():
            check_shape(variable.op.name, values[key], tuple(variable.shape))

    @staticmethod
    def _by_session(slots: Sequence["VariablesSlot"]) -> dict[Session, list[int]]:
        """The places among `slots` of those that have variables."""
        places: dict[Session, list[int]] = {}
        for place, slot in enumerate(slots):
            if slot._variables:
                places.setdefault(slot._workspace.session, []).append(place)
        return places
