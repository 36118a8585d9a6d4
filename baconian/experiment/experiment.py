"""An agent and a flow, run with logs and checkpoints."""

import contextlib
import math
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.files import PathLike
from baconian.common.importing import class_reference
from baconian.common.state import Parts
from baconian.config.dict_config import DictConfig
from baconian.config.global_config import GlobalConfig
from baconian.config.spec import DEFAULT_STEPS, Spec
from baconian.core.basic import Basic
from baconian.core.env import Env
from baconian.envs.vector import VectorEnv
from baconian.experiment.agent import Agent
from baconian.experiment.flow import Flow
from baconian.experiment.monitor import Monitor
from baconian.experiment.run_checkpoints import RunCheckpoints, find_checkpoint
from baconian.experiment.run_folder import RunFolder, unused_folder
from baconian.experiment.stop_signals import DeferredStop
from baconian.tf.checkpoint import MODEL, Checkpoint

STEP_LIMIT = "TOTAL_REAL_STEP_COUNT"
"""The counter at whose limit a flow stops in mid-sample, rather than after its pass."""

_STEP_COUNTERS = (STEP_LIMIT, "TOTAL_ENV_STEP_TRAIN_SAMPLE_COUNT", "TOTAL_AGENT_TRAIN_SAMPLE_COUNT")


class Experiment(Basic):
    """Runs `flow`, and writes a run folder at `out`.

    By default that is `GlobalConfig().DEFAULT_LOG_PATH`, with a number added if it holds a run.
    """

    STATUS_LIST = ("CREATED", "INITED", "RUNNING", "FINISHED", "CORRUPTED")
    INIT_STATUS = "CREATED"

    @typechecked
    def __init__(
        self,
        name: str,
        agent: Agent,
        env: Env | VectorEnv,
        flow: Flow,
        tuner: None = None,
        register_default_global_status: bool = True,
        *,
        out: PathLike | None = None,
        quiet: bool = False,
    ) -> None:
        super().__init__(name)
        self.agent, self.env, self.flow, self.tuner = agent, env, flow, tuner
        self.quiet = quiet
        self._folder = None if out is None else RunFolder(out)
        self._owns_folder = False
        self._spec: Spec | None = None
        self._has_lost_bulk = False
        if register_default_global_status:
            for counter in dir(Experiment):
                if counter.startswith("TOTAL_"):
                    flow.collector.bind(counter, getattr(self, counter))

    @property
    def out(self) -> Path | None:
        """The run folder, once it is known."""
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
        """Runs the flow to its end. With `resume`, goes on from the folder's latest checkpoint."""
        if not self.flow.limits and type(self.flow)._is_ended is Flow._is_ended:
            raise InappropriateParameterSetting("The flow's end point sets no limit.")
        self.agent.test_envs.init()  # If it cannot be made, say so before any training.
        self._open_folder(resume)
        with DeferredStop() as stop, self._status_kept():
            monitor = Monitor(self.agent, self.spec, self.out, self._save, self._total, self.quiet)
            with monitor.watching(self.flow):
                self._launch(stop)
                if stop.received is None:
                    self._conclude(monitor)
                monitor.finish()
            self._report("finished" if stop.received is None else "stopped")

    @property
    def spec(self) -> Spec:
        """What `config.json` says of this run."""
        if self._spec is not None:
            return self._spec
        algo, envs = self.agent.algo, self.agent.train_envs
        config = getattr(algo, "config", None)
        settings = config.config_dict if isinstance(config, DictConfig) else {}
        return Spec.of_script(
            class_reference(type(algo)),
            envs.env_id,
            self._total or DEFAULT_STEPS,
            algo.workspace.scope.seed,
            {**settings, "num_envs": envs.num_envs},
        )

    def checkpoint_info(self) -> dict[str, Any]:
        return {"step": self.agent.step_count, "spec": self.spec.to_json()}

    def declare_state(self) -> Parts:
        return {MODEL: self.agent.algo, "agent": self.agent, "flow": self.flow}

    @property
    def _total(self) -> int | None:
        limits = self.flow.limits
        return next((int(limits[name]) for name in _STEP_COUNTERS if name in limits), None)

    def _default_folder(self, resume: bool) -> RunFolder | None:
        base = GlobalConfig().DEFAULT_LOG_PATH
        return RunFolder(base if resume else unused_folder(base))

    def _open_folder(self, resume: bool) -> None:
        self._spec = self.spec
        self._folder = folder = self._folder or self._default_folder(resume)
        if folder is None:
            return
        if resume and folder.taken_names():
            folder.read_status()
            if RunCheckpoints(folder.path).paths():
                self.agent.algo.init()
                self._restore(find_checkpoint(folder.path), self.declare_state())
        elif not self._owns_folder:
            folder.create(self.spec, self.agent.algo.workspace.device)
        self._owns_folder = True
        folder.update_status(status="running", steps=self._total, error=None)

    def _restore(self, checkpoint: Checkpoint, parts: Parts) -> None:
        checkpoint.restore(parts)
        self._has_lost_bulk = not checkpoint.has_bulk

    def _launch(self, stop: DeferredStop) -> None:
        if self._has_lost_bulk:
            self._has_lost_bulk = False
            warnings.warn(
                "This checkpoint no longer holds its stored samples and running episodes, so "
                "training goes on without them.",
                stacklevel=3,
            )
        agent, limit = self.agent, self.flow.limits.get(STEP_LIMIT, math.inf)
        agent.algo.planned_steps = agent.algo.planned_steps or self._total
        if self.get_status()["status"] == "CREATED":
            self.init()
        self.set_status("RUNNING")
        agent.should_pause = lambda: agent.step_count >= limit or stop.received is not None
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, agent, "should_pause", None)
            if self.spec.hand_built and not GlobalConfig().freeze_flag:
                GlobalConfig().freeze()
                stack.callback(GlobalConfig().unfreeze)
            if not (agent.get_count("update_counter", "TRAIN") and self.flow._is_ended()):
                self.flow.launch()

    def _conclude(self, monitor: Monitor) -> None:
        """What a subclass does once the flow has ended, before the last checkpoint."""

    def _save(self, **info: Any) -> None:
        if self._folder:
            RunCheckpoints(self._folder.path).save(
                self.declare_state(),
                self.checkpoint_info() | info,
                self.spec.config["keep_checkpoints"],
            )

    @contextlib.contextmanager
    def _status_kept(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.set_status("CORRUPTED")
            if self._folder:
                status = "failed" if isinstance(error, Exception) else "stopped"
                with contextlib.suppress(OSError):  # The first fault is the one to report.
                    self._folder.update_status(status=status, error=repr(error))
            raise

    def _report(self, status: str) -> None:
        self.set_status("FINISHED")
        if self._folder:
            self._folder.update_status(status=status)
            if status == "stopped":
                script = "Experiment.run(resume=True)"
                how = script if self.spec.hand_built else self._folder.resume_command()
                print(f"Saved step {self.agent.step_count}. To go on: {how}", file=sys.stderr)
