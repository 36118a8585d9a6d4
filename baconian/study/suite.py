"""A suite: which algorithms and rules run on which tasks and seeds, against which figures."""

import contextlib
import dataclasses
import itertools
import json
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from baconian.common.checks import suggestion, whole_number
from baconian.common.error import InappropriateParameterSetting, UsageError, WrongTypeError
from baconian.common.files import PathLike
from baconian.common.json_input import with_lower_case_keys
from baconian.common.packaged import packaged_folder
from baconian.common.seeding import resolve_seed
from baconian.config.registry import class_reference_of, own_spelling
from baconian.config.spec import RANDOM_RULE, Spec, read_spec_json, resolve_spec
from baconian.config.template import load_template

_FOLDER = packaged_folder("suites", "benchmark/suites")
_SHARED: dict[str, Any] = {"steps": None, "seeds": 3, "episodes": 50, "config": {}}
"""What the top of a suite may set for all its entries, and the defaults."""
_TOP_KEYS = ("format_version", "$schema", "description", "sources", "entries", *_SHARED)
_ENTRY_KEYS = ("algorithm", "rule", "env", "name", "task", "target", "published", *_SHARED)
_MOST_SEEDS = 1000
_SET_UP = ("env_kwargs", "wrappers", "eval_env")


@dataclass(frozen=True)
class Label:
    """What a report shows of an entry. Runs are grouped by `name` and `task`."""

    name: str
    task: str
    target: float | None = None
    published: float | None = None
    source: str | None = None

    def __str__(self) -> str:
        return f"{self.name} on {self.task}"


@dataclass(frozen=True)
class Entry:
    """`spec` on each of `seeds`, judged by that many `episodes`. Errors call it `place`."""

    label: Label
    spec: Spec
    seeds: Sequence[int]
    episodes: int
    place: str

    def spec_for(self, seed: int) -> Spec:
        return dataclasses.replace(self.spec, seed=seed)

    def folder_for(self, seed: int) -> Path:
        return Path("runs", file_name(self.label.task), file_name(self.label.name), f"seed-{seed}")


@dataclass(frozen=True)
class Suite:
    name: str
    description: str
    entries: Sequence[Entry]

    def narrowed(self, seeds: int | None, only: Sequence[str]) -> "Suite":
        """The entries whose label holds one of `only`, if given, and with that many `seeds`."""
        entries = self.entries
        for text in only:
            if not any(text in str(entry.label) for entry in entries):
                labels = "; ".join(str(entry.label) for entry in entries)
                raise InappropriateParameterSetting(f"No entry has {text!r}. They are: {labels}.")
        if only:
            entries = [entry for entry in entries if any(t in str(entry.label) for t in only)]
        if seeds is not None:
            entries = [dataclasses.replace(entry, seeds=_seeds(seeds)) for entry in entries]
        return dataclasses.replace(self, entries=entries)


def suite_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.json"))


def load_suite(source: PathLike) -> Suite:
    """The package's suite of that name, or the one in that JSON file."""
    path = _path_of(source)
    with _blaming(str(source)):
        top = _SHARED | _table(read_spec_json(path), _TOP_KEYS)
        listed, sources = top.get("entries"), top.get("sources", {})
        if not (isinstance(listed, list) and listed):
            raise InappropriateParameterSetting('A suite needs a list of "entries".')
        if not isinstance(sources, Mapping):
            raise WrongTypeError('"sources" must map short names to where the figures are from.')
        description = _text("description", top.get("description") or path.stem)
    entries: dict[str, Entry] = {}
    for number, given in enumerate(listed, 1):
        for entry in _entries_of(given, top, sources, f"{source}, entry {number}"):
            if twin := entries.get(key := str(entry.folder_for(0)).casefold()):
                raise InappropriateParameterSetting(
                    f'{entry.place} has the label of {twin.place}. Give one a "name".'
                )
            entries[key] = entry
    return Suite(path.stem, description, list(entries.values()))


def default_label(spec: Spec, changes: Mapping[str, Any]) -> Label:
    """The algorithm with the settings in `changes`, and the environment with its set-up."""
    own = {key: value for key, value in changes.items() if key.partition(".")[0] not in _SET_UP}
    set_up = {key: spec.config[key] for key in _SET_UP if spec.config.get(key)}
    env = (spec.env or "unnamed environment").rpartition(":")[2]
    return Label(_with_settings(spec.algorithm, own), _with_settings(env, set_up))


def file_name(text: str) -> str:
    """A name that any file system takes. A checksum keeps apart what it would merge."""
    plain = re.sub(r"[^A-Za-z0-9_=-]+", "-", text)[:60].strip("-")
    return plain if plain == text else f"{plain or 'x'}-{zlib.crc32(ascii(text).encode()):08x}"


