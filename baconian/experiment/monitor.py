"""Watches one stretch of a run, and turns what happens into logs, checkpoints and progress."""

import contextlib
import numbers
import statistics
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from baconian.common.checks import suggestion
from baconian.common.progress import ProgressDisplay
from baconian.common.score import Aim
from baconian.config.spec import Spec
from baconian.core.run_folder import EVAL_INFO, INFO
from baconian.envs.episodes import Episode
from baconian.envs.evaluation import EvaluationResult, warn_of_absent_sums
from baconian.experiment.agent import Agent, listening
from baconian.experiment.flow import Flow
from baconian.experiment.run_checkpoints import RunCheckpoints, standing_of
from baconian.experiment.run_log import PROGRESS_COLUMNS, RunLog

_EPISODES_SHOWN = 20


@dataclass
class Unlogged:
    """What waits for the next row of progress. Checkpoints hold it, so a stop changes no row."""

    last_pass: int
    """The step at which the last pass ended."""
    scalars: dict[str, float] = field(default_factory=dict)
    returns: list[float] = field(default_factory=list)
    seconds: float = 0.0
    metrics: dict[str, list[float]] = field(default_factory=dict)
    """A sum and a count, by name."""
    seen: dict[str, bool] = field(default_factory=dict)
    """Each metric of the run so far, and whether an evaluation has had it."""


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
        unlogged: Unlogged,
    ) -> None:
        self._agent, self._settings, self._save = agent, spec.config, save
        self._last_step = last_step
        self._unlogged, self._saved_at = unlogged, time.monotonic()
        self._began = self._saved_at - unlogged.seconds
        self._log = RunLog(folder, agent.step_count, unlogged.seconds) if folder else None
        self._display = None if quiet else ProgressDisplay(agent.step_count, last_step)
        best = RunCheckpoints(folder).best() if folder else None
        self._best = standing_of(best) if best else ()
        self._aim = Aim.of(spec.config)
        self._records: dict[str, Any] = {}
        self._recent_returns: deque[float] = deque(maxlen=_EPISODES_SHOWN)
        self._evaluation: EvaluationResult | None = None
        self.more_figures: Callable[[], dict[str, float]] = dict
        """Is asked for each row of progress."""
        self.row_listeners: list[Callable[[int, dict[str, float]], None]] = []

    @property
    def present_evaluation(self) -> EvaluationResult | None:
        """The evaluation since the last step, if there has been one."""
        result = self._evaluation
        return result if result and result.step == self._agent.step_count else None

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
                stack.enter_context(listening(listeners, listener))
            yield

    def finish(self, is_stopped: bool) -> None:
        """Writes the last checkpoint, and the last row unless the run is only stopped."""
        is_periodic = not is_stopped and self._is_due("checkpoint_every")
        if not is_stopped:
            self._write_row()
            self._unlogged.last_pass = self._agent.step_count
        self._write_checkpoint(is_periodic)
        self._show(is_last=True)
        if not is_stopped:  # A metric may come late, so only the end shows that it never did.
            self._warn_of_absent_metrics()

    def _warn_of_absent_metrics(self) -> None:
        seen, chosen = self._unlogged.seen, self._aim.metric
        warn_of_absent_sums(self._settings["sum_info"], seen)
        if chosen is not None and not seen.get(chosen):
            warnings.warn(
                f"best_metric is {chosen!r}, but no evaluation had a number or a boolean under "
                "that name in an episode's last info, so the return chose the best checkpoint."
                + suggestion(chosen, filter(seen.get, seen)),
                stacklevel=1,
            )

    def _on_episode(self, episode: Episode) -> None:
        self._unlogged.returns.append(episode.total_reward)
        self._recent_returns.append(episode.total_reward)
        for name, value in episode.metrics.items():
            total, count = self._unlogged.metrics.get(name, (0.0, 0))
            self._unlogged.metrics[name] = [total + value, count + 1]
            self._unlogged.seen.setdefault(name, False)
        if self._log:
            self._log.add_episode(episode)

    def _on_record(self, key: str, value: Any) -> None:
        self._records[key] = value  # This may run on every step, so the sorting waits for a row.

    def _on_test(self, result: EvaluationResult) -> None:
        self._evaluation = result
        self._unlogged.scalars["eval_return"] = result.mean_return
        self._unlogged.scalars["eval_return_std"] = result.std_return
        self._unlogged.scalars |= {EVAL_INFO + k: mean for k, mean in result.metrics.items()}
        self._unlogged.seen |= dict.fromkeys(result.metrics, True)
        if result.cut_episodes:
            self._unlogged.scalars["eval_cut_episodes"] = result.cut_episodes

    def _after_pass(self) -> None:
        step, result = self._agent.step_count, self.present_evaluation
        score = self._aim.standing(result.score) if result else None
        if step >= (self._last_step or float("inf")):
            return  # `finish` covers the last step.
        if step == self._unlogged.last_pass:
            score = None  # It has been logged.
        is_periodic = self._is_due("checkpoint_every")
        if is_periodic or score is not None or self._is_due("log_every"):
            self._write_row()
        is_best = score is not None and score >= self._best
        self._best = max(self._best, score or self._best)
        self._unlogged.last_pass = step
        minutes = self._settings["checkpoint_minutes"]
        if is_best or is_periodic or 0 < 60 * minutes <= time.monotonic() - self._saved_at:
            self._write_checkpoint(is_periodic)
        self._show()

    def _is_due(self, interval_key: str) -> bool:
        every = self._settings[interval_key]
        return bool(every) and self._agent.step_count // every > self._unlogged.last_pass // every

    def _write_row(self) -> None:
        self._sort_records()
        unlogged = self._unlogged
        if unlogged.returns:
            unlogged.scalars["train_return"] = statistics.fmean(unlogged.returns)
        unlogged.scalars |= {INFO + k: total / n for k, (total, n) in unlogged.metrics.items()}
        unlogged.scalars |= self.more_figures()
        if self._log:
            self._log.add_progress(self._agent.step_count, unlogged.scalars)
        for listener in self.row_listeners:
            listener(self._agent.step_count, {"seconds": self._seconds(), **unlogged.scalars})
        unlogged.scalars, unlogged.returns, unlogged.metrics = {}, [], {}

    def _seconds(self) -> float:
        return self._log.seconds if self._log else time.monotonic() - self._began

    def _write_checkpoint(self, is_periodic: bool) -> None:
        if self._log:
            self._sort_records()
            self._log.sync()
            self._unlogged.seconds = self._log.seconds
            result = self.present_evaluation
            self._save(
                eval_return=result and result.mean_return,
                eval_cut_episodes=result and result.cut_episodes,
                eval_info=result and result.metrics,
                periodic=is_periodic,
            )
            self._saved_at = time.monotonic()

    def _sort_records(self) -> None:
        self._unlogged.scalars |= _columns_of(self._records)
        self._records = {}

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
