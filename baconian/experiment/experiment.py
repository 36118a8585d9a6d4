"""An agent and a flow, run with logs and checkpoints."""

import contextlib
import dataclasses
import math
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baconian.common.checks import typechecked
from baconian.common.error import FolderInUseError, InappropriateParameterSetting, UsageError
from baconian.common.files import PathLike
from baconian.common.garbage import collecting_only_new_objects
from baconian.common.importing import class_reference
from baconian.common.state import Parts
from baconian.common.stop_signals import DeferredStop
from baconian.config.dict_config import DictConfig
from baconian.config.global_config import GlobalConfig
from baconian.config.spec import DEFAULT_STEPS, Spec
from baconian.core.basic import Basic
from baconian.core.blueprint import to_blueprint
from baconian.core.console import reset_logging
from baconian.core.env import Env
from baconian.core.logger import Logger
from baconian.core.parameters import check_schedules
from baconian.core.run_folder import unused_folder
from baconian.envs.borrowing import around
from baconian.envs.generators import keeping_spare_normal
from baconian.envs.vector import VectorEnv
from baconian.experiment.agent import Agent
from baconian.experiment.callbacks import RunControl, as_callbacks, calling_back, tell
from baconian.experiment.flow import Flow
from baconian.experiment.monitor import Monitor, Unlogged
from baconian.experiment.pausing import launch_until
from baconian.experiment.run_checkpoints import RunCheckpoints
from baconian.experiment.training_folder import TrainingFolder
from baconian.tf.checkpoint import MODEL, Checkpoint
from baconian.tf.workspace import leave_global_graph

STEP_LIMIT = "TOTAL_REAL_STEP_COUNT"
"""The counter at whose limit a flow stops in mid-sample, rather than after its pass."""

_STEP_COUNTERS = (STEP_LIMIT, "TOTAL_ENV_STEP_TRAIN_SAMPLE_COUNT", "TOTAL_AGENT_TRAIN_SAMPLE_COUNT")


