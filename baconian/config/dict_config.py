"""A dictionary of settings that checks what goes into it."""

import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from baconian.common.error import InappropriateParameterSetting, MissedConfigError, WrongTypeError
from baconian.common.files import PathLike
from baconian.config.template import Template, load_template


class DictConfig:
    """Settings, read as `config("key")` or `config["key"]`.

    `from_template` makes one that holds every setting of an algorithm and checks each type and
    range. The constructor wraps a dict for a class without a template; the values in
    `required_key_dict` then only indicate types.
    """

    def __init__(
        self,
        required_key_dict: Mapping[str, Any],
        config_dict: dict[str, Any] | None = None,
        cls_name: str = "",
    ) -> None:
        self.required_key_dict = required_key_dict
        self.cls_name = cls_name
        self._values = {} if config_dict is None else config_dict
        self._template: Template | None = None
        self._extras: dict[str, Any] = {}  # A script's own keys, which the template lacks.
        self._locked: frozenset[str] = frozenset()

    @classmethod
    def from_template(cls, name: PathLike, env: str | None = None, **settings: Any) -> Self:
        """The template's defaults, then its tuned settings for `env`, then `settings`."""
        if not isinstance(env, str | None):
            raise WrongTypeError(f'env must be an id, such as "CartPole-v1"; got {env!r}.')
        template = load_template(name)
        tuned = {k: v for k, v in template.tuned_for(env).items() if k in template.settings}
        return cls.completed(template, template.layered(tuned, settings))

    @classmethod
    def completed(cls, template: Template, settings: Mapping[str, Any]) -> Self:
        config = cls(template.defaults(), cls_name=template.name)
        config._template = template
        config._values = template.defaults() | template.check(settings)
        return config

    @property
    def config_dict(self) -> dict[str, Any]:
        return self._values

    @config_dict.setter
    def config_dict(self, settings: Mapping[str, Any]) -> None:
        checked = {self.spelling_of(k): self.checked(k, value) for k, value in settings.items()}
        missing = [key for key in self.required_key_dict if key not in checked]
        if missing:
            raise MissedConfigError(f"{self.cls_name} needs the settings {', '.join(missing)}.")
        if self._template is None:
            self._values = checked
        else:
            self._values.update(checked)

    @property
    def constants(self) -> Mapping[str, Any]:
        """What can be read like a setting, though its template offers no choice."""
        return self._template.constants if self._template else {}

    def __contains__(self, key: str) -> bool:
        return self.spelling_of(key) in self._values or key in self._extras

    def __getitem__(self, key: str) -> Any:
        try:
            return self._values[self.spelling_of(key)]
        except KeyError:
            if key in self._extras:
                return self._extras[key]
            if key in self.constants:
                return self.constants[key]
            raise KeyError(f"{self.cls_name} has no setting {key!r}.") from None

    __call__ = __getitem__

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self:
            raise AttributeError(key)
        return self[key]

    def __setattr__(self, key: str, value: Any) -> None:
        if "_locked" in vars(self) and key in self:
            self.set(key, value)
        else:
            super().__setattr__(key, value)

    def __repr__(self) -> str:
        return f"DictConfig({self.cls_name!r}, {self._values})"

    def set(self, key: str, val: Any) -> None:
        values = self._extras if key in self._extras else self._values
        values[self.spelling_of(key)] = self.checked(key, val)

    def spelling_of(self, key: str) -> str:
        """The name under which `key`, in any letter case, is stored."""
        return (self._template.key_for(key) or key) if self._template else key

    def checked(self, key: str, value: Any) -> Any:
        """`value` as `set` would store it. Raises if `key` cannot take it."""
        if self._template is None or key in self._extras:
            check_same_kind(key, value, self.required_key_dict.get(key))
            return value
        ((key, value),) = self._template.check({key: value}).items()
        if value != self._values[key]:
            self.check_unlocked(key)
        return value

    def check_unlocked(self, key: str) -> None:
        if self.spelling_of(key) in self._locked:
            raise InappropriateParameterSetting(
                f"{key} is built into the graph and cannot change: make a new {self.cls_name}."
            )

    def changeable(self) -> dict[str, Any]:
        """The settings that may still change."""
        return {key: value for key, value in self._values.items() if key not in self._locked}


def construct_dict_config(
    config_or_config_dict: DictConfig | Mapping[str, Any], obj: Any
) -> DictConfig:
    """The settings that `obj` was given, as a `DictConfig` of its own.

    If its class has a `template`, they are checked against it and the fixed ones are locked. An
    absent one takes its default, and an unknown one is refused unless `required_key_dict` has it.
    """
    given = config_or_config_dict
    if not isinstance(given, DictConfig | Mapping):
        raise WrongTypeError(f"Settings must be a dict or a DictConfig, not {given!r}.")
    settings = given.config_dict if isinstance(given, DictConfig) else given
    if getattr(obj, "template", None) is None:
        return DictConfig(obj.required_key_dict, dict(settings), type(obj).__name__)

    template = load_template(obj.template)
    extras = {}
    if not (isinstance(given, DictConfig) and given._template):
        extras = {key: value for key, value in settings.items() if not template.key_for(key)}
        for key in extras:
            if key not in getattr(obj, "required_key_dict", ()):
                raise InappropriateParameterSetting(
                    f"{template.unknown_key_message(key)} If it is your own, list it in your "
                    "subclass's required_key_dict."
                )
        settings = {key: value for key, value in settings.items() if key not in extras}
    config = DictConfig.completed(template, settings)
    config._extras = extras
    config._locked = frozenset(k for k, schema in template.settings.items() if schema.get("fixed"))
    return config


def check_same_kind(key: str, value: Any, example: Any) -> None:
    """Raises unless `value` can stand in for `example`. Any number can stand in for another."""
    if value is None or example is None or isinstance(value, _kind(example)):
        return
    raise WrongTypeError(f"{key} must be of type {type(example).__name__}; got {value!r}.")


def _kind(example: Any) -> type | tuple[type, ...]:
    for kinds in ((bool, np.bool_), (numbers.Real,), (list, tuple), (str, Path)):
        if isinstance(example, kinds):
            return kinds
    return type(example)
