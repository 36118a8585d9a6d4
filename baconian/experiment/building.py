"""Building a run from a spec or a checkpoint, of the same objects that a script would build."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from baconian.algo.algo import Algo
from baconian.algo.learners.fixed_data_algo import FixedDataAlgo
from baconian.common.error import CheckpointError, InappropriateParameterSetting
from baconian.common.importing import class_reference, import_class
from baconian.common.sample_data import TransitionData
from baconian.config.dict_config import DictConfig
from baconian.config.registry import class_reference_of
from baconian.config.spec import DEFAULT_STEPS, Spec, template_of
from baconian.core.data_set import lacks_an_env
from baconian.core.env import EnvSpec
from baconian.envs.maker import EnvSource
from baconian.envs.vector import VectorEnv
from baconian.experiment.run_data import RunData
from baconian.experiment.run_envs import RunEnvs
from baconian.experiment.spec_agent import training_envs
from baconian.experiment.spec_experiment import SpecExperiment
from baconian.experiment.task_as_model import task_argument, with_task
from baconian.tf.checkpoint import Checkpoint
from baconian.tf.workspace import Workspace

FUNCTIONS = ("reward_func", "terminal_func")


def new_experiment(
    spec: Spec,
    given: RunEnvs,
    device: str,
    supply: Mapping[str, Any],
    spaces: EnvSpec | None = None,
) -> SpecExperiment:
    """`supply` has what no setting can hold: `data`, and arguments for `from_config`.

    A run with no environment has these `spaces`, or else those of its data.
    """
    algo_class = import_class(class_reference_of(spec.algorithm), Algo)
    if spec.config.get("workers", 1) > 1:  # They share the cores.
        spec = spec.with_threads(1)
    own, data = _arguments_for(algo_class, spec, supply), RunData(spec, supply.get("data"))
    found: Any = None
    if given.env is None and lacks_an_env(spec):
        found = data.read(spaces).env_spec
    workspace = Workspace(spec.seed, device, spec.config["threads"])
    envs = training_envs(spec, given.training(spec), found)
    spec = spec.with_settings(num_envs=envs.num_envs)
    try:
        _heed_masks_only_if_taken(algo_class, envs)
        if issubclass(algo_class, FixedDataAlgo) and spec.config["data"]:
            spec = _fitted_to(data.read(envs.env_spec), spec)
        spec = spec.sized_for(envs.env_spec.flat_obs_dim + envs.env_spec.flat_action_dim)
        config = DictConfig.completed(template_of(spec.algorithm), spec.algorithm_settings)
        with workspace.active():
            task = {} if found else task_argument(algo_class, spec, envs)
            algo = algo_class.from_config(envs.env_spec, config, **own, **task)
            spec = spec.with_threads(workspace.threads)
            return _finalised(SpecExperiment(spec, algo, envs, given, data))
    except BaseException:
        envs.close()
        raise


def restored_experiment(
    checkpoint: Checkpoint, given: RunEnvs, device: str, supply: Mapping[str, Any]
) -> SpecExperiment:
    """The run as it was at `checkpoint`. No environment is made until one is needed."""
    spec = spec_of(checkpoint)
    workspace = Workspace(spec.seed if spec else 0, device, spec.config["threads"] if spec else 1)
    arguments = {name: value for name, value in supply.items() if name != "data"}
    with workspace.active():
        algo = algo_of(checkpoint, arguments, given.env)
        spec = spec or Spec.of_script(class_reference(type(algo)), None, DEFAULT_STEPS, 0, {})
        envs = training_envs(spec, given.training(spec), algo.env_spec)
        data = RunData(spec, supply.get("data"))
        experiment = _finalised(SpecExperiment(spec, algo, envs, given, data))
    experiment.restore_from(checkpoint)
    return experiment


def spec_of(checkpoint: Checkpoint) -> Spec | None:
    """One that an algorithm saved by itself has none."""
    return Spec.from_json(checkpoint.info["spec"]) if "spec" in checkpoint.info else None


def algo_of(checkpoint: Checkpoint, supply: Mapping[str, Any], env: EnvSource | None) -> Algo:
    """The checkpoint's algorithm, built in the current workspace and still without values."""
    algo = checkpoint.build(with_task(supply, checkpoint, spec_of(checkpoint), env))
    if not isinstance(algo, Algo):
        raise CheckpointError(
            f"{checkpoint.folder} holds no whole algorithm: use its owner's load method."
        )
    return algo


def _finalised(experiment: SpecExperiment) -> SpecExperiment:
    experiment.agent.algo.init()
    experiment.agent.algo.workspace.graph.finalize()
    return experiment


def _fitted_to(steps: TransitionData, spec: Spec) -> Spec:
    rows = max(len(steps), spec.config["batch_size"])
    fitted = {"gamma": FixedDataAlgo.gamma_for(steps), "replay_size": rows}
    return spec.with_settings(**{k: value for k, value in fitted.items() if k not in spec.config})


def _arguments_for(algo_class: type[Algo], spec: Spec, supply: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `from_config`. A checkpoint asks for a function by a shorter name."""
    arguments = {"network": supply["network"]} if "network" in supply else {}
    for name in FUNCTIONS:
        function = supply.get(name, supply.get(name.removesuffix("_func")))
        if function is not None:
            arguments[name] = function
            if name not in inspect.signature(algo_class.from_config).parameters:
                raise InappropriateParameterSetting(
                    f"{spec.algorithm} takes no {name}: only the algorithms with a model of the "
                    "states do, such as pets."
                )
        elif name in spec.config["supplied"]:
            raise InappropriateParameterSetting(
                f"This run was given a {name}, which cannot be saved. Give it again: {name}=... "
                f"to train, or supply={{{name!r}: ...}} to resume."
            )
    return arguments


def _heed_masks_only_if_taken(algo_class: type[Algo], envs: VectorEnv) -> None:
    if envs.env_spec.has_masks and not algo_class.takes_masks():
        warnings.warn(
            f"The task has action masks, and {algo_class.__name__}.predict takes no "
            "action_mask, so it may choose forbidden actions.",
            stacklevel=4,
        )
        spaces = (envs.env_spec.obs_space, envs.env_spec.action_space)
        envs.read_as(EnvSpec(*spaces), envs.reader.summed)
