"""Mixins that give an object with graph parameters `save`, `load` and `copy_from`."""

from collections.abc import Mapping, Sequence
from typing import Any

from baconian.common.files import PathLike
from baconian.common.state import Parts, Stateful, copy_state
from baconian.config.global_config import GlobalConfig
from baconian.core.basic import Basic
from baconian.core.blueprint import Rebuildable
from baconian.tf.checkpoint_series import load_from_series, save_to_series
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import Session, default_session


class PlaceholderInput(Stateful, Rebuildable):
    """A named object whose state is its `parameters`, and whatever else it declares."""

    parameters: Any

    def __init__(self, parameters: ParametersWithTensorflowVariable | None = None) -> None:
        if parameters is not None:
            self.parameters = parameters

    @property
    def name(self) -> str:
        return self.parameters.name

    def save(
        self,
        global_step: int,
        save_path: PathLike | None = None,
        name: str | None = None,
        sess: Session | None = None,
    ) -> dict[str, Any]:
        """Writes the checkpoint folder `<save_path>/<name>-<global_step>`."""
        save_path = save_path or GlobalConfig().DEFAULT_MODEL_CHECKPOINT_PATH
        name = name or self.name
        with default_session(sess):
            save_to_series(self, save_path, name, global_step, self.parameters.max_to_keep)
        return _report("save", save_path, global_step, name)

    def load(
        self,
        path_to_model: PathLike,
        model_name: str | None = None,
        global_step: int | None = None,
        sess: Session | None = None,
    ) -> dict[str, Any]:
        """Loads what `save` wrote at that step or the highest."""
        name = model_name or self.name
        with default_session(sess):
            step = load_from_series(self, path_to_model, name, global_step)
        self._note_initialised()
        return _report("load", path_to_model, step, name)

    def copy_from(self, obj: "PlaceholderInput") -> bool:
        """Takes the weights, scalers, optimiser slots and hyperparameters of another."""
        copy_state(obj, self)
        self._note_initialised()
        return True

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "parameters": self.parameters}

    def _note_initialised(self) -> None:
        """Keeps an agent's `init` from overwriting the values that were just taken."""
        if isinstance(self, Basic) and self.get_status()["status"] == "CREATED":
            self.parameters.attach_schedulers()
            self.set_status("INITED")


class MultiPlaceholderInput(PlaceholderInput):
    """An object made of others, listed as `{"obj": part, "attr_name": name}`."""

    def __init__(
        self,
        sub_placeholder_input_list: Sequence[Mapping[str, Any]],
        parameters: ParametersWithTensorflowVariable,
    ) -> None:
        PlaceholderInput.__init__(self, parameters)
        self._parts = {entry["attr_name"]: entry["obj"] for entry in sub_placeholder_input_list}

    def declare_state(self) -> Parts:
        return {**super().declare_state(), **self._parts}


def _report(verb: str, path: PathLike, step: int, name: str) -> dict[str, Any]:
    fields = {"path": str(path), "global_step": step, "name": name}
    return {f"check_point_{verb}_{field}": value for field, value in fields.items()}
