"""`baconian.train`, `baconian.resume` and `baconian.load`."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import gymnasium

from baconian.algo.encoders import Network
from baconian.algo.learners.model_based import Reward, Terminal
from baconian.algo.learners.planning_algo import PlanningAlgo
from baconian.common.checks import whole_number
from baconian.common.error import InappropriateParameterSetting
from baconian.common.files import PathLike
from baconian.common.state import Role
from baconian.config.spec import SUPPLIED, OwnEnv, Spec, resolve_spec
from baconian.core.blueprint import unsaved_arguments
from baconian.core.data_set import learns_from_data_alone, takes_data_alone
from baconian.core.env import Env, EnvSpec
from baconian.core.run_folder import CONFIG, STATUS
from baconian.envs.maker import EnvSource
from baconian.envs.registration import lookalike_id
from baconian.experiment.building import FUNCTIONS, new_experiment, restored_experiment
from baconian.experiment.callbacks import Callbacks, as_callbacks
from baconian.experiment.handle import AgentHandle
from baconian.experiment.run_checkpoints import RunCheckpoints, find_checkpoint
from baconian.experiment.run_data import without_frames
from baconian.experiment.run_envs import RunEnvs
from baconian.experiment.spec_experiment import SpecExperiment
from baconian.experiment.trackers import trackers_named, trackers_of
from baconian.experiment.training_folder import TrainingFolder
from baconian.tf.checkpoint import MODEL, Checkpoint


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
    reward_func: Reward = None,
    terminal_func: Terminal = None,
    init_from: PathLike | None = None,
    callbacks: Callbacks = (),
    track: str | Iterable[str] = (),
    device: str = "auto",
    quiet: bool = False,
) -> AgentHandle:
    """Trains an agent, and writes a run folder if `out` is given.

    `spec` is an algorithm's name, a JSON file or `module:Class`. `env` is an id, a gymnasium
    environment or a function that makes one, and `eval_env` is another for the evaluations.
    `config` overrides settings, and `init_from` is a run or checkpoint whose weights and scalers to
    start from. `network` is an encoder of your own: a function of tensors, or a Keras model.
    `reward_func` and `terminal_func` are for an algorithm with a model. `callbacks` watch the run,
    and may end it early. `track` is "wandb", "mlflow" or both.
    """
    callbacks, (config, frames) = as_callbacks(callbacks), without_frames(config)

    def resolved_for(env: EnvSource | None) -> Spec:
        named = env if env is None or isinstance(env, str) else OwnEnv(_lookalike_of(env))
        return resolve_spec(spec, named, steps, seed, config, has_weights=init_from is not None)

    resolved = resolved_for(env)
    if env is None and resolved.env is None:
        _check_needs_no_env(resolved)
        env = resolved.config["eval_env"] if eval_env is None else eval_env  # It has the spaces.
        resolved = resolved.with_settings(eval_episodes=0) if env is None else resolved_for(env)
    if network is not None:
        resolved = _with_supplied_encoder(resolved)
    trackers = trackers_named(track)
    if out is not None:
        TrainingFolder(out).check_unused()
    start = None if init_from is None else find_checkpoint(init_from)

    supply = _given(
        network=network, data=frames, reward_func=reward_func, terminal_func=terminal_func
    )
    needed = {*resolved.config["supplied"], *(name for name in FUNCTIONS if name in supply)}
    if env is not None and learns_from_data_alone(resolved.config):
        needed = needed - {"env"} if isinstance(env, str) else needed | {"env"}
    resolved = resolved.with_settings(supplied=sorted(needed))
    experiment = new_experiment(resolved, RunEnvs(env, eval_env), device, supply, _spaces_of(start))
    with _closed_on_failure(experiment, quiet):
        if start is not None:
            start.restore({MODEL: experiment.agent.algo}, [Role.MODEL])
        experiment.callbacks, experiment.trackers = callbacks, trackers
        experiment.learn_until(resolved.steps, out)
    return AgentHandle(experiment)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _spaces_of(start: Checkpoint | None) -> EnvSpec | None:
    """Weights suit only the range of actions that they learned in, whatever new data covers."""
    if start is None or (spec := start.env_spec) is None:
        return None
    return EnvSpec(spec.obs_space, spec.action_space, spec.has_masks, is_from_data=True)


def _check_needs_no_env(spec: Spec) -> None:
    if learns_from_data_alone(spec.config):
        return
    message = "Give an environment: --env ID, or env=... in Python."
    if takes_data_alone(spec.config):
        message = (
            f"Give {spec.algorithm} an environment with --env ID, or data with --set data=FILE."
        )
    elif spec.config.get("data"):
        message += f" {spec.algorithm} mixes data with its own steps. For data alone, use iql."
    raise InappropriateParameterSetting(message)


def _lookalike_of(env: EnvSource) -> str | None:
    if isinstance(env, Env):
        return env.id_that_makes_it
    return lookalike_id(env) if isinstance(env, gymnasium.Env) else None


def _with_supplied_encoder(spec: Spec) -> Spec:
    if "encoder" not in spec.config:
        raise InappropriateParameterSetting(
            f"{spec.algorithm} takes no network: only the model-free algorithms have an encoder."
        )
    return spec.with_settings(encoder=SUPPLIED)


def resume(
    path: PathLike,
    steps: int | None = None,
    *,
    env: EnvSource | None = None,
    eval_env: EnvSource | None = None,
    device: str = "auto",
    supply: Mapping[str, Any] | None = None,
    callbacks: Callbacks = (),
    track: str | Iterable[str] = (),
    ray: str | None = None,
    quiet: bool = False,
) -> AgentHandle:
    """Carries a run on from its latest checkpoint, to `steps` in all or else to its own total.

    `env`, `eval_env` and `supply` are as for `load`, and `callbacks` as for `train`. The run's
    trackers go on, and `track` adds more. `ray` replaces the run's `ray_address` for this call,
    and "none" leaves it out.
    """
    folder, callbacks = TrainingFolder(path), as_callbacks(callbacks)
    if folder.read_spec().origin == "script":
        how = folder.how_to_resume()
        raise InappropriateParameterSetting(f"A script built {path}. Resume it there: {how}")
    total = None if steps is None else whole_number("steps", steps, minimum=1)
    with folder.locked():
        status = folder.read_status()
        total = total or whole_number(f"steps in {STATUS}", status.get("steps"), minimum=1)
        reopened = _reopened(folder, RunEnvs(env, eval_env), device, supply or {})
        with _closed_on_failure(reopened, quiet) as run:
            done = run.agent.step_count
            if steps is not None and total + run.agent.stride <= done:
                raise InappropriateParameterSetting(
                    f"{path} has already taken {done} steps; steps is the new total, not an "
                    "addition."
                )
            if ray is not None:
                run.agent.move_to_cluster(None if ray.lower() == "none" else ray)
            run.continue_in(folder)
            run.callbacks = callbacks
            trackers = {x.name: x for x in (*trackers_of(folder.path), *trackers_named(track))}
            run.trackers = list(trackers.values())
            if total > done or status.get("status") != "finished":
                run.run_until(total)
    return AgentHandle(run)


def _reopened(
    folder: TrainingFolder, given: RunEnvs, device: str, supply: Mapping[str, Any]
) -> SpecExperiment:
    if checkpoint := RunCheckpoints(folder.path).to_resume_from():
        if isinstance(given.env, str) and (own := folder.read_spec().env):
            # A stretch in an object left the id out, but an id must still be the run's own.
            checkpoint.info["spec"]["env"] = own
        return restored_experiment(checkpoint, given, device, supply)
    spec = resolve_spec(folder.path / CONFIG)  # Stopped before its first checkpoint: start over.
    experiment = new_experiment(spec, given, device, supply)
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
    reward_func: Reward = None,
    terminal_func: Terminal = None,
    quiet: bool = False,
) -> AgentHandle:
    """Opens one checkpoint, or a run's "latest", "best" or given step.

    `env` is for evaluating and training on, in place of the run's own, and `eval_env` for
    evaluating alone. `supply` gives the constructor arguments that cannot be saved, such as
    functions, by name. With `reward_func` or `terminal_func`, a planner aims at a new goal.
    """
    found = find_checkpoint(path, checkpoint)
    is_elsewhere = eval_env is None and found.info.get("spec", {}).get("config", {}).get("eval_env")
    given = RunEnvs(env, env if is_elsewhere else eval_env)
    goal = _given(reward_func=reward_func, terminal_func=terminal_func)
    stored = found.blueprint.get("arguments", {})
    # A function that could not be saved is needed to build the agent. Any other is replaced after.
    needed = {name: each for name, each in goal.items() if unsaved_arguments(stored.get(name))}
    experiment = restored_experiment(found, given, device, {**(supply or {}), **needed})
    with _closed_on_failure(experiment, quiet):
        if goal != needed:
            if not isinstance(algo := experiment.agent.algo, PlanningAlgo):
                raise InappropriateParameterSetting(
                    f"{experiment.spec.algorithm} cannot take a new goal without new training. "
                    "pets, mpc and ilqr can, as they plan through a model of the states."
                )
            algo.aim_at(**goal)
    return AgentHandle(experiment)


@contextlib.contextmanager
def _closed_on_failure(experiment: SpecExperiment, quiet: bool) -> Iterator[SpecExperiment]:
    experiment.quiet = quiet
    try:
        yield experiment
    except BaseException:
        experiment.close()
        raise
