"""The settings that may change during a run, as placeholders in a parameter object."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.common.state import Role
from baconian.config.template import load_template
from baconian.tf.calls import Tensors
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable

Schedules = Sequence[Mapping[str, Any]]


def setting_placeholders(algo: Algo) -> dict[str, tf.Tensor]:
    """A scalar for each number in the template of `algo` that is not fixed."""
    schemas, placeholders = load_template(algo.template or "").settings, {}
    for name in algo.config.changeable():
        kinds = schemas[name].get("type", "")
        if "number" in kinds or "integer" in kinds:
            dtype = tf.float32 if "number" in kinds else tf.int32
            placeholders[name] = tf.compat.v1.placeholder(dtype, [], name)
    return placeholders


def parameters_of(
    algo: Algo,
    variables: Sequence[tf.Variable],
    settings: Tensors,
    read: Collection[str],
    schedules: Schedules | None = None,
) -> ParametersWithTensorflowVariable:
    """It holds the optimisers' `variables`, and those of `settings` that the graph has `read`."""
    bound = {name: x for name, x in settings.items() if name in read and name in algo.config}
    return ParametersWithTensorflowVariable(
        tf_var_list=variables,
        rest_parameters={},
        name=f"{algo.name}_parameters",
        source_config=algo.config,
        to_scheduler_param_tuple=schedules,
        to_ph_parameter_dict=bound,
        variable_role=Role.LEARNER,
    )
