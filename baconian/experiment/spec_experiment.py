"""The experiment of a run that a spec describes."""

import contextlib
import dataclasses
import math
import sys
import warnings
from collections.abc import Iterator

from baconian.algo.algo import Algo
from baconian.common.error import InappropriateParameterSetting, UsageError, WorkerError
from baconian.common.files import PathLike
from baconian.common.score import Aim
from baconian.common.seeding import derive_seed
from baconian.common.state import Parts
from baconian.common.stop_signals import DeferredStop
from baconian.config.spec import Spec
from baconian.core.blueprint import to_blueprint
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
from baconian.experiment.spec_agent import SpecAgent
from baconian.experiment.spec_flow import SpecFlow
from baconian.experiment.trackers import Tracker, tracking
from baconian.experiment.training_folder import TrainingFolder
from baconian.tf.checkpoint import MODEL, Checkpoint, write_checkpoint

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
            self._move_to(TrainingFolder(out), step)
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

    def restore_from(self, checkpoint: Checkpoint) -> None:
        """Of a script's run, it leaves out the flow and test environments, which ours replace."""
        agent = self.agent
        if self._spec.origin != "script":
            self._restore(checkpoint, self.declare_state())
        else:
            own = agent.declare_state() if checkpoint.holds("agent") else {}
            parts = {f"agent/{name}": part for name, part in own.items() if name != "test_envs"}
            self._restore(checkpoint, {MODEL: agent.algo, **parts})
            agent.train_envs.step_count = agent.algo.exchange.share_of(checkpoint.step)
            self.flow.restart_timers()
        agent.algo.set_status("TEST")

    def continue_in(self, folder: TrainingFolder) -> None:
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

    def _move_to(self, folder: TrainingFolder, total: int) -> None:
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


def _check_aim(spec: Spec) -> None:
    aim = Aim.of(spec.config)
    if aim.metric is None and aim.is_low_good:
        raise InappropriateParameterSetting("best_direction has no use without a best_metric.")
    if aim.metric is not None and not spec.config["eval_episodes"]:
        raise InappropriateParameterSetting(
            "best_metric is read from evaluations, so it needs eval_episodes of at least 1."
        )
