"""`baconian.train`, `baconian.resume` and `baconian.load`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium

from baconian.algo.encoders import SUPPLIED, Network
from baconian.common.checks import whole_number
from baconian.common.error import InappropriateParameterSetting
from baconian.common.files import PathLike
from baconian.common.state import Role
from baconian.config.spec import OwnEnv, Spec, resolve_spec
from baconian.core.env import Env
from baconian.core.run_folder import CONFIG, STATUS, RunFolder
from baconian.envs.maker import EnvSource
from baconian.envs.registration import lookalike_id
from baconian.experiment.callbacks import Callbacks, as_callbacks
from baconian.experiment.handle import AgentHandle
from baconian.experiment.run_checkpoints import RunCheckpoints, find_checkpoint
from baconian.experiment.run_envs import RunEnvs
from baconian.experiment.spec_experiment import SpecExperiment
from baconian.tf.checkpoint import MODEL


def train(
    spec: PathLike,
    env: EnvSource | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    config: Mapping[str, Any] | None = None,
    *,
    eval_env: EnvSource | None = None,
    network: Network | None = None,
    init_from: PathLike | None = None,
    callbacks: Callbacks = (),
    device: str = "auto",
    quiet: bool = False,
) -> AgentHandle:
    """Trains an agent, and writes a run folder if `out` is given.

    `spec` is an algorithm's name, a JSON file or `module:Class`. `env` is an id, a gymnasium
    environment or a function that makes one, and `eval_env` is another for the evaluations.
    `config` overrides settings, and `init_from` is a run or checkpoint whose weights and scalers to
    start from. `network` is an encoder of your own: a function of tensors, or a Keras model.
    `callbacks` watch the run, and may end it early.
    """
    callbacks = as_callbacks(callbacks)
    named = env if env is None or isinstance(env, str) else OwnEnv(_lookalike_of(env))
    resolved = resolve_spec(spec, named, steps, seed, config, has_weights=init_from is not None)
    if network is not None:
        resolved = _with_supplied_encoder(resolved)
    if env is None and resolved.env is None:
        raise InappropriateParameterSetting("Give an environment: --env ID, or env=... in Python.")
    if out is not None:
        RunFolder(out).check_unused()
    start = None if init_from is None else find_checkpoint(init_from)

    experiment = SpecExperiment.new(resolved, RunEnvs(env, eval_env), device, network)
    with _closed_on_failure(experiment, quiet):
        if start is not None:
            start.restore({MODEL: experiment.agent.algo}, [Role.MODEL])
        experiment.callbacks = callbacks
        experiment.learn_until(resolved.steps, out)
    return AgentHandle(experiment)


def _lookalike_of(env: EnvSource) -> str | None:
    if isinstance(env, Env):
        return env.id_that_makes_it
    return lookalike_id(env) if isinstance(env, gymnasium.Env) else None


def _with_supplied_encoder(spec: Spec) -> Spec:
    if "encoder" not in spec.config:
        raise InappropriateParameterSetting(
            f"{spec.algorithm} takes no network: only the model-free algorithms have an encoder."
        )
    return dataclasses.replace(spec, config={**spec.config, "encoder": SUPPLIED})


def resume(
    path: PathLike,
    steps: int | None = None,
    *,
    env: EnvSource | None = None,
    eval_env: EnvSource | None = None,
    device: str = "auto",
    supply: Mapping[str, Any] | None = None,
    callbacks: Callbacks = (),
    quiet: bool = False,
) -> AgentHandle:
    """Carries a run on from its latest checkpoint, to `steps` in all or else to its own total.

    `env`, `eval_env` and `supply` are as for `load`, and `callbacks` as for `train`.
    """
    folder, callbacks = RunFolder(path), as_callbacks(callbacks)
    if folder.read_spec().origin == "script":
        how = folder.how_to_resume()
        raise InappropriateParameterSetting(f"A script built {path}. Resume it there: {how}")
    total = None if steps is None else whole_number("steps", steps, minimum=1)
    with folder.locked():
        status = folder.read_status()
        total = total or whole_number(f"steps in {STATUS}", status.get("steps"), minimum=1)
        reopened = _reopened(folder, RunEnvs(env, eval_env), device, dict(supply or {}))
        with _closed_on_failure(reopened, quiet) as run:
            done = run.agent.step_count
            if steps is not None and total + run.agent.stride <= done:
                raise InappropriateParameterSetting(
                    f"{path} has already taken {done} steps; steps is the new total, not an "
                    "addition."
                )
            run.continue_in(folder)
            run.callbacks = callbacks
            if total > done or status.get("status") != "finished":
                run.run_until(total)
    return AgentHandle(run)


def _reopened(
    folder: RunFolder, given: RunEnvs, device: str, supply: dict[str, Any]
) -> SpecExperiment:
    if checkpoint := RunCheckpoints(folder.path).to_resume_from():
        if isinstance(given.env, str) and (own := folder.read_spec().env):
            # A stretch in an object left the id out, but an id must still be the run's own.
            checkpoint.info["spec"]["env"] = own
        return SpecExperiment.restored(checkpoint, given, device, supply)
    spec = resolve_spec(folder.path / CONFIG)  # Stopped before its first checkpoint: start over.
    experiment = SpecExperiment.new(spec, given, device, supply.get("network"))
    experiment.agent.algo.planned_steps = spec.steps
    return experiment


def load(
    path: PathLike,
    checkpoint: str | int = "latest",
    *,
    env: EnvSource | None = None,
    eval_env: EnvSource | None = None,
    device: str = "auto",
    supply: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> AgentHandle:
    """Opens one checkpoint, or a run's "latest", "best" or given step.

    `env` is for evaluating and training on, in place of the run's own, and `eval_env` for
    evaluating alone. `supply` gives the constructor arguments that cannot be saved, such as
    functions, by name.
    """
    found = find_checkpoint(path, checkpoint)
    is_elsewhere = eval_env is None and found.info.get("spec", {}).get("config", {}).get("eval_env")
    given = RunEnvs(env, env if is_elsewhere else eval_env)
    experiment = SpecExperiment.restored(found, given, device, dict(supply or {}))
    experiment.quiet = quiet
    return AgentHandle(experiment)


@contextlib.contextmanager
def _closed_on_failure(experiment: SpecExperiment, quiet: bool) -> Iterator[SpecExperiment]:
    experiment.quiet = quiet
    try:
        yield experiment
    except BaseException:
        experiment.close()
        raise
