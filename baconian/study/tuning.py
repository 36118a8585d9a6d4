"""Searching for settings with Optuna, and confirming the best on fresh seeds."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from baconian.common.checks import whole_number
from baconian.common.error import FolderInUseError, InappropriateParameterSetting
from baconian.common.files import PathLike, write_json
from baconian.common.folder_lock import FolderLock
from baconian.common.importing import import_extra
from baconian.common.json_input import read_json_object
from baconian.config.spec import Spec, resolve_spec, template_of
from baconian.config.template import load_template
from baconian.study.benchmark import check_specs, cores_for, run_with
from baconian.study.dispatch import Dispatcher
from baconian.study.local_pool import local_pool
from baconian.study.search import FIRST_SEED, JOURNAL, Search, changed_spec
from baconian.study.search_space import SearchSpace
from baconian.study.suite import Entry, Suite, default_label, file_name
from baconian.study.tables import Results

STUDY, BEST = "study.json", "best.json"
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
    if seeds > FIRST_SEED:
        raise InappropriateParameterSetting(f"seeds is a count, of at most {FIRST_SEED:,}.")
    jobs = None if jobs is None else whole_number("jobs", jobs, minimum=1)
    ranges = _space_for(start, config or {}, space)
    _check_scores_compare(start, ranges)
    default = Path("runs", file_name(f"tune-{start.algorithm}-{start.env}"))
    folder = default if out is None else Path(out).expanduser()
    start = _start_in(folder, start, ranges)

    with local_pool(jobs, max(trials, 2 * seeds), cores_for(start)) as pool, _hushed(optuna):
        dispatcher = Dispatcher(pool, quiet)
        check_specs(dispatcher, {str(spec): start}, device)
        with FolderLock(folder).held():
            if not (folder / STUDY).exists():
                write_json(folder / STUDY, _question(start, ranges))
            search = Search(optuna, folder, start, ranges, dispatcher, device)
            best = search.run(trials)
            settings = best.user_attrs["settings"]
            write_json(folder / BEST, _spec_file(start, settings))
            suite = _confirmation(start, settings, best.number, seeds)
            confirmation = run_with(dispatcher, suite, folder / "confirmation", device)
    return Tuned(folder / BEST, settings, best.number, confirmation, search.study)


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
        began = theirs.get("config", {})
        start = start.as_it_began(began)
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


def _spec_file(start: Spec, settings: Mapping[str, Any]) -> dict[str, Any]:
    """It names what was searched, and whatever else differs from the defaults for the task."""
    config = changed_spec(start, settings, 0).config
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
    rivals = {"start": start} | (
        {f"trial-{trial}": changed_spec(start, settings, 0)} if trial else {}
    )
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
