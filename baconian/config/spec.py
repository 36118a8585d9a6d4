"""A spec: everything that defines a run, as `config.json` stores it."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from baconian.common.checks import suggestion, whole_number
from baconian.common.error import InappropriateParameterSetting, RepeatedKeyError, WrongTypeError
from baconian.common.files import PathLike
from baconian.common.importing import distrust, import_class
from baconian.common.json_input import located, read_json_object, with_lower_case_keys
from baconian.common.seeding import resolve_seed
from baconian.config import format_1
from baconian.config.registry import algorithm_names, class_reference_of, own_spelling
from baconian.config.template import Template, load_template, with_partners

FORMAT_VERSION = 1
DEFAULT_STEPS = 100_000
SUPPLIED = "supplied"
"""The value of `eval_env`, `encoder` or `data` in a run that was given a Python object for it."""
RANDOM_RULE = "random"
"""The name of the rule that draws evenly from the allowed actions."""
MODULES = "modules"
"""Where a run's `config.json` lists the modules of those parts that no setting names."""
_FIELDS = ("format_version", "algorithm", "env", "steps", "seed", "config", "origin")
_NOTES = ("$schema", MODULES)
_TIMES_PER_RUN = {"eval_every": 20, "checkpoint_every": 10}


@dataclass(frozen=True)
class Spec:
    """`env` is None where the environment has no id that makes it again.

    `origin` says what else the run began from: nothing ("spec"), a "script" that built it by hand,
    another run's "weights", or a whole "checkpoint". A suite's "rule" is named in `algorithm`, and
    takes no steps.
    """

    algorithm: str
    env: str | None
    steps: int
    seed: int
    config: Mapping[str, Any]
    origin: str = "spec"

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Spec":
        fields = {
            key: value for key, value in stored.items() if key not in ("format_version", *_NOTES)
        }
        config = load_template("run").defaults() | format_1.upgraded_settings(stored["config"])
        return cls(**{**fields, "config": config})

    @classmethod
    def of_script(
        cls, algorithm: str, env: str | None, steps: int, seed: int, config: Mapping[str, Any]
    ) -> "Spec":
        """What is known of a run that was built by hand."""
        settings = with_intervals(load_template("run").defaults() | dict(config), steps)
        return cls(algorithm, env, steps, seed, settings, origin="script").with_threads(1)

    @classmethod
    def of_rule(cls, rule: str, env: str, *layers: Mapping[str, Any]) -> "Spec":
        return cls(rule, env, 0, 0, load_template("run").layered(*layers), origin="rule")

    @property
    def is_rule(self) -> bool:
        return self.origin == "rule"

    @property
    def algorithm_settings(self) -> dict[str, Any]:
        run_keys = load_template("run").settings
        return {key: value for key, value in self.config.items() if key not in run_keys}

    @property
    def address_of_envs(self) -> str | None:
        """The Ray cluster in which the training environments step. Several workers use it first."""
        return self.config["ray_address"] if self.config.get("workers", 1) == 1 else None

    def with_settings(self, **settings: Any) -> "Spec":
        return replace(self, config={**self.config, **settings})

    def with_threads(self, count: int) -> "Spec":
        """With that many, unless it sets its own."""
        return self.with_settings(threads=self.config["threads"] or count)

    def sized_for(self, numbers: int) -> "Spec":
        """With all its settings, for a task with that many in an observation and an action."""
        sized = template_of(self.algorithm).sized_for(numbers)
        return replace(self, config={**sized, **self.config})

    def as_it_began(self, stored: Mapping[str, Any]) -> "Spec":
        """To go on from `stored` settings: an earlier release's choices replace today's."""
        template = template_of(self.algorithm).joined(load_template("run"))
        earlier = format_1.own_choices(template, self.algorithm, self.env, stored)
        usual = resolve_spec(self.algorithm, self.env).config if earlier else {}
        kept = {k: v for k, v in earlier.items() if self.config.get(k) == usual.get(k)}
        return self.with_settings(**kept)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}


@dataclass(frozen=True)
class OwnEnv:
    """A user's object or function. It may have changed since `lookalike_id` made it."""

    lookalike_id: str | None = None


