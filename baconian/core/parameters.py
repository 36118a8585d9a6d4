"""An object's hyperparameters, and their schedules."""

import contextlib
import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from baconian.common.array_json import encode, read_document
from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting, UsageError
from baconian.common.files import PathLike, make_folder, write_atomically
from baconian.common.schedulers import Scheduler
from baconian.common.state import Parts, Role, Slot, Stateful, Values, copy_state, restore, walk
from baconian.config.dict_config import DictConfig, check_same_kind


class Parameters(Stateful):
    """Values read as `p("key")`: a schedule's, else from `parameters`, else `source_config`."""

    def __init__(
        self,
        parameters: dict[str, Any],
        source_config: DictConfig | None = None,
        name: str = "parameters",
        to_scheduler_param_tuple: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        self.name = name
        self.to_scheduler_param_list = list(to_scheduler_param_tuple or ())
        self._parameters = parameters
        self._source_config = DictConfig({}) if source_config is None else source_config
        self._schedulers: dict[str, Scheduler] = {}
        self._last_scheduled: dict[str, Any] = {}  # with those of schedules that loading has lost

    def __call__(self, key: str) -> Any:
        return self.value_of(key)

    def __getitem__(self, key: str) -> Any:
        return self(key)

    def value_of(self, key: str) -> Any:
        """The present value, also where calling would give a placeholder."""
        settings = self._source_config.config_dict
        if key in settings and not (self._parameters or self._schedulers):
            return settings[key]
        key = self._known(key)
        if key in self._schedulers:
            self._last_scheduled[key] = self._schedulers[key].value()
            return self._last_scheduled[key]
        return self._parameters[key] if key in self._parameters else self._source_config[key]

    def present_values(self) -> Mapping[str, Any]:
        """Every value by name, to be read at once. It is quicker than asking for several."""
        settings = self._source_config.config_dict
        if not (self._parameters or self._schedulers):
            return settings
        return {**settings, **self._parameters, **{k: self.value_of(k) for k in self._schedulers}}

    @property
    def has_schedules(self) -> bool:
        return bool(self._schedulers)

    def init(self) -> None:
        self.attach_schedulers()

    def attach_schedulers(self) -> None:
        """Attaches the `{param_key, scheduler}` entries of `to_scheduler_param_list`."""
        for entry in self.to_scheduler_param_list:
            self._attach(entry["param_key"], entry["scheduler"])

    def set(self, key: str, new_val: Any) -> None:
        """Changes a value from the next call on. This ends its schedule, if it had one."""
        key = self._known(key)
        self._store(key, new_val)
        self._schedulers.pop(key, None)
        self._last_scheduled.pop(key, None)

    def set_scheduler(self, param_key: str, scheduler: Scheduler) -> None:
        """Makes a value follow `scheduler`, whose `initial_p` becomes the present value."""
        present = self.value_of(param_key)
        self._attach(param_key, scheduler)
        scheduler.initial_p = present

    def update(self) -> None:
        """Stores each schedule's present value, where `source_config` shows it too."""
        for key in self._schedulers:
            self._store(key, self.value_of(key))

    def copy_from(self, source_parameter: "Parameters") -> None:
        copy_state(source_parameter, self)

    def save(self, save_path: PathLike, global_step: int, name: str | None = None) -> None:
        path = Path(save_path, f"{name or self.name}-{global_step}.json").expanduser()
        make_folder(path.parent)
        write_atomically(path, encode(_ValuesSlot(self).read()).encode())

    def load(self, load_path: PathLike, name: str, global_step: int) -> None:
        values = read_document(Path(load_path, f"{name}-{global_step}.json").expanduser())
        restore({"values": _ValuesSlot(self)}, {"values": values})

    def declare_state(self) -> Parts:
        timers = {f"schedule_of_{key}": scheduler for key, scheduler in self._schedulers.items()}
        return {"values": _ValuesSlot(self), "scheduled": _ScheduledSlot(self), **timers}

    def _attach(self, key: str, scheduler: Scheduler) -> None:
        key = self._known(key)
        self._source_config.check_unlocked(key)
        self._last_scheduled.setdefault(key, self.value_of(key))  # It may be saved unread.
        self._schedulers[key] = scheduler

    def _lost_schedules(self) -> list[str]:
        pending = {self._known(entry["param_key"]) for entry in self.to_scheduler_param_list}
        return sorted(self._last_scheduled.keys() - self._schedulers.keys() - pending)

    def _known(self, key: str) -> str:
        if key in self._parameters:
            return key
        if key in self._source_config:
            return self._source_config.spelling_of(key)
        choices = [*self._parameters, *self._source_config.config_dict]
        raise _UnknownParameter(f"{self.name} has no key {key!r}.{suggestion(key, choices)}")

    def _store(self, key: str, value: Any) -> None:
        if key in self._parameters:
            check_same_kind(key, value, self._parameters[key])
            self._parameters[key] = value
        else:
            self._source_config.set(key, value)


def check_schedules(parts: Parts) -> None:
    """Raises if saving or copying has lost a schedule, since training would go on differently."""
    for owner in (slot._owner for _, slot in walk(parts) if isinstance(slot, _ScheduledSlot)):
        for key in owner._lost_schedules():
            raise UsageError(
                f"{key} followed a schedule, which cannot be saved or copied. Before training on, "
                f"give it again with parameters.set_scheduler({key!r}, ...), or hold the value "
                f"with parameters.set({key!r}, {owner.value_of(key)!r})."
            )


class _UnknownParameter(InappropriateParameterSetting, KeyError):
    __str__ = Exception.__str__  # KeyError would wrap the message in quotes.


class _ValuesSlot(Slot):
    def __init__(self, owner: Parameters) -> None:
        super().__init__(Role.LEARNER)
        self._owner = owner

    def read(self) -> Values:
        return {**self._owner._source_config.changeable(), **self._owner._parameters}

    def check(self, values: Values) -> None:
        for key, value in values.items():
            if self._owner._known(key) not in self._owner._parameters:
                self._owner._source_config.checked(key, value)

    def write(self, values: Values) -> None:
        for key, value in copy.deepcopy(dict(values)).items():
            if key in self._owner._parameters:
                self._owner._parameters[key] = value
            else:
                self._owner._source_config.set(key, value)


class _ScheduledSlot(Slot):
    """What each schedule last gave. A schedule's clock is a closure, and cannot be saved."""

    def __init__(self, owner: Parameters) -> None:
        super().__init__(Role.LEARNER)
        self._owner = owner

    def read(self) -> Values:
        return self._owner._last_scheduled

    def check(self, values: Values) -> None:
        for key in values:
            self._owner._known(key)

    def write(self, values: Values) -> None:
        owner = self._owner
        owner._last_scheduled = {
            **{key: owner._last_scheduled[key] for key in owner._schedulers},
            **values,
        }
        for key in owner._lost_schedules():
            with contextlib.suppress(InappropriateParameterSetting):  # 2.5 epochs, say
                owner._store(key, values[key])
