"""Searching for settings with Optuna, and confirming the best on fresh seeds."""

import contextlib
import dataclasses
import json
import math
import statistics
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from baconian.common.checks import suggestion, whole_number
from baconian.common.error import FolderInUseError, InappropriateParameterSetting, RunsFailedError
from baconian.common.files import PathLike, write_json
from baconian.common.folder_lock import FolderLock
from baconian.common.importing import import_extra
from baconian.common.json_input import read_json_object
from baconian.common.score import Aim, Score
from baconian.config import format_1
from baconian.config.spec import Spec, resolve_spec, template_of
from baconian.config.template import load_template
from baconian.study.benchmark import HOW_TO_GO_ON, check_specs, cores_for, run_with
from baconian.study.dispatch import Dispatcher
from baconian.study.jobs import Event, Job, JobFailed
from baconian.study.local_pool import local_pool
from baconian.study.records import RunRecord, with_limit_of
from baconian.study.search_space import SearchSpace
from baconian.study.suite import Entry, Suite, default_label, file_name
from baconian.study.tables import Results

STUDY, JOURNAL, BEST = "study.json", "optuna.log", "best.json"
_FIRST_SEED = 1000  # The trials take a seed each from here, and the confirmation those below.
_TRIALS_BEFORE_PRUNING = 4
_SHARE_BEFORE_PRUNING = 1 / 3
_EPISODES = 50
_SCORING = {"eval_env", "eval_every", "eval_episodes", "eval_episode_limit"}
_SCORING |= {"best_metric", "best_direction", "sum_info"}


@dataclass(frozen=True)
class Tuned:
    """`spec` is the file for `train`, with the `settings` that the best `trial` changed.

    `confirmation` compares them with the starting ones, and `study` is Optuna's.
    """

    spec: Path
    settings: dict[str, Any]
    trial: int
    confirmation: Results
    study: Any


def tune(
    spec: PathLike,
    env: str | None = None,
    trials: int = 20,
    steps: int | None = None,
    out: PathLike | None = None,
    config: Mapping[str, Any] | None = None,
    *,
    space: PathLike | Mapping[str, Any] | None = None,
    seeds: int = 3,
    jobs: int | None = None,
    device: str = "auto",
    quiet: bool = False,
) -> Tuned:
    """Searches until the study in `out` has that many `trials`, the first of which is `spec`.

    The settings in `config` are held. `space` takes the place of the template's ranges. The best
    settings and the starting ones are then run on that many fresh `seeds`.
    """
    optuna = import_extra("optuna", "tune", "Tuning")
    start = dataclasses.replace(resolve_spec(spec, env, steps, None, config), seed=0)
    start = start.with_threads(1)  # Trials go side by side.
    if start.env is None:
        raise InappropriateParameterSetting("Give an environment: --env ID, or env=... in Python.")
    trials, seeds = whole_number("trials", trials, 1), whole_number("seeds", seeds, 1)
    if seeds > _FIRST_SEED:
        raise InappropriateParameterSetting(f"seeds is a count, of at most {_FIRST_SEED:,}.")
    jobs = None if jobs is None else whole_number("jobs", jobs, minimum=1)
    ranges = _space_for(start, config or {}, space)
    _check_scores_compare(start, ranges)
    default = Path("runs", file_name(f"tune-{start.algorithm}-{start.env}"))
    folder = default if out is None else Path(out).expanduser()
    start = _start_in(folder, start, ranges)

    with local_pool(jobs, max(trials, 2 * seeds), cores_for(start)) as pool, _hushed(optuna):
        dispatcher = Dispatcher(pool, quiet, HOW_TO_GO_ON)
        check_specs(dispatcher, {str(spec): start}, device)
        with FolderLock(folder).held():
            if not (folder / STUDY).exists():
                write_json(folder / STUDY, _question(start, ranges))
            search = _Search(optuna, folder, start, ranges, dispatcher, device)
            best = search.run(trials)
            settings = best.user_attrs["settings"]
            write_json(folder / BEST, _spec_file(start, settings))
            suite = _confirmation(start, settings, best.number, seeds)
            confirmation = run_with(dispatcher, suite, folder / "confirmation", device)
    return Tuned(folder / BEST, settings, best.number, confirmation, search.study)


