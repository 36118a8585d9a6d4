"""The settings that may change during a run, as placeholders in a parameter object."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.common.state import Role
from baconian.config.template import load_template
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable

Schedules = Sequence[Mapping[str, Any]]

_EARLY_SHARE = 0.2


class Settings:
    """A scalar placeholder for each number in the template of `algo` that is not fixed.

    Read them while a function is traced, and not before: a loop may stand its own values in.
    """

    def __init__(self, algo: Algo) -> None:
        self._algo = algo
        self.placeholders: dict[str, tf.Tensor] = {}
        self._stand_ins: Mapping[str, Any] = {}
        self._read: set[str] = set()
        schemas = load_template(algo.template or "").settings
        for name in algo.config.changeable():
            kinds = schemas[name].get("type", "")
            if "number" in kinds or "integer" in kinds:
                self.add(name, tf.float32 if "number" in kinds else tf.int32)

    def __getitem__(self, name: str) -> tf.Tensor:
        if name in (constants := self._algo.config.constants):
            return tf.constant(constants[name])
        self._read.add(name)
        placeholder = self.placeholders[name]
        if name in self._stand_ins:
            return tf.cast(self._stand_ins[name], placeholder.dtype)
        return placeholder

    def __contains__(self, name: str) -> bool:
        return name in self.placeholders or name in self._algo.config.constants

    def add(self, name: str, dtype: tf.DType = tf.float32, shape: Sequence[int] = ()) -> None:
        """One more, whose value the algorithm gives in `fed_settings` or `paced`."""
        with self._algo.workspace.active(), tf.name_scope(self._algo.name):
            self.placeholders[name] = tf.compat.v1.placeholder(dtype, shape, name)

    @contextlib.contextmanager
    def standing_in(self, values: Mapping[str, Any]) -> Iterator[None]:
        earlier, self._stand_ins = self._stand_ins, values
        try:
            yield
        finally:
            self._stand_ins = earlier

    @contextlib.contextmanager
    def noting(self) -> Iterator[set[str]]:
        """Gives a set, which fills with the names that the block reads."""
        self._read = set()
        yield self._read
        self._read = set()

    def as_parameters(
        self,
        variables: Sequence[tf.Variable],
        read: Collection[str],
        schedules: Schedules | None = None,
    ) -> ParametersWithTensorflowVariable:
        """It holds the optimisers' `variables`, and the placeholders that an update has `read`."""
        algo, placeholders = self._algo, self.placeholders.items()
        return ParametersWithTensorflowVariable(
            tf_var_list=variables,
            rest_parameters={},
            name=f"{algo.name}_parameters",
            source_config=algo.config,
            to_scheduler_param_tuple=schedules,
            to_ph_parameter_dict={k: x for k, x in placeholders if k in read and k in algo.config},
            variable_role=Role.LEARNER,
        )


def ramp(first: Any, last: Any, steps: Any, span: Any) -> Any:
    """From `first` to `last` as `steps` go from 0 to `span`, on numbers or tensors alike.

    If the `span` is None, as it is for a run of unknown length, it stays at `first`.
    """
    if span is None:
        return first
    if isinstance(span, int | float):
        return first + (last - first) * (min(steps / span, 1.0) if span else 1.0)
    return first + (last - first) * tf.where(span > 0, tf.minimum(steps / span, 1.0), 1.0)


def fading(first: Any, steps: Any, planned: Any) -> Any:
    """From `first` to 0 over the start of a run; 0 throughout if its length is not `planned`."""
    return 0.0 if planned is None else ramp(first, 0.0, steps, _EARLY_SHARE * planned)
