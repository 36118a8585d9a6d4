"""Parameters that live in a graph: variables, and values fed through placeholders."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from baconian.common.files import PathLike
from baconian.common.state import Parts, Role
from baconian.config.dict_config import DictConfig
from baconian.core.parameters import Parameters
from baconian.tf.checkpoint_series import load_from_series, save_to_series
from baconian.tf.variables import VariablesSlot
from baconian.tf.workspace import Session, current_workspace, default_session

__all__ = ["ParametersWithTensorflowVariable"]


class ParametersWithTensorflowVariable(Parameters):
    """`Parameters` with variables, which `p("tf_var_list")` gives, and with placeholders.

    A key bound to a placeholder yields that placeholder, and its value is fed on each call. So
    `set` and schedules take effect at once, and nothing is rebuilt.
    """

    def __init__(
        self,
        tf_var_list: Sequence[tf.Variable],
        rest_parameters: dict[str, Any],
        name: str,
        max_to_keep: int | None = None,
        *,
        source_config: DictConfig | None = None,
        to_scheduler_param_tuple: Iterable[Mapping[str, Any]] | None = None,
        to_ph_parameter_dict: Mapping[str, tf.Tensor] | None = None,
        variable_role: Role = Role.MODEL,
    ) -> None:
        super().__init__(rest_parameters, source_config, name, to_scheduler_param_tuple)
        self.workspace = current_workspace()
        self.max_to_keep = max_to_keep
        self._variables = list(tf_var_list)
        self._variable_role = variable_role
        self._placeholders: dict[str, tf.Tensor] = {}
        for key, placeholder in (to_ph_parameter_dict or {}).items():
            self.to_tf_ph(key, placeholder)

    def __call__(self, key: str, require_true_value: bool = False) -> Any:
        if key == "tf_var_list":
            return self._variables
        key = self._known(key)
        if key in self._placeholders and not require_true_value:
            return self._placeholders[key]
        return self.value_of(key)

    def init(self, sess: Session | None = None) -> None:
        """Attaches the schedules, and gives the variables their first values."""
        super().init()
        if self._variables:  # A session refuses to run a graph that is still empty.
            (sess or self.workspace.session).run([v.initializer for v in self._variables])

    def set_tf_var_list(self, tf_var_list: Sequence[tf.Variable]) -> None:
        """Adds variables to those already held."""
        self._variables += [v for v in tf_var_list if all(v is not w for w in self._variables)]

    def to_tf_ph(self, key: str, ph: tf.Tensor) -> None:
        self._placeholders[self._known(key)] = ph

    def return_tf_parameter_feed_dict(self) -> dict[tf.Tensor, Any]:
        return {ph: self.value_of(key) for key, ph in self._placeholders.items()}

    def save(  # type: ignore[override]
        self,
        save_path: PathLike,
        global_step: int,
        sess: Session | None = None,
        name: str | None = None,
    ) -> None:
        with default_session(sess):
            save_to_series(self, save_path, name or self.name, global_step, self.max_to_keep)

    def load(  # type: ignore[override]
        self,
        path_to_model: PathLike,
        global_step: int | None = None,
        sess: Session | None = None,
        model_name: str | None = None,
    ) -> None:
        with default_session(sess):
            load_from_series(self, path_to_model, model_name or self.name, global_step)

    def declare_state(self) -> Parts:
        variables = VariablesSlot(self.workspace, self._variable_role, self._variables)
        return {**super().declare_state(), "variables": variables}
