"""Templates: the JSON Schemas that give each setting's type, range, default and help.

docs/reference/templates.md describes the keys that they have beyond JSON Schema's.
"""

import copy
import difflib
import functools
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting
from baconian.common.files import PathLike
from baconian.common.json_input import (
    read_json_object,
    repeated_key,
)
from baconian.common.packaged import packaged_folder
from baconian.config.values import checked_value

TEMPLATE_FOLDER = packaged_folder("config_templates", "config_templates")

_KEYS = ("extends", "shares", "without", "constants", "defaults", "properties", "actions", "tuned")
_RATIO = {"train_every", "train_iter"}


@dataclass(frozen=True)
class Template:
    name: str
    description: str
    settings: Mapping[str, Mapping[str, Any]]
    tuned: Mapping[str, Mapping[str, Any]]
    actions: tuple[str, ...] = ()
    run: Mapping[str, Any] = field(default_factory=dict)
    search: Mapping[str, Any] = field(default_factory=dict)
    by_size: Sequence[Mapping[str, Any]] = ()
    constants: Mapping[str, Any] = field(default_factory=dict)

    def defaults(self) -> dict[str, Any]:
        return {key: copy.deepcopy(schema["default"]) for key, schema in self.settings.items()}

    def tuned_for(self, env: str | None, is_tuned: bool = True) -> dict[str, Any]:
        env = env and env.removeprefix("baconian/")  # Those are gymnasium's tasks, in tensors.
        known = {key: env for key in self.env_keys if env in self.settings[key]["enum"]}
        tuned = self.tuned.get(env or "", {}) if is_tuned else {}
        return copy.deepcopy({**self.run, **known, **tuned})

    @property
    def sized_keys(self) -> set[str]:
        """The settings whose default depends on the task's size, or on its data."""
        return {key for entry in self.by_size for key in entry} - {"up_to"} | self.keys_by_data

    @property
    def keys_by_data(self) -> set[str]:
        return {key for key, schema in self.settings.items() if schema.get("by_data")}

    def sized_for(self, numbers: int) -> dict[str, Any]:
        """Their values, for a task with that many in an observation and an action."""
        entry = next((entry for entry in self.by_size if numbers <= entry["up_to"]), {})
        return {
            key: copy.deepcopy(entry.get(key, default))
            for key, default in self.defaults().items()
            if key in self.sized_keys
        }

    @property
    def env_keys(self) -> list[str]:
        """The settings that hold an environment's id."""
        return [key for key, schema in self.settings.items() if schema.get("names_env")]

    def layered(self, *layers: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults, changed by each of `layers` in turn."""
        settings = self.defaults()
        for layer in layers:
            for key, value in self.check(layer).items():
                is_nested = self.settings[key].get("type") == "object"
                settings[key] = settings[key] | value if is_nested else value
        return settings

    def key_for(self, spelling: object) -> str | None:
        """The setting that a key stands for, in any letter case."""
        return self._keys.get(spelling) or self._keys.get(str(spelling).lower())

    @functools.cached_property
    def _keys(self) -> dict[object, str]:
        return {spell(key): key for spell in (str.lower, str) for key in self.settings}

    def unknown_key_message(self, key: object) -> str:
        hint = suggestion(key, self.settings) or " `baconian list NAME` shows the settings."
        return f"{self.name} has no setting {key!r}.{hint}"

    def check(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """`settings` under their own names, as checked JSON values."""
        checked, spellings = {}, dict[str, str]()
        for spelling, value in self._nested(settings).items():
            if (key := self.key_for(spelling)) is None:
                raise InappropriateParameterSetting(self.unknown_key_message(spelling))
            if spellings.setdefault(key, spelling) != spelling:
                raise repeated_key(spellings[key], spelling)
            checked[key] = checked_value(key, value, self.settings[key])
        return checked

    def _nested(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """`settings`, with each `outer.inner` moved into `outer`."""
        nested = dict(settings)
        for key, value in settings.items():
            outer, _, inner = str(key).partition(".")
            schema = self.settings.get(self.key_for(outer) or "", {})
            if inner and schema.get("type") == "object":
                given = checked_value(outer, nested.get(outer, {}), schema)
                nested[outer] = {**given, inner.lower() if schema.get("any_case") else inner: value}
                del nested[key]
        return nested

    def joined(self, other: "Template") -> "Template":
        """This template with the settings of `other` too."""
        for key in self.settings.keys() & other.settings.keys():
            raise InappropriateParameterSetting(
                f"{self.name} cannot name a setting {key!r}, which is one of {other.name}."
            )
        return replace(self, settings={**self.settings, **other.settings})


def with_partners(keys: set[str]) -> set[str]:
    """Two settings give the ratio of updates to steps, so neither is sized without the other."""
    return keys | _RATIO if keys & _RATIO else keys


def load_template(source: PathLike) -> Template:
    """The package's template of that name, or the one in that JSON file."""
    if Path(source).suffix == ".json":
        return _build(Path(source).stem, read_json_object(source))
    return _packaged(str(source))


@functools.cache
def _packaged(name: str) -> Template:
    paths = {path.stem: path for path in TEMPLATE_FOLDER.glob("*.json")}
    if name not in paths:
        raise InappropriateParameterSetting(f"Unknown template {name!r}.{suggestion(name, paths)}")
    return _build(name, json.loads(paths[name].read_bytes()))


def _build(name: str, content: Mapping[str, Any]) -> Template:
    for key in content.keys() - _KEYS:  # JSON Schema allows any other, as a note.
        if difflib.get_close_matches(key, _KEYS, cutoff=0.8):
            _check_known(name, "key", [key], _KEYS)
    parent = load_template(content["extends"]) if "extends" in content else Template("", "", {}, {})
    settings = _settings_of(name, content, parent)
    ranges = {**parent.search, **content.get("search", {})}
    own = {key for part in ("properties", "defaults", "without") for key in content.get(part, ())}
    own = with_partners(own)
    inherited_sizes = [{k: v for k, v in each.items() if k not in own} for each in parent.by_size]
    constants = {**parent.constants, **content.get("constants", {})}
    return Template(
        name,
        content.get("description", ""),
        settings,
        tuned=content.get("tuned", parent.tuned),
        actions=tuple(content.get("actions", parent.actions)),
        run={**parent.run, **content.get("run", {})},
        search={key: span for key, span in ranges.items() if key in settings and span is not None},
        by_size=content.get("by_size", inherited_sizes),
        constants={key: value for key, value in constants.items() if key not in settings},
    )


def _settings_of(name: str, content: Mapping[str, Any], parent: Template) -> dict[str, Any]:
    """Its own, then those that it inherits or shares, with the defaults that it gives them."""
    settings = {**content.get("properties", {})}
    left_out = {*content.get("without", ()), *content.get("constants", ())}
    inherited = {k: v for k, v in parent.settings.items() if k not in left_out}
    for source, keys in content.get("shares", {}).items():
        _check_known(name, f"setting of {source}", keys, load_template(source).settings)
        inherited |= {key: load_template(source).settings[key] for key in keys}
    for key, schema in inherited.items():
        settings.setdefault(key, schema)
    _check_known(name, "setting", content.get("defaults", ()), settings)
    for key, default in content.get("defaults", {}).items():
        settings[key] = {**settings[key], "default": default}
    for key, schema in settings.items():
        if "default" not in schema:
            raise InappropriateParameterSetting(f"Template {name}: {key} has no default.")
    return settings


def _check_known(template: str, what: str, given: Iterable[str], known: Collection[str]) -> None:
    for each in given:
        if each not in known:
            hint = suggestion(each, known) or f" Choose from {', '.join(known)}."
            raise InappropriateParameterSetting(
                f"Template {template}: {each!r} is no {what}.{hint}"
            )
