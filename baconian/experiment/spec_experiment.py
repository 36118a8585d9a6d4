"""The agent, flow and experiment that a spec describes: the same ones that a script would build."""

import contextlib
import dataclasses
import inspect
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

from baconian.algo.algo import Algo
from baconian.algo.learners.fixed_data_algo import FixedDataAlgo
from baconian.common.error import (
    CheckpointError,
    InappropriateParameterSetting,
    UsageError,
    WorkerError,
)
from baconian.common.files import PathLike
from baconian.common.importing import class_reference, import_class
from baconian.common.sample_data import TransitionData
from baconian.common.score import Aim
from baconian.common.seeding import derive_seed
from baconian.common.state import Parts
from baconian.common.stop_signals import DeferredStop
from baconian.config.dict_config import DictConfig
from baconian.config.registry import class_reference_of
from baconian.config.spec import DEFAULT_STEPS, Spec, template_of
from baconian.core.blueprint import to_blueprint
from baconian.core.data_set import learns_from_data_alone
from baconian.core.env import EnvSpec
from baconian.core.run_folder import RunFolder
from baconian.envs.maker import EnvSource
from baconian.envs.sampler import SamplingPaused
from baconian.envs.vector import VectorEnv
from baconian.envs.viewer import Viewer
from baconian.experiment.experiment import STEP_LIMIT, Experiment
from baconian.experiment.leader import Leader
from baconian.experiment.monitor import Monitor
from baconian.experiment.reviewing import Review, Reviewer
from baconian.experiment.run_checkpoints import RunCheckpoints
from baconian.experiment.run_data import RunData
from baconian.experiment.run_envs import RunEnvs
from baconian.experiment.spec_agent import SpecAgent, training_envs
from baconian.experiment.spec_flow import SpecFlow
from baconian.experiment.task_as_model import task_argument, with_task
from baconian.experiment.trackers import Tracker, tracking
from baconian.tf.checkpoint import MODEL, Checkpoint, write_checkpoint
from baconian.tf.workspace import Workspace

FUNCTIONS = ("reward_func", "terminal_func")
_MOST_CUT_STEPS = 100_000
"""A run's evaluation ends once episodes that never end have taken this many steps."""


