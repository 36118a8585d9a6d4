"""A spec: everything that defines a run, as `config.json` stores it."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from baconian.common.checks import suggestion, whole_number
from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.common.files import PathLike, read_json_object
from baconian.common.importing import import_class
from baconian.common.seeding import resolve_seed
from baconian.config.registry import class_reference_of
from baconian.config.template import Template, load_template

FORMAT_VERSION = 1
DEFAULT_STEPS = 100_000
_FIELDS = ("format_version", "algorithm", "env", "steps", "seed", "config")
_TIMES_PER_RUN = {"eval_every": 20, "checkpoint_every": 10}


@dataclass(frozen=True)
class Spec:
    """`env` is None where the environment has no id that makes it again."""

    algorithm: str
    env: str | None
    steps: int
    seed: int
    config: Mapping[str, Any]
    hand_built: bool = False

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Spec":
        fields = {key: value for key, value in stored.items() if key != "format_version"}
        return cls(**{**fields, "config": load_template("run").defaults() | stored["config"]})

    @classmethod
    def of_script(
        cls, algorithm: str, env: str | None, steps: int, seed: int, config: Mapping[str, Any]
    ) -> "Spec":
        """What is known of a run that was built by hand."""
        settings = with_intervals(load_template("run").defaults() | dict(config), steps)
        return cls(algorithm, env, steps, seed, settings, hand_built=True)

    @property
    def algorithm_settings(self) -> dict[str, Any]:
        run_keys = load_template("run").settings
        return {key: value for key, value in self.config.items() if key not in run_keys}

    def to_json(self) -> dict[str, Any]:
        fields = {"format_version": FORMAT_VERSION, **vars(self)}
        return {key: value for key, value in fields.items() if value is not False}


def resolve_spec(
    source: PathLike,
    env: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    config: Mapping[str, Any] | None = None,
) -> Spec:
    """Settles a run: defaults, then tuned settings, then the spec file, then the arguments."""
    if not isinstance(source, str | os.PathLike):
        raise WrongTypeError(f"Give an algorithm's name, a file or module:Class, not {source!r}.")
    stored = _read_spec_file(source) if _is_file_name(source) else {"algorithm": str(source)}
    template = template_of(stored["algorithm"]).joined(load_template("run"))
    env = _first(env, stored.get("env"))

    tuned = template.tuned_for(env)
    steps = _first(steps, stored.get("steps"), tuned.pop("steps", DEFAULT_STEPS))
    steps = whole_number("steps", steps, minimum=1)
    settings = template.defaults()
    for layer in (tuned, _first(stored.get("config"), {}), _first(config, {})):
        if not isinstance(layer, Mapping):
            raise WrongTypeError(f"config must map settings to values; got {layer!r}.")
        settings |= template.check(layer)
    seed = resolve_seed(_first(seed, stored.get("seed"), 0))
    return Spec(stored["algorithm"], env, steps, seed, with_intervals(settings, steps))


def with_intervals(settings: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """`settings`, with each interval that was left open spread over a run of `steps`."""
    filled = dict(settings)
    for key, times in _TIMES_PER_RUN.items():
        filled[key] = _first(filled[key], max(math.ceil(steps / times), filled["log_every"]))
    return filled


def template_of(algorithm: str) -> Template:
    reference = class_reference_of(algorithm)
    if reference != algorithm:
        return load_template(algorithm)
    source = getattr(import_class(reference, object), "template", None)
    return Template(algorithm, "", {}, {}) if source is None else load_template(source)


def _is_file_name(source: PathLike) -> bool:
    path = Path(source)
    return not isinstance(source, str) or path.suffix.lower() == ".json" or len(path.parts) > 1


def _read_spec_file(path: PathLike) -> dict[str, Any]:
    stored = read_json_object(path)
    version = whole_number("format_version", stored.get("format_version", FORMAT_VERSION), 1)
    if version > FORMAT_VERSION:
        raise InappropriateParameterSetting(
            f"{path} has format {version}, which needs a newer release of baconian."
        )
    if stored.get("hand_built"):
        raise InappropriateParameterSetting(
            f"{path} describes a run that a script built by hand. Run that script to repeat it."
        )
    for key in stored:
        if key not in _FIELDS and key != "$schema":
            hint = suggestion(key, _FIELDS) or ' Settings belong under "config".'
            raise InappropriateParameterSetting(f"{path} has the unknown key {key!r}.{hint}")
    if not isinstance(stored.get("algorithm"), str):
        raise InappropriateParameterSetting(f'{path} needs an "algorithm", such as "ppo".')
    if not isinstance(stored.get("env"), str | None):
        raise WrongTypeError(f'{path}: "env" must be an id, such as "CartPole-v1".')
    return stored


def _first(*candidates: Any) -> Any:
    return next((candidate for candidate in candidates if candidate is not None), None)
