"""The ranges in which tuning looks for settings."""

import json
from collections.abc import Mapping
from typing import Any

from baconian.common.error import InappropriateParameterSetting, UsageError
from baconian.common.json_input import with_lower_case_keys
from baconian.config.template import Template

_FORMS = 'a list of choices, or {"low": 0.0001, "high": 0.01} with "log": true if it is so spread'


class SearchSpace:
    """Each of `ranges` is a list of choices, or a table of `low`, `high` and perhaps `log`."""

    def __init__(self, template: Template, ranges: Mapping[str, Any]) -> None:
        self._template = template
        if not ranges:
            raise InappropriateParameterSetting(
                f"{template.name} has no setting left to search. Give ranges with --space FILE."
            )
        self.ranges: dict[str, Any] = {}
        for spelling, given in ranges.items():
            key = template.key_for(spelling) or spelling  # It may be `outer.inner`.
            try:
                self.ranges[key] = self._checked(key, given)
            except UsageError as error:
                raise type(error)(f"In the search space: {error}") from None

    def draw(self, trial: Any) -> dict[str, Any]:
        """The settings that an Optuna trial suggests."""
        return {key: self._draw(trial, key, span) for key, span in self.ranges.items()}

    def _draw(self, trial: Any, key: str, span: Any) -> Any:
        if isinstance(span, list):  # As text, since Optuna stores no lists.
            return json.loads(trial.suggest_categorical(key, list(map(json.dumps, span))))
        if self._is_count(key, span):
            return trial.suggest_int(key, int(span["low"]), int(span["high"]), log=span["log"])
        drawn = trial.suggest_float(key, span["low"], span["high"], log=span["log"])
        short = float(f"{drawn:.4g}")
        return short if span["low"] <= short <= span["high"] else drawn

    def _is_count(self, key: str, span: Mapping[str, Any]) -> bool:
        if key in self._template.settings:
            return "integer" in self._template.settings[key].get("type", "")
        return type(span["low"]) is type(span["high"]) is int

    def _checked(self, key: str, given: Any) -> Any:
        span: Any
        if isinstance(given, list) and given:
            span, values = given, given
        else:
            span = {"log": False} | with_lower_case_keys(given if isinstance(given, dict) else {})
            values = [span.get("low"), span.get("high")]
            is_range = len(span) == 3 and all(type(value) in (int, float) for value in values)
            if not (is_range and type(span["log"]) is bool and values[0] < values[1]):
                raise InappropriateParameterSetting(f"{key} needs {_FORMS}; got {given!r}.")
            if span["log"] and values[0] <= 0:
                raise InappropriateParameterSetting(f"{key} needs a low above 0 for a log scale.")
        for value in values:
            self._template.check({key: value})
        return span
