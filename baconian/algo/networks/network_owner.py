"""What the objects that own a network's variables share."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.networks.copyable import Copyable
from baconian.algo.networks.viewpoint import Viewpoint
from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.placeholder_input import PlaceholderInput
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import Session, current_workspace


class NetworkOwner(PlaceholderInput, Copyable):
    """Its variables live under `name_scope`.

    Its methods on arrays take observations as the environment gives them, and pass them through
    its algorithm's scaler, encoder and memory. Its methods on tensors are the bare network.
    """

    env_spec: EnvSpec

    @property
    def variables(self) -> list[tf.Variable]:
        """Those that learn."""
        return [variable for variable in self.parameters("tf_var_list") if variable.trainable]

    @property
    def statistics(self) -> list[tf.Variable]:
        """Those that move by themselves in training, and that a target follows too."""
        return []

    def init(self, source_obj: Self | None = None) -> None:
        """Gives the variables their first values, or those of `source_obj`."""
        self.parameters.init()
        if source_obj is not None:
            self.copy_from(source_obj)

    def make_copy(self, **kwargs: Any) -> Self:
        """The same network under another `name`.

        With `reuse=True` it shares the variables. Otherwise it has new ones under `name_scope`.
        """
        reuse = kwargs.setdefault("reuse", False)
        scope = kwargs.setdefault("name_scope", self.name_scope if reuse else kwargs.get("name"))
        if reuse != (scope == self.name_scope):
            raise InappropriateParameterSetting(
                "A copy keeps the name_scope if it reuses the variables, and only then."
            )
        arguments = {**self.constructor_arguments(), **kwargs}
        try:
            inspect.signature(type(self).__init__).bind(self, **arguments)
        except TypeError as error:
            raise WrongTypeError(
                f"{type(self).__name__} cannot be copied: {error}. Its constructor must take "
                "name, name_scope and reuse, or **kwargs, and pass them on."
            ) from None
        with self.parameters.workspace.active():
            copy = type(self)(**arguments)
        if "env_spec" not in kwargs:
            copy.viewpoint = self.viewpoint
        return copy

    @functools.cached_property
    def viewpoint(self) -> Viewpoint:
        """An algorithm replaces it."""
        return Viewpoint(self.env_spec.obs_space)

    def flat_states(self, obs: Any) -> np.ndarray:
        return self.viewpoint.space.flatten_n(obs)

    def ask(
        self, call: GraphCall, states: np.ndarray, *actions: np.ndarray, sess: Session | None
    ) -> np.ndarray:
        """The first output of `call`, for flat observations and in the algorithm's terms."""
        view, sess = self.viewpoint, self.viewpoint.session(sess)
        inputs = view.inputs(states, sess, *actions)
        return view.values(call(inputs, *actions, sess=sess)[0], sess)

    @contextlib.contextmanager
    def building(self, name_scope: str, reuse: bool) -> Iterator[None]:
        self.name_scope = name_scope
        with current_workspace().active(), tf.compat.v1.variable_scope(name_scope, reuse=reuse):
            yield

    def own_variables(self, variables: Sequence[tf.Variable]) -> None:
        self.parameters = ParametersWithTensorflowVariable(variables, {}, f"{self.name}_parameters")
