"""The trials of a study, which Optuna draws and prunes."""

import json
import math
import statistics
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting, RunsFailedError
from baconian.common.score import Aim, Score
from baconian.config.spec import Spec, resolve_spec
from baconian.study.dispatch import Dispatcher
from baconian.study.jobs import Event, Job, JobFailed
from baconian.study.records import RunRecord
from baconian.study.search_space import SearchSpace

JOURNAL = "optuna.log"
FIRST_SEED = 1000  # The trials take a seed each from here, and the confirmation those below.
_TRIALS_BEFORE_PRUNING = 4
_SHARE_BEFORE_PRUNING = 1 / 3


def changed_spec(start: Spec, settings: Mapping[str, Any], seed: int) -> Spec:
    return resolve_spec(start.algorithm, start.env, start.steps, seed, [start.config, settings])


class Search:
    """A trial's score is the mean of its evaluations in the second half of the run, by its aim."""

    def __init__(
        self,
        optuna: Any,
        folder: Path,
        start: Spec,
        space: SearchSpace,
        dispatcher: Dispatcher,
        device: str,
    ) -> None:
        self._folder, self._start, self._space = folder, start, space
        self._dispatcher, self._device = dispatcher, device
        self._states, self._asking = optuna.trial.TrialState, threading.Lock()
        self._aim = Aim.of(start.config)
        self._interval = start.config["eval_every"] or start.steps
        patience = math.ceil(_SHARE_BEFORE_PRUNING * start.steps / self._interval)
        journals, file = optuna.storages.journal, str(folder.absolute() / JOURNAL)
        # The usual lock is a symbolic link, which most accounts on Windows cannot make.
        journal = journals.JournalFileBackend(file, journals.JournalFileOpenLock(file))
        self._storage, self._trial_class = optuna.storages.JournalStorage(journal), optuna.Trial
        self.study = optuna.create_study(
            storage=self._storage,
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, patience),
            study_name="baconian",
            direction="minimize" if self._aim.is_low_good else "maximize",
            load_if_exists=True,
        )
        # A resumed study must not draw its first settings again.
        self.study.sampler = optuna.samplers.TPESampler(seed=len(self.study.trials))

    def run(self, trials: int) -> Any:
        """Finishes the stopped trials, makes the missing ones, and gives the best."""
        numbers = [t.number for t in self.study.trials if t.state == self._states.RUNNING]
        left: list[int | None] = [*numbers, *[None] * (trials - len(self.study.trials))]
        self._dispatcher.each(self._try, left, len(left) * self._start.steps)
        if not (whole := self.study.get_trials(states=[self._states.COMPLETE])):
            error = self.study.trials[0].user_attrs.get("error")
            raise RunsFailedError(f"Every trial failed. The first: {error}")
        return max(whole, key=lambda trial: self._aim.standing(self._score_of(trial)))

    def _try(self, number: int | None) -> None:
        trial = self._trial(number)
        settings = trial.user_attrs["settings"]
        title, folder = f"Trial {trial.number}", self._folder / "trials" / str(trial.number)

        def is_pruned(event: Event) -> bool:
            if event["kind"] != "evaluation" or event["step"] >= self._start.steps:
                return False
            value = self._aim.value(Score(event["mean_return"], 0, event.get("metrics", {})))
            if math.isnan(value):  # The metric may yet appear.
                return False
            self._report(trial, event["step"] // self._interval, value)
            return trial.should_prune()

        try:
            spec = changed_spec(self._start, settings, FIRST_SEED + trial.number)
            job = Job("train", spec.to_json(), self._device, str(folder.absolute()))
            self._dispatcher.perform(job, title, is_pruned)
        except (JobFailed, InappropriateParameterSetting) as error:
            self._fail(trial, str(error))
            return
        record = RunRecord(folder)
        if record.step < spec.steps:
            self.study.tell(trial, state=self._states.PRUNED)
            self._dispatcher.say(f"{title} was pruned at step {record.step:,}.")
        else:
            self._conclude(trial, record.scores(after=spec.steps / 2))

    def _conclude(self, trial: Any, late: list[Score]) -> None:
        values = [value for value in map(self._aim.value, late) if not math.isnan(value)]
        if not values:
            wanted = self._aim.metric
            hint = suggestion(wanted, {name for score in late for name in score.metrics})
            self._fail(trial, f"No evaluation in its second half had the metric {wanted!r}.{hint}")
            return
        trial.set_user_attr("mean_return", statistics.fmean(score.mean_return for score in late))
        trial.set_user_attr("cut_episodes", sum(score.cut_episodes for score in late))
        told = self.study.tell(trial, statistics.fmean(values))
        score, settings = self._aim.describe(self._score_of(told)), told.user_attrs["settings"]
        self._dispatcher.say(f"Trial {trial.number}: {score} with {json.dumps(settings)}")

    def _fail(self, trial: Any, reason: str) -> None:
        trial.set_user_attr("error", reason)
        self.study.tell(trial, state=self._states.FAIL)
        self._dispatcher.alert(f"Trial {trial.number} failed: {reason}")

    def _score_of(self, trial: Any) -> Score:
        noted, metric = trial.user_attrs, self._aim.metric  # Release 1.0 noted neither figure.
        metrics = {} if metric is None else {metric: trial.value}
        return Score(noted.get("mean_return", trial.value), noted.get("cut_episodes", 0), metrics)

    def _report(self, trial: Any, turn: int, score: float) -> None:
        """An evaluation that waits for a long episode skips turns, in which the last score stands.

        Otherwise the median of a turn would be that of the few trials that happened to hit it.
        """
        known = self.study.trials[trial.number].intermediate_values
        last = max(known, default=None)
        for skipped in range(last + 1, turn) if last is not None else ():
            trial.report(known[last], skipped)
        if turn not in known:
            trial.report(score, turn)

    def _trial(self, number: int | None) -> Any:
        """A new trial, or the stopped one of that number."""
        with self._asking:
            if number is None:
                trial = self.study.ask()
            else:
                study_id = self._storage.get_study_id_from_name(self.study.study_name)
                trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
                trial = self._trial_class(self.study, trial_id)
            trial.set_user_attr("settings", self._space.draw(trial) if trial.number else {})
        return trial