class _Search:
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
            spec = _changed(self._start, settings, _FIRST_SEED + trial.number)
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


def _space_for(
    start: Spec, held: Mapping[str, Any], given: PathLike | Mapping[str, Any] | None
) -> SearchSpace:
    own = template_of(start.algorithm)
    template = own.joined(load_template("run"))
    if given is None:
        keys = set(template.check(held))
        if start.config.get("model") == "equations":  # No network is fitted to the dynamics.
            keys.add("model_hidden_sizes")
        return SearchSpace(template, {k: span for k, span in own.search.items() if k not in keys})
    space = SearchSpace(template, given if isinstance(given, Mapping) else read_json_object(given))
    for key in space.ranges.keys() & {template.key_for(key) or key for key in held}:
        raise InappropriateParameterSetting(f"{key} is both held and searched. Remove one.")
    return space


def _check_scores_compare(start: Spec, space: SearchSpace) -> None:
    if not start.config["eval_episodes"]:
        raise InappropriateParameterSetting(
            "A trial is scored by its evaluations, so tuning needs eval_episodes of at least 1."
        )
    for key in sorted(space.ranges.keys() & _SCORING):
        raise InappropriateParameterSetting(
            f"{key} decides how a trial is scored, so it must be the same in all. Hold it instead."
        )


def _question(start: Spec, space: SearchSpace) -> dict[str, Any]:
    return {"format_version": 1, "start": start.to_json(), "space": space.ranges}


def _start_in(folder: Path, start: Spec, space: SearchSpace) -> Spec:
    """`start` as the study in `folder` has it. Raises if that is another study."""
    if (folder / STUDY).exists():
        stored = read_json_object(folder / STUDY)
        theirs = stored.get("start", {})
        began, template = theirs.get("config", {}), template_of(start.algorithm)
        start = dataclasses.replace(
            start, config=format_1.as_it_began(template, start.config, began)
        )
        start = with_limit_of(began, start)
        # A later release may have more settings than the study was made with.
        newer = {**start.config, **load_template("run").defaults()}
        theirs = {**theirs, "config": {**newer, **began}}
        if {**stored, "start": theirs} != _question(start, space):
            raise FolderInUseError(
                f"{folder} holds a study of another spec, length or search space, as its {STUDY} "
                "shows. Choose another folder."
            )
    elif (folder / BEST).exists() or (folder / JOURNAL).exists():
        raise FolderInUseError(f"{folder} has files that a study would replace. Choose another.")
    return start


def _changed(start: Spec, settings: Mapping[str, Any], seed: int) -> Spec:
    return resolve_spec(start.algorithm, start.env, start.steps, seed, [start.config, settings])


def _spec_file(start: Spec, settings: Mapping[str, Any]) -> dict[str, Any]:
    """It names what was searched, and whatever else differs from the defaults for the task."""
    config = _changed(start, settings, 0).config
    switch = {} if config["tuned"] else {"tuned": False}
    plain = resolve_spec(start.algorithm, start.env, start.steps, 0, switch).with_threads(1).config
    settings = {**switch, **settings}
    own = {
        key: value
        for key, value in config.items()
        if key in settings or (key, value) not in plain.items()
    }
    return {"algorithm": start.algorithm, "env": start.env, "steps": start.steps, "config": own}


def _confirmation(start: Spec, settings: Mapping[str, Any], trial: int, seeds: int) -> Suite:
    rivals = {"start": start} | ({f"trial-{trial}": _changed(start, settings, 0)} if trial else {})
    label = default_label(start, {})
    entries = [
        Entry(dataclasses.replace(label, name=name), spec, range(seeds), _EPISODES, name)
        for name, spec in rivals.items()
    ]
    description = f"The starting and the best settings of {start.algorithm}, on fresh seeds."
    return Suite("confirmation", description, entries)


@contextlib.contextmanager
def _hushed(optuna: Any) -> Iterator[None]:
    earlier = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(earlier)
