"""A run whose model is its own `TensorEnv`, which no checkpoint can hold."""

import contextlib
import inspect
from collections.abc import Mapping
from typing import Any

from baconian.algo.algo import Algo
from baconian.algo.dynamics.tensor_task import TASK
from baconian.common.error import InappropriateParameterSetting
from baconian.config.spec import Spec
from baconian.core.blueprint import unsaved_arguments
from baconian.envs.finding import is_bare_tensor_env, tensor_env_in
from baconian.envs.layers import innermost
from baconian.envs.maker import EnvSource
from baconian.envs.vector import VectorEnv
from baconian.experiment.run_envs import RunEnvs
from baconian.tf.checkpoint import Checkpoint


def task_argument(algo_class: type[Algo], spec: Spec, envs: VectorEnv) -> dict[str, Any]:
    """For `from_config`. A known task's equations need no environment, but heed no arguments."""
    config = spec.config
    is_known = config.get("task") and not config["env_kwargs"]
    if config.get("model") != "equations" or is_known or not is_bare_tensor_env(envs.instances):
        return {}
    is_taken = TASK in inspect.signature(algo_class.from_config).parameters
    return {TASK: innermost(envs.instances.first_bare)} if is_taken else {}


def with_task(
    supply: Mapping[str, Any], checkpoint: Checkpoint, spec: Spec | None, env: EnvSource | None
) -> dict[str, Any]:
    """`supply`, with any task that the checkpoint needs: `env` if it can be, else the run's own."""
    if spec is None or TASK in supply or TASK not in unsaved_arguments(checkpoint.blueprint):
        return dict(supply)
    for source in (x for x in (env, spec.env) if x is not None):
        with contextlib.ExitStack() as opened:
            task = tensor_env_in(RunEnvs(source).training(spec).bare(spec.seed, opened))
        if task is not None:
            return {**supply, TASK: task}
    if spec.origin == "script":
        return dict(supply)
    raise InappropriateParameterSetting(
        "This run's model is its TensorEnv, which was given as an object or a function. Give it "
        "again: --env ID, or env=... in Python."
    )