def resolve_spec(
    source: PathLike,
    env: str | OwnEnv | None = None,
    steps: int | None = None,
    seed: int | None = None,
    config: Mapping[str, Any] | list[Mapping[str, Any]] | None = None,
    has_weights: bool = False,
) -> Spec:
    """Settles a run: defaults, then tuned settings, then the spec file, then the arguments.

    `config` may be a list, whose later tables win. Settings that follow the task's size, and that
    none of these gives, are left out until `Spec.sized_for`.
    """
    stored, is_of_a_run = _read_source(source)
    if stored.get("origin", "spec") != "spec" and not has_weights:
        raise InappropriateParameterSetting(
            f"{source} describes a run that began from another. To start from its weights again, "
            'add --init-from DIR; to start afresh, remove "origin" from a copy of the file.'
        )
    template = template_of(stored["algorithm"]).joined(load_template("run"))
    from_file, given = _first(stored.get("config"), {}), _first(config, {})
    given = given if isinstance(given, list) else [given]
    for layer in (from_file, *given):
        if not isinstance(layer, Mapping):
            raise WrongTypeError(f"config must map settings to values; got {layer!r}.")
    try:
        from_file = template.check(
            format_1.settings_for(template, from_file) if is_of_a_run else from_file
        )
    except RepeatedKeyError as error:
        raise located(error, source) from None
    is_own, is_tuned = isinstance(env, OwnEnv), template.layered(from_file, *given)["tuned"]
    if isinstance(env, OwnEnv):
        # What suits the stock task may suit this one, but its equations and its copies do not.
        tuned = template.tuned_for(_first(env.lookalike_id, stored.get("env")), is_tuned)
        tuned = {k: v for k, v in tuned.items() if k not in ("num_envs", *template.env_keys)}
        env = None
    else:
        env = _first(env, stored.get("env"))
        tuned = template.tuned_for(env, is_tuned)
    steps = _first(steps, stored.get("steps"), tuned.pop("steps", DEFAULT_STEPS))
    steps = whole_number("steps", steps, minimum=1)
    if is_of_a_run:  # It lacks only settings newer than itself, whose defaults change nothing.
        tuned = {key: value for key, value in tuned.items() if key in template.env_keys}
    if stored.get("env") not in (None, env):  # What the file says of its own does not hold here.
        own_keys = (*template.env_keys, "env_kwargs")
        from_file = {key: value for key, value in from_file.items() if key not in own_keys}
    settings = template.layered(tuned, from_file, *given)
    if settings["env_kwargs"] or settings["wrappers"]:  # The id's known equations may not hold.
        tuned = {key: value for key, value in tuned.items() if key not in template.env_keys}
        settings = template.layered(tuned, from_file, *given)
    if is_own and settings["env_kwargs"]:
        raise InappropriateParameterSetting(
            "env_kwargs needs an environment that is given by its id."
        )
    chosen = {key for layer in (tuned, from_file, *given) for key in template.check(layer)}
    for key in template.sized_keys - with_partners(chosen):
        del settings[key]
    seed = resolve_seed(_first(seed, stored.get("seed"), 0))
    origin = "weights" if has_weights else "spec"
    return Spec(stored["algorithm"], env, steps, seed, with_intervals(settings, steps), origin)


def with_intervals(settings: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """`settings`, with each interval that was left open spread over a run of `steps`."""
    filled = dict(settings)
    for key, times in _TIMES_PER_RUN.items():
        filled[key] = _first(filled[key], max(math.ceil(steps / times), filled["log_every"]))
    return filled


def template_of(algorithm: str) -> Template:
    algorithm = own_spelling(algorithm)
    reference = class_reference_of(algorithm)
    if reference != algorithm:
        return load_template(algorithm)
    cls: Any = import_class(reference, object)
    if not hasattr(cls, "from_config"):  # `Algo` itself lies in a layer that imports this one.
        raise WrongTypeError(f"{reference} is not a subclass of Algo.")
    return Template(algorithm, "", {}, {}) if cls.template is None else load_template(cls.template)


def _read_source(source: PathLike) -> tuple[dict[str, Any], bool]:
    """What a name or a file says of a run, and whether it is the `config.json` of one."""
    if not isinstance(source, str | os.PathLike):
        raise WrongTypeError(f"Give an algorithm's name, a file or module:Class, not {source!r}.")
    source = own_spelling(source) if isinstance(source, str) else source
    if source not in algorithm_names() and (inside := Path(source, "config.json")).is_file():
        raise InappropriateParameterSetting(
            f"{source} is a folder. To repeat its run, give {inside}."
        )
    if not _is_file_name(source):
        return {"algorithm": str(source)}, False
    file = Path(source).expanduser()
    is_of_a_run = file.name == "config.json" and (file.parent / "run.json").exists()
    if is_of_a_run:
        distrust(file.parent)
    return _read_spec_file(source), is_of_a_run


def _is_file_name(source: PathLike) -> bool:
    path = Path(source)
    is_json = path.suffix.lower() in (".json", ".jsonc", ".json5")
    return not isinstance(source, str) or is_json or len(path.parts) > 1


def read_spec_json(path: PathLike) -> dict[str, Any]:
    try:
        stored = with_lower_case_keys(read_json_object(path))
    except RepeatedKeyError as error:
        raise located(error, path) from None
    version = whole_number("format_version", stored.get("format_version", FORMAT_VERSION), 1)
    if version > FORMAT_VERSION:
        raise InappropriateParameterSetting(
            f"{path} has format {version}, which needs a newer release of baconian."
        )
    return format_1.upgraded_document(stored) if "format_version" in stored else stored


def _read_spec_file(path: PathLike) -> dict[str, Any]:
    stored = read_spec_json(path)
    if stored.get("origin") == "script":
        raise InappropriateParameterSetting(
            f"{path} describes a run that a script built by hand. Run that script to repeat it."
        )
    for key in stored:
        if key not in (*_FIELDS, *_NOTES):
            hint = suggestion(key, _FIELDS) or ' Settings belong under "config".'
            raise InappropriateParameterSetting(f"{path} has the unknown key {key!r}.{hint}")
    if not isinstance(stored.get("algorithm"), str):
        raise InappropriateParameterSetting(f'{path} needs an "algorithm", such as "ppo".')
    if not isinstance(stored.get("env"), str | None):
        raise WrongTypeError(f'{path}: "env" must be an id, such as "CartPole-v1".')
    return stored | {"algorithm": own_spelling(stored["algorithm"])}


def _first(*candidates: Any) -> Any:
    return next((candidate for candidate in candidates if candidate is not None), None)