def _path_of(source: PathLike) -> Path:
    names, path = suite_names(), Path(source)
    if isinstance(source, str) and source.lower() in names:
        return _FOLDER / f"{source.lower()}.json"
    if not (path.suffix or path.expanduser().exists()):
        raise InappropriateParameterSetting(
            f"Unknown suite {str(source)!r}.{suggestion(source, names)} Give one of "
            f"{', '.join(names)}, or a JSON file."
        )
    return path


def _entries_of(
    given: Any, top: Mapping[str, Any], sources: Mapping[str, Any], place: str
) -> Iterator[Entry]:
    """One for each pair of the algorithms or rules and the environments that it lists."""
    with _blaming(place):
        own = _table(given, _ENTRY_KEYS)
        player = "rule" if "rule" in own else "algorithm"
        for key in sorted(own.keys() & {"algorithm", "steps"}) if player == "rule" else ():
            raise InappropriateParameterSetting(f'An entry with a "rule" takes no "{key}".')
        pairs = list(itertools.product(_texts(own, player), _texts(own, "env")))
        for title, key in (("name", player), ("task", "env")):
            if title in own and len(_texts(own, key)) > 1:
                raise InappropriateParameterSetting(f'A "{title}" fits only one "{key}".')
    for algorithm, env in pairs:
        named = f"{place} ({own.get('name', algorithm)} on {env})"
        with _blaming(named):
            merged, changes = {**top, **own}, own.get("config", {})
            if not isinstance(changes, Mapping) or not isinstance(top["config"], Mapping):
                raise WrongTypeError('"config" must map settings to values.')
            if player == "rule":
                spec = _rule_spec(algorithm, env, top["config"], changes)
            else:
                class_reference_of(own_spelling(algorithm))  # `resolve_spec` would take a file too.
                spec = resolve_spec(algorithm, env, merged["steps"], 0, [top["config"], changes])
            spec = spec.with_threads(1)  # Runs go side by side, and --jobs must not change them.
            episodes = whole_number("episodes", merged["episodes"], minimum=1)
            label = _label(own, default_label(spec, changes), sources)
            entry = Entry(label, spec, _seeds(merged["seeds"]), episodes, named)
        yield entry


def _rule_spec(rule: str, env: str, shared: Mapping[str, Any], own: Mapping[str, Any]) -> Spec:
    """Of the settings that the suite shares, it leaves out those of the learners."""
    rule = RANDOM_RULE if rule.lower() == RANDOM_RULE else rule
    if rule != RANDOM_RULE and ":" not in rule:
        raise InappropriateParameterSetting(
            f'A rule is "{RANDOM_RULE}" or module:function; got {rule!r}.'
        )
    template = load_template("run")
    fitting = {k: v for k, v in shared.items() if template.key_for(k.partition(".")[0])}
    return Spec.of_rule(rule, env, fitting, own)


def _label(own: Mapping[str, Any], default: Label, sources: Mapping[str, Any]) -> Label:
    name, task = (_text(key, own.get(key, getattr(default, key))) for key in ("name", "task"))
    target = None if own.get("target") is None else _number("target", own["target"])
    if own.get("published") is None:
        return Label(name, task, target)
    published = _table(own["published"], ("return", "source"))
    figure = _number("The published return", published.get("return"))
    source = _text("The published return's source", published.get("source"))
    if source not in sources and (hint := suggestion(source, sources)):
        raise InappropriateParameterSetting(f'"sources" has no {source!r}.{hint}')
    return Label(name, task, target, figure, _text("A source", sources.get(source, source)))


def _seeds(given: Any) -> Sequence[int]:
    if not isinstance(given, list):
        count = whole_number("seeds", given, minimum=1)
        if count > _MOST_SEEDS:
            raise InappropriateParameterSetting(f"seeds is a count, of at most {_MOST_SEEDS:,}.")
        return range(count)
    seeds = [resolve_seed(whole_number("A seed", seed, minimum=0)) for seed in given]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InappropriateParameterSetting(f"seeds must list different seeds; got {given}.")
    return seeds


def _table(given: Any, keys: Sequence[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise WrongTypeError(f"Expected a table of {', '.join(keys)}; got {given!r}.")
    table = with_lower_case_keys(given)
    for key in table.keys() - keys:
        hint = suggestion(key, keys) or f" The keys are {', '.join(keys)}."
        raise InappropriateParameterSetting(f"Unknown key {key!r}.{hint}")
    return table


def _texts(table: Mapping[str, Any], key: str) -> list[str]:
    given = table.get(key)
    return [
        _text(f'"{key}"', item) for item in (given if given and type(given) is list else [given])
    ]


def _text(name: str, value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise WrongTypeError(f"{name} must be given as text; got {value!r}.")
    return value


def _number(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not -math.inf < value < math.inf:
        raise WrongTypeError(f"{name} must be a finite number; got {value!r}.")
    return value


def _with_settings(name: str, settings: Mapping[str, Any]) -> str:
    def shown(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    return " ".join([name, *(f"{key}={shown(value)}" for key, value in settings.items())])


@contextlib.contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        if place in str(error):
            raise
        raise type(error)(f"{place}: {error}") from None