class Experiment(Basic):
    """Runs `flow`, and writes a run folder at `out`.

    By default that is `GlobalConfig().DEFAULT_LOG_PATH`, with a number added if it holds a run.
    """

    STATUS_LIST = ("CREATED", "INITED", "RUNNING", "FINISHED", "CORRUPTED")
    INIT_STATUS = "CREATED"

    _spec: Spec

    @typechecked
    def __init__(
        self,
        name: str,
        agent: Agent,
        env: Env | VectorEnv,
        flow: Flow,
        *,
        out: PathLike | None = None,
        quiet: bool = False,
        callbacks: Any = (),
    ) -> None:
        super().__init__(name)
        self.agent, self.env, self.flow = agent, env, flow
        self.quiet, self.callbacks = quiet, as_callbacks(callbacks)
        self._control = RunControl(agent)
        self._requested_out = out
        self._folder: TrainingFolder | None = None  # Only once it is known to be this run's.
        self._has_lost_bulk = False
        self._unlogged: Unlogged | None = None
        self._register_counters()

    @property
    def out(self) -> Path | None:
        """The run folder, once there is one."""
        return self._folder.path if self._folder else None

    def TOTAL_REAL_STEP_COUNT(self) -> int:
        return self.agent.step_count

    def TOTAL_AGENT_TRAIN_SAMPLE_COUNT(self) -> int:
        return self.agent.get_count("predict_counter", "TRAIN")

    def TOTAL_AGENT_TEST_SAMPLE_COUNT(self) -> int:
        return self.agent.get_count("predict_counter", "TEST")

    def TOTAL_AGENT_TRAIN_SAMPLE_FUNC_COUNT(self) -> int:
        return self.agent.get_count("sample_counter", "TRAIN")

    def TOTAL_AGENT_UPDATE_COUNT(self) -> int:
        return self.agent.get_count("update_counter", "TRAIN")

    def TOTAL_ENV_STEP_TRAIN_SAMPLE_COUNT(self) -> int:
        return self.agent.train_envs.get_count("step", "TRAIN")

    def TOTAL_ENV_STEP_TEST_SAMPLE_COUNT(self) -> int:
        all_envs = {self.agent.train_envs, self.agent.test_envs}
        return sum(envs.get_count("step", "TEST") for envs in all_envs)

    def init(self) -> None:
        self.agent.init()
        self.env.init()
        self.set_status("INITED")

    def run(self, resume: bool = False) -> None:
        """Runs the flow to its end. With `resume`, goes on from the folder's latest checkpoint.

        However it ends, an open `Logger` is written and closed, and then names are free again.
        """
        self._check_ready()
        if self._folder is None:
            self._spec = self._describe_script()
            self._folder = self._open_folder(resume)
        with self._folder.locked(), self._records_written(), GlobalConfig().frozen():
            if resume and (checkpoint := RunCheckpoints(self._folder.path).to_resume_from()):
                self.agent.algo.init()
                self._restore(checkpoint, self.declare_state())
                check_schedules(self.agent.algo.declare_state())
            try:
                self._run_stretch()
            except BaseException as error:
                if error is not self.flow.failure:
                    raise

    def declare_state(self) -> Parts:
        return {MODEL: self.agent.algo, "agent": self.agent, "flow": self.flow}

    @property
    def _total(self) -> int | None:
        is_open = self.flow.has_own_rule and self.flow.end_point is None
        limits = {} if is_open else self.flow.limits
        return next((int(limits[name]) for name in _STEP_COUNTERS if name in limits), None)

    @contextlib.contextmanager
    def _records_written(self) -> Iterator[None]:
        try:
            yield
        finally:
            if Logger().inited_flag:
                workspace = self.agent.algo.workspace
                Logger().include(*workspace.scope.objects.values(), self.env)
                reset_logging()
                if not workspace.graph.finalized:
                    workspace.release_names()
                leave_global_graph(workspace)

    def _register_counters(self) -> None:
        for name in dir(Experiment):
            if name.startswith("TOTAL_"):
                self.flow.collector.bind(name, getattr(self, name))

    def _check_ready(self) -> None:
        """Finds what can go wrong before a folder is made."""
        self._register_counters()  # Another experiment in this graph may have taken the names.
        self.flow.check_end_point()
        check_schedules(self.agent.algo.declare_state())
        self._open_test_envs()
        self.agent.algo.last_step = self._total
        self.agent.algo.meet_task(self.agent.train_envs)
        self.agent.algo.prepare_to_train()

    def _open_test_envs(self) -> None:
        self.agent.test_envs.init()

    def _describe_script(self) -> Spec:
        algo, envs = self.agent.algo, self.agent.train_envs
        config = getattr(algo, "config", None)
        settings = config.config_dict if isinstance(config, DictConfig) else {}
        return Spec.of_script(
            class_reference(type(algo)),
            envs.env_id,
            self._total or DEFAULT_STEPS,
            algo.workspace.scope.seed,
            {**settings, "num_envs": envs.num_envs, "threads": algo.workspace.threads},
        )

    def _open_folder(self, resume: bool) -> TrainingFolder:
        folder = TrainingFolder(self._requested_out or _default_folder(resume))
        if resume and folder.taken_names():
            self._spec = folder.read_spec()
        else:
            algo = self.agent.algo
            folder.create(self._spec, algo.workspace.device, to_blueprint(algo))
        return folder

    def _restore(self, checkpoint: Checkpoint, parts: Parts) -> None:
        around(self.agent.env)  # A seed that the script set must not undo the restore.
        checkpoint.restore(parts)
        self._has_lost_bulk = not checkpoint.has_bulk
        unlogged = checkpoint.info.get("unlogged")
        self._unlogged = unlogged and Unlogged(**unlogged)

    def _run_stretch(self) -> None:
        """Runs until the end point or a stop signal, and leaves a checkpoint either way."""
        with (
            DeferredStop() as stop,
            self._writing(),
            self._failure_reported(),
            keeping_spare_normal(),
            collecting_only_new_objects(),
            self.agent.turns.taken(),
            self.agent.onlookers.all_other_threads(),
        ):
            self._report("running", steps=self._total, error=None)
            self._unlogged = self._unlogged or Unlogged(self.agent.step_count)
            settings = (self._spec, self.out, self._save, self._total, self.quiet)
            monitor = Monitor(self.agent, *settings, self._unlogged)
            self._control = RunControl(self.agent)
            with self._watched_by(monitor), calling_back(self.callbacks, self._control):
                self._launch(stop)
                if not stop.is_asked:
                    self._conclude(monitor)
                is_stopped = stop.is_asked
                monitor.finish(is_stopped)
            self.set_status("FINISHED")
            self._report("stopped" if is_stopped else "finished")
            if is_stopped and self._folder:
                how = self._folder.how_to_resume()
                with contextlib.suppress(OSError):  # The terminal may have closed.
                    print(f"Saved step {self.agent.step_count}. To go on: {how}", file=sys.stderr)

    def _watched_by(self, monitor: Monitor) -> contextlib.AbstractContextManager[None]:
        return monitor.watching(self.flow)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Holds the folder's lock. Between two stretches, another process may have had it."""
        if self._folder is None:
            yield
            return
        with self._folder.locked():
            newest = max(RunCheckpoints(self._folder.path).paths(), default=0)
            if newest > self.agent.step_count:
                raise FolderInUseError(
                    f"{self._folder.shown} has gone on to step {newest} without this agent. Go on "
                    f"from there: {self._folder.how_to_resume()}"
                )
            yield

    def _launch(self, stop: DeferredStop) -> None:
        agent, limit = self.agent, self.flow.limits.get(STEP_LIMIT, math.inf)
        if self._has_lost_bulk:
            self._has_lost_bulk = False
            warnings.warn(
                "This checkpoint no longer holds its stored samples and running episodes, so "
                "training warms up again before it updates.",
                stacklevel=1,
            )
        agent.algo.planned_steps = agent.algo.planned_steps or self._total
        if self.get_status()["status"] == "CREATED":
            self.init()
        self.set_status("RUNNING")

        def should_stop() -> bool:
            agent.turns.give_way()  # Between two steps, as for a callback.
            return self._control.is_finishing or stop.is_asked

        launch_until(self.flow, agent, limit, should_stop)
        if self.flow.failure is not None:
            raise self.flow.failure  # The pass is unfinished, and so must not be saved.

    def _conclude(self, monitor: Monitor) -> None:
        """What a subclass does once the flow has ended, before the last checkpoint."""

    def _checkpoint_info(self) -> dict[str, Any]:
        unlogged = self._unlogged and dataclasses.asdict(self._unlogged)
        return {"step": self.agent.step_count, "spec": self._spec.to_json(), "unlogged": unlogged}

    def _save(self, **info: Any) -> None:
        if self._folder:
            path = RunCheckpoints(self._folder.path).save(
                self.declare_state(),
                self._checkpoint_info() | info,
                self._spec.config["keep_checkpoints"],
            )
            tell(self.callbacks, self._control, "on_checkpoint", path)

    def _report(self, status: str, **details: Any) -> None:
        if self._folder:
            self._folder.update_status(status=status, **details)

    @contextlib.contextmanager
    def _failure_reported(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.set_status("CORRUPTED")
            status = "failed" if isinstance(error, Exception) else "stopped"
            if isinstance(error, Exception):
                error.add_note(self._way_on())
            with contextlib.suppress(OSError, UsageError):  # The first fault is the one to report.
                self._report(status, error=f"At step {self.agent.step_count}: {error!r}")
            raise

    def _way_on(self) -> str:
        where = f"The run stopped at step {self.agent.step_count}."
        if self._folder is None:
            return where
        saved = max(RunCheckpoints(self._folder.path).paths(), default=0)
        return f"{where} To go on from step {saved}: {self._folder.how_to_resume()}"


def _default_folder(resume: bool) -> PathLike:
    base = GlobalConfig().DEFAULT_LOG_PATH
    if not resume:
        return unused_folder(base)
    if TrainingFolder(f"{Path(base)}-2").taken_names():
        raise InappropriateParameterSetting(
            f"{base} has numbered runs beside it. Say which to resume: Experiment(..., out=...)."
        )
    return base
