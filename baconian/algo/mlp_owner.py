"""What the policies and value functions that are built from an `mlp_config` share."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self

import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Parts
from baconian.tf.mlp import MLP, MLPConfig
from baconian.tf.placeholder_input import PlaceholderInput
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import current_workspace


class MLPOwner(PlaceholderInput):
    """An object around one `MLP`, whose variables live under `name_scope`."""

    network: MLP

    @property
    def variables(self) -> list[tf.Variable]:
        return self.parameters("tf_var_list")

    def regularisation(self) -> tf.Tensor:
        return self.network.regularisation()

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
        with self.parameters.workspace.active():
            return type(self)(**{**self.constructor_arguments(), **kwargs})

    def declare_state(self) -> Parts:
        return {"network": self.network.signature(), **super().declare_state()}

    @contextlib.contextmanager
    def _building(self, name_scope: str, reuse: bool) -> Iterator[None]:
        self.name_scope = name_scope
        with current_workspace().active(), tf.compat.v1.variable_scope(name_scope, reuse=reuse):
            yield

    def _build_network(
        self, prefix: str, sizes: tuple[int, int], mlp_config: MLPConfig, norms: Sequence[Any]
    ) -> None:
        """`sizes` are those of the input and the output, and `norms` the rest of `MLP`'s."""
        self.mlp_config = mlp_config
        self.network = MLP(prefix, sizes[0], mlp_config, *norms)
        if self.network.widths[-1] != sizes[1]:
            raise _WrongWidth(
                f"The last layer of {self.name} has {self.network.widths[-1]} units, "
                f"where {sizes[1]} are needed."
            )
        self.parameters = ParametersWithTensorflowVariable(
            tf_var_list=sorted(self.network.variables, key=lambda variable: variable.name),
            rest_parameters={"mlp_config": mlp_config, "name_scope": self.name_scope},
            name=f"{self.name}_parameters",
            save_rest_param_flag=False,
        )


class _WrongWidth(InappropriateParameterSetting, AssertionError):
    """An `AssertionError` too, as in Baconian 0.2."""


def rows_placeholder(width: int, name: str, given: tf.Tensor | None = None) -> tf.Tensor:
    """A placeholder for rows of `width` numbers, unless the caller has `given` a tensor."""
    return tf.compat.v1.placeholder(tf.float32, [None, width], name) if given is None else given
