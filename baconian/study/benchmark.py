"""Running a suite: check every entry, do the runs that are left, and write the report."""

import dataclasses
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from baconian.cluster.parcels import recover
from baconian.common.checks import whole_number
from baconian.common.error import FolderInUseError, InappropriateParameterSetting
from baconian.common.files import PathLike, write_json
from baconian.common.folder_lock import FolderLock
from baconian.config.spec import Spec, read_spec_json, resolve_spec, template_of
from baconian.core.run_folder import CONFIG
from baconian.study.dispatch import Dispatcher
from baconian.study.jobs import Job, JobFailed, Pool
from baconian.study.local_pool import local_pool
from baconian.study.ray_pool import ray_pool
from baconian.study.records import RULE, RunRecord
from baconian.study.report import write_report
from baconian.study.suite import Entry, Suite, load_suite
from baconian.study.tables import Results


class _Run(NamedTuple):
    entry: Entry
    seed: int
    folder: Path

    def read(self) -> RunRecord:
        return RunRecord(self.folder, self.entry.spec_for(self.seed))


def run_suite(
    suite: PathLike,
    out: PathLike | None = None,
    *,
    seeds: int | None = None,
    only: str | Sequence[str] = (),
    jobs: int | None = None,
    ray: str | None = None,
    gpus: float = 0,
    device: str = "auto",
    quiet: bool = False,
) -> Results:
    """Runs a suite, given by name or as a JSON file, in `out` or else in `runs/<its name>`.

    Finished runs are skipped and unfinished ones resumed. A run that fails is marked so in the
    results, and the others go on. `ray` is a cluster's address, where each run asks for `gpus`.
    """
    chosen = load_suite(suite).narrowed(seeds, [only] if isinstance(only, str) else only)
    jobs = None if jobs is None else whole_number("jobs", jobs, minimum=1)
    if gpus and ray is None:
        raise InappropriateParameterSetting("gpus is for a Ray cluster. Here, use the device gpu.")
    folder = Path("runs", chosen.name) if out is None else Path(out).expanduser()
    chosen = _as_it_began(chosen, folder)
    left = _runs_left(chosen, folder)
    cores = max(cores_for(entry.spec) for entry in chosen.entries)
    if not left:
        return run_with(None, chosen, folder, device)
    device = "gpu" if gpus and device == "auto" else device
    pools: AbstractContextManager[Pool]
    pools = local_pool(jobs, len(left), cores) if ray is None else ray_pool(ray, jobs, cores, gpus)
    with pools as pool:
        return run_with(Dispatcher(pool, quiet), chosen, folder, device)


def run_with(dispatcher: Dispatcher | None, suite: Suite, out: Path, device: str) -> Results:
    """No dispatcher is needed if no run is left."""
    if dispatcher is not None:
        unproven = {run.entry.place: run.entry for run in _runs_left(suite, out)}
        check_specs(dispatcher, {place: e.spec for place, e in unproven.items()}, device)
    with FolderLock(out).held():
        if dispatcher is not None:
            _train(dispatcher, _runs_left(suite, out), device)
        records = []
        for run in _runs_of(suite, out):
            records.append(record := run.read())
            record.note(run.entry.label)
        results = Results(records, out)
        write_report(results, suite, out)
    return results


def cores_for(spec: Spec) -> int:
    env_workers = 0 if spec.address_of_envs else spec.config["env_workers"]
    return (spec.config["threads"] + env_workers) * spec.config.get("workers", 1)


def check_specs(dispatcher: Dispatcher, specs: dict[str, Spec], device: str) -> None:
    """Builds each agent where it would run, since only that shows whether it fits its task."""
    faults = {}

    def check(place: str) -> None:
        try:
            dispatcher.perform(Job("check", specs[place].to_json(), device), place)
        except JobFailed as error:
            faults[place] = f"{place}: {error}"

    dispatcher.each(check, specs)
    if faults:
        raise InappropriateParameterSetting("\n".join(faults[p] for p in specs if p in faults))


def _as_it_began(suite: Suite, out: Path) -> Suite:
    """An entry that an earlier release began keeps that one's defaults, for further seeds too."""
    entries = []
    for entry in suite.entries:
        spec = entry.spec
        for file in [] if spec.is_rule else (out / entry.folder_for(0).parent).glob(f"*/{CONFIG}"):
            spec = spec.as_it_began(read_spec_json(file).get("config", {}))
        entries.append(dataclasses.replace(entry, spec=spec))
    return dataclasses.replace(suite, entries=entries)


def _runs_of(suite: Suite, out: Path) -> list[_Run]:
    return [_Run(e, seed, out / e.folder_for(seed)) for e in suite.entries for seed in e.seeds]


def _runs_left(suite: Suite, out: Path) -> list[_Run]:
    left = []
    for run in _runs_of(suite, out):
        recover(run.folder)
        record = run.read()
        if record.has_begun:
            stored = resolve_spec(run.folder / CONFIG)  # Resuming may have raised its total.
            _check_same(run, dataclasses.replace(stored, steps=record.status["steps"]))
        elif record.spec.is_rule and not run.entry.spec.is_rule:
            _check_same(run, record.spec)
        # A rule is played each time, since its code may have changed.
        outcome = None if record.spec.is_rule else record.outcome
        if not outcome or len(outcome["last"]["returns"]) != run.entry.episodes:
            left.append(run)
    return left


def _check_same(run: _Run, stored: Spec) -> None:
    wanted = run.entry.spec_for(run.seed)
    if not wanted.is_rule:  # The task's size is unknown here, so any size's settings will do.
        template = template_of(wanted.algorithm)
        chosen = template.keys_by_data & stored.config.keys() - wanted.config.keys()
        wanted = wanted.with_settings(**{key: stored.config[key] for key in chosen})
        sizes = [entry["up_to"] for entry in template.by_size]
        each = [wanted.sized_for(size) for size in (*sizes, sys.maxsize)]
        wanted = max(
            each, key=lambda x: sum(item in stored.config.items() for item in x.config.items())
        )
    ours, theirs = (
        {**dataclasses.asdict(spec), **spec.config, "config": None} for spec in (wanted, stored)
    )
    for key in (key for key in ours if ours[key] != theirs.get(key)):
        raise FolderInUseError(
            f"{run.entry.place} has {key} {ours[key]!r}, but {run.folder} was made with "
            f"{theirs.get(key)!r}. Move that folder away, or choose another for the suite."
        )


def _train(dispatcher: Dispatcher, runs: list[_Run], device: str) -> None:
    done = {run.folder: min(run.read().step, run.entry.spec.steps) for run in runs}

    def train(run: _Run) -> None:
        entry, title = run.entry, f"{run.entry.label}, seed {run.seed}"
        run.read().note(entry.label, outcome=None, error=None, details=None)
        spec = entry.spec_for(run.seed).to_json()
        if entry.spec.is_rule:
            write_json(run.folder / RULE, spec)
        job = Job("train", spec, device, str(run.folder.absolute()), entry.episodes)
        try:
            outcome = dispatcher.perform(job, title, done=done[run.folder])
        except JobFailed as error:
            run.read().note(entry.label, error=str(error), details=error.details)
            dispatcher.alert(f"{title} failed: {error}")
        else:
            del outcome["kind"]
            record = run.read()
            record.note(entry.label, outcome=outcome)
            dispatcher.say(f"{title}: {record.aim.describe(record.score('best'))}")

    dispatcher.each(train, runs, sum(run.entry.spec.steps for run in runs), sum(done.values()))
