"""Watches one stretch of a run, and turns what happens into logs, checkpoints and progress."""

import contextlib
import numbers
import statistics
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from baconian.config.spec import Spec
from baconian.experiment.agent import Agent
from baconian.experiment.evaluation import EvaluationResult
from baconian.experiment.flow import Flow
from baconian.experiment.progress import ProgressDisplay
from baconian.experiment.run_checkpoints import RunCheckpoints
from baconian.experiment.run_log import PROGRESS_COLUMNS, RunLog

_EPISODES_SHOWN = 20


class Monitor:
    """`save(**info)` writes a checkpoint. Without a `folder`, only progress is shown."""

    def __init__(
        self,
        agent: Agent,
        spec: Spec,
        folder: Path | None,
        save: Callable[..., None],
        last_step: int | None,
        quiet: bool,
    ) -> None:
        self._agent, self._settings, self._save = agent, spec.config, save
        self._last_step = last_step
        self._previous_step = self._logged_step = agent.step_count
        self._log = RunLog(folder, agent.step_count) if folder else None
        self._display = None if quiet else ProgressDisplay(agent.step_count, last_step)
        best = RunCheckpoints(folder).best() if folder else None
        self._best_return = best.info["eval_return"] if best else -float("inf")
        self._scalars: dict[str, float] = {}
        self._records: dict[str, Any] = {}
        self._unlogged_returns: list[float] = []
        self._recent_returns: deque[float] = deque(maxlen=_EPISODES_SHOWN)
        self._evaluation: EvaluationResult | None = None

    @property
    def present_return(self) -> float | None:
        """The evaluation's mean return, if there has been one since the last step."""
        result = self._evaluation
        return result.mean_return if result and result.step == self._agent.step_count else None

    @contextlib.contextmanager
    def watching(self, flow: Flow) -> Iterator[None]:
        hooks: list[tuple[list[Any], Callable[..., None]]] = [
            (self._agent.episode_listeners, self._on_episode),
            (self._agent.algo.recorder.listeners, self._on_record),
            (self._agent.test_listeners, self._on_test),
            (flow.pass_listeners, self._after_pass),
        ]
        with contextlib.ExitStack() as stack:
            for stream in (self._log, self._display):
                if stream is not None:
                    stack.callback(stream.close)
            for listeners, listener in hooks:
                listeners.append(listener)
                stack.callback(listeners.remove, listener)
            yield

    def finish(self) -> None:
        """Writes the last row and the last checkpoint."""
        self._write_row()
        if self._log:
            self._save(eval_return=self.present_return, periodic=self._is_due("checkpoint_every"))
        self._show(is_last=True)

    def _on_episode(self, step: int, total_reward: float, length: int) -> None:
        self._unlogged_returns.append(total_reward)
        self._recent_returns.append(total_reward)
        if self._log:
            self._log.add_episode(step, total_reward, length)

    def _on_record(self, key: str, value: Any) -> None:
        self._records[key] = value  # This may run on every step, so the sorting waits for a row.

    def _on_test(self, result: EvaluationResult) -> None:
        self._evaluation = result
        self._scalars |= {"eval_return": result.mean_return, "eval_return_std": result.std_return}

    def _after_pass(self) -> None:
        step, score = self._agent.step_count, self.present_return
        if step == self._previous_step or step >= (self._last_step or float("inf")):
            return  # `finish` covers the last step.
        is_periodic = self._is_due("checkpoint_every")
        if is_periodic or score is not None or self._is_due("log_every"):
            self._write_row()
        is_best = score is not None and score >= self._best_return
        if is_best:
            self._best_return = score
        if self._log and (is_best or is_periodic):
            self._save(eval_return=score, periodic=is_periodic)
        self._previous_step = step
        self._show()

    def _is_due(self, interval_key: str) -> bool:
        every = self._settings[interval_key]
        return bool(every) and self._agent.step_count // every > self._previous_step // every

    def _write_row(self) -> None:
        step = self._agent.step_count
        self._scalars |= _columns_of(self._records)
        self._records = {}
        if self._unlogged_returns:
            self._scalars["train_return"] = statistics.fmean(self._unlogged_returns)
        if self._log and (self._scalars or step != self._logged_step):
            self._log.add_progress(step, self._scalars)
        self._scalars, self._unlogged_returns, self._logged_step = {}, [], step

    def _show(self, is_last: bool = False) -> None:
        if self._display and (is_last or self._display.is_due):
            figures = {}
            if self._recent_returns:
                figures["return"] = statistics.fmean(self._recent_returns)
            if self._evaluation:
                figures["eval"] = self._evaluation.mean_return
            self._display.show(self._agent.step_count, figures)


def _columns_of(records: dict[str, Any]) -> dict[str, float]:
    """The algorithm's records that are single numbers, under names that the run does not use."""
    return {
        f"algo_{key}" if key in PROGRESS_COLUMNS else key: float(value)
        for key, value in records.items()
        if isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
        if not key.startswith("check_point_")
    }