class SpecExperiment(Experiment):
    """Follows the algorithm's sampling plan, and ends each stretch with an evaluation.

    Between stretches its algorithm has the status TEST, so that using it moves no training stream.
    """

    agent: SpecAgent
    flow: SpecFlow
    _stop: DeferredStop

    def __init__(
        self, spec: Spec, algo: Algo, envs: VectorEnv, given: RunEnvs, data: RunData
    ) -> None:
        kind = Leader if algo.exchange.workers > 1 else SpecAgent
        agent = kind(spec, algo, envs, given.evaluating(spec, envs))
        super().__init__("experiment", agent, envs, SpecFlow(agent, self._evaluate))
        self._spec, self._given, self._data = spec, given, data
        self.trackers: list[Tracker] = []
        self._reviewer: Reviewer | None = None
        self._last_review: Review | None = None
        if algo.data_set and spec.origin != "script":
            algo.data_set.load = lambda: data.take(algo.env_spec)
        if algo.data_set and algo.data_set.is_reviewed:
            self._reviewer = Reviewer(algo, algo.data_set, spec.config, spec.seed)

    @classmethod
    def new(
        cls,
        spec: Spec,
        given: RunEnvs,
        device: str,
        supply: Mapping[str, Any],
        spaces: EnvSpec | None = None,
    ) -> Self:
        """`supply` has what no setting can hold: `data`, and arguments for `from_config`.

        A run with no environment has these `spaces`, or else those of its data.
        """
        algo_class = import_class(class_reference_of(spec.algorithm), Algo)
        if spec.config.get("workers", 1) > 1:  # They share the cores.
            spec = spec.with_threads(1)
        own, data = _arguments_for(algo_class, spec, supply), RunData(spec, supply.get("data"))
        has_env = given.env is not None or spec.env is not None or "env" in spec.config["supplied"]
        found: Any = None
        if not has_env and learns_from_data_alone(spec.config):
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
                return cls(spec, algo, envs, given, data)._finalised()
        except BaseException:
            envs.close()
            raise

    @classmethod
    def restored(
        cls, checkpoint: Checkpoint, given: RunEnvs, device: str, supply: dict[str, object]
    ) -> Self:
        """The run as it was at `checkpoint`. No environment is made until one is needed."""
        spec = Spec.from_json(checkpoint.info["spec"]) if "spec" in checkpoint.info else None
        workspace = Workspace(
            spec.seed if spec else 0, device, spec.config["threads"] if spec else 1
        )
        frames = supply.pop("data", None)
        with workspace.active():
            algo = algo_of(checkpoint, with_task(supply, checkpoint, spec, given.env))
            spec = spec or Spec.of_script(class_reference(type(algo)), None, DEFAULT_STEPS, 0, {})
            envs = training_envs(spec, given.training(spec), algo.env_spec)
            experiment = cls(spec, algo, envs, given, RunData(spec, frames))._finalised()

        if spec.origin == "script":
            experiment._take_over_from_script(checkpoint)
        else:
            experiment._restore(checkpoint, experiment.declare_state())
        algo.set_status("TEST")
        return experiment

    @property
    def spec(self) -> Spec:
        return self._spec

    def init(self) -> None:
        """Leaves the environments to `run_until`, which makes only those that are needed."""
        self.agent.init()
        self.set_status("INITED")

    def learn_until(self, step: int, out: PathLike | None = None) -> None:
        """`run_until`, with a warning if that made no update."""
        updates = self.TOTAL_AGENT_UPDATE_COUNT()
        self.run_until(step, out)
        if self.TOTAL_AGENT_UPDATE_COUNT() == updates:
            warnings.warn("Too few steps for an update: nothing was learned.", stacklevel=3)

    def prepare_for(self, step: int) -> None:
        """Raises if training up to `step` could not begin."""
        self.agent.algo.workspace.check_open()
        self.flow.end_point = {STEP_LIMIT: step}
        self.agent.train_envs.heed_changes()
        if self.agent.plan.takes_steps:
            self.agent.train_envs.init()
        self._check_ready()

    def run_until(self, step: int, out: PathLike | None = None) -> None:
        """Trains up to `step`. With `out`, the run moves to that new folder first."""
        if self.agent.is_being_looked_at:
            raise UsageError("An agent cannot learn from inside its own callback or environment.")
        self.prepare_for(step)
        stays_in_folder = self._folder is not None and out is None
        self._spec = (self._given.continuing if stays_in_folder else self._given.naming)(self._spec)
        if out is not None:
            self._move_to(RunFolder(out), step)
        try:
            self._run_stretch()
        finally:
            self.agent.algo.set_status("TEST")
            self.agent.train_envs.note_how_it_stands()

    def test_envs(
        self, source: EnvSource | None = None, viewer: Viewer | None = None
    ) -> contextlib.AbstractContextManager[VectorEnv]:
        """`source`, or else where the run evaluates, with the run's set-up."""
        if source is None and viewer is None:
            return contextlib.nullcontext(self.agent.test_envs)
        return self._given.evaluating(self._spec, self.agent.train_envs, source, viewer)

    def review(self) -> Review:
        if self._reviewer is None:
            raise UsageError(
                "Only a policy that learned from data with no environment has a review. Use "
                "evaluate."
            )
        return self._reviewer.review()

    def declare_state(self) -> Parts:
        review = {"review": self._reviewer} if self._reviewer else {}
        return {**super().declare_state(), **review}

    def continue_in(self, folder: RunFolder) -> None:
        """Takes `folder` as this run's own."""
        self._folder = folder

    def save(self, path: PathLike) -> None:
        write_checkpoint(path, self.declare_state(), self._checkpoint_info())

    def close(self) -> None:
        self.agent.test_envs.close()
        self.agent.train_envs.close()
        self.agent.algo.workspace.close()

    def _check_ready(self) -> None:
        _check_aim(self._spec)
        super()._check_ready()
        self.agent.check_ready()
        self._say("\n".join(self._data.notes))
        self._data.notes = []

    def _say(self, text: object) -> None:
        if text and not self.quiet:
            print(text, file=sys.stderr)

    @contextlib.contextmanager
    def _watched_by(self, monitor: Monitor) -> Iterator[None]:
        self._last_review = None
        if self.trackers:
            self._say(f"Sending progress to {' and '.join(each.name for each in self.trackers)}.")
        if reviewer := self._reviewer:
            monitor.more_figures = lambda: (self._last_review or reviewer.review(False)).figures()
        with tracking(self.trackers, self._spec, self.out) as send, monitor.watching(self.flow):
            monitor.row_listeners.append(send)
            yield
        self._say(self._last_review)

    def _open_test_envs(self) -> None:
        if self.spec.config["eval_episodes"]:
            super()._open_test_envs()

    def _restore(self, checkpoint: Checkpoint, parts: Parts) -> None:
        super()._restore(checkpoint, parts)
        if not checkpoint.has_bulk:
            self.agent.samples_lost_at = checkpoint.step

    def _launch(self, stop: DeferredStop) -> None:
        self._stop = stop
        if not isinstance(self.agent, Leader):
            super()._launch(stop)
            return
        try:
            with self.agent.leading(self.flow.limits[STEP_LIMIT]):
                super()._launch(stop)
        except WorkerError as error:
            if stop.is_asked:  # A scheduler signals all of a job's processes at once.
                print(f"{error} {self._way_on()}", file=sys.stderr)
                raise KeyboardInterrupt from None
            raise

    def _move_to(self, folder: RunFolder, total: int) -> None:
        spec = self._spec
        if self.agent.step_count or spec.origin == "script":
            spec = dataclasses.replace(spec, steps=total, origin="checkpoint")
        info = self._checkpoint_info() | {"spec": spec.to_json(), "unlogged": None}

        def save_start() -> None:
            if spec.origin != "spec":  # Its config could not start it over, so resuming needs this.
                RunCheckpoints(folder.path).save(self.declare_state(), info, keep_periodic=0)

        algo = self.agent.algo
        folder.create(spec, algo.workspace.device, to_blueprint(algo), save_start)
        self._spec, self._folder, self._unlogged = spec, folder, None

    def _take_over_from_script(self, checkpoint: Checkpoint) -> None:
        """Restores all but the script's own flow and test environments, which ours replace."""
        agent_parts = self.agent.declare_state() if checkpoint.holds("agent") else {}
        parts = {f"agent/{name}": p for name, p in agent_parts.items() if name != "test_envs"}
        self._restore(checkpoint, {MODEL: self.agent.algo, **parts})
        self.agent.train_envs.step_count = self.agent.algo.exchange.share_of(checkpoint.step)
        self.flow.restart_timers()

    def _finalised(self) -> Self:
        self.agent.algo.init()
        self.agent.algo.workspace.graph.finalize()
        return self

    def _evaluate(self) -> None:
        # The same starting states each time, so that the best checkpoint is not the luckiest.
        seed = derive_seed(self.spec.seed, "evaluation during training")
        # Its seed makes it repeatable, so a stop need not wait for it.
        with self.agent.pausing_tests(lambda: self._stop.is_asked):
            settings = self.spec.config
            most_cuts = math.ceil(_MOST_CUT_STEPS / settings["eval_episode_limit"])
            self.agent.evaluate(settings["eval_episodes"], seed=seed, most_cuts=most_cuts)

    def _conclude(self, monitor: Monitor) -> None:
        if self._reviewer:
            self._last_review = self.review()
        if monitor.present_evaluation is None and self.spec.config["eval_episodes"]:
            with contextlib.suppress(SamplingPaused):
                self._evaluate()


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


def _check_aim(spec: Spec) -> None:
    aim = Aim.of(spec.config)
    if aim.metric is None and aim.is_low_good:
        raise InappropriateParameterSetting("best_direction has no use without a best_metric.")
    if aim.metric is not None and not spec.config["eval_episodes"]:
        raise InappropriateParameterSetting(
            "best_metric is read from evaluations, so it needs eval_episodes of at least 1."
        )


def algo_of(checkpoint: Checkpoint, supply: dict[str, object]) -> Algo:
    """The checkpoint's algorithm, built in the current workspace and still without values."""
    algo = checkpoint.build(supply)
    if not isinstance(algo, Algo):
        raise CheckpointError(
            f"{checkpoint.folder} holds no whole algorithm: use its owner's load method."
        )
    return algo
