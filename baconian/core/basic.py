"""The base of every named object."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from baconian.common.files import PathLike
from baconian.common.state import Parts, Stateful
from baconian.config.global_config import GlobalConfig
from baconian.config.template import load_template
from baconian.core.onlookers import Asker, Look, Onlookers
from baconian.core.scope import current_scope
from baconian.core.status import Status, StatusWithSubInfo


class Basic(Stateful):
    """An object with a status, and a name that is unique in its graph.

    A subclass may name a `template`: one of the package's, or a JSON file by its path from the
    class's own module. Its `required_key_dict` then comes from that.
    """

    STATUS_LIST: ClassVar[tuple[str, ...]] = ("TRAIN", "TEST")
    INIT_STATUS: ClassVar[str | None] = None
    template: ClassVar[PathLike | None] = None
    required_key_dict: ClassVar[Mapping[str, Any]] = {}
    allow_duplicate_name: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.template is not None and "template" in vars(cls):
            if Path(cls.template).suffix == ".json":
                cls.template = Path(inspect.getfile(cls)).resolve().parent / cls.template
            cls.required_key_dict = load_template(cls.template).defaults()

    def __init__(self, name: str, status: Status | None = None) -> None:
        if not (self.allow_duplicate_name or GlobalConfig().DEFAULT_TURN_OFF_GLOBAL_NAME_FLAG):
            current_scope().claim(name, self)
        self._name = name
        self._status: Any = StatusWithSubInfo(self) if status is None else status

    @property
    def name(self) -> str:
        return self._name

    @property
    def status_keeper(self) -> Any:
        """The `Status` object, which holds the counters too."""
        return self._status

    @property
    def status_list(self) -> tuple[str, ...]:
        return self.STATUS_LIST

    @property
    def is_training(self) -> bool:
        return self._status.value == "TRAIN" and not self._status.onlookers.asker()

    @property
    def is_testing(self) -> bool:
        return self._status.value == "TEST" or bool(self._status.onlookers.asker())

    @property
    def is_being_looked_at(self) -> bool:
        return self._status.onlookers.asker() is not None

    @property
    def asker(self) -> Asker:
        by_status = Asker.TESTING if self._status.value == "TEST" else Asker.TRAINING
        return self._status.onlookers.asker() or by_status

    @property
    def onlookers(self) -> Onlookers:
        return self._status.onlookers

    def looking(self) -> Look:
        """A context in which this thread's calls act and count as a test's, whatever the status."""
        return self.onlookers.looking_as(self.onlookers.asker() or Asker.TESTING)

    def share_looks_with(self, other: "Basic") -> None:
        """Makes a look at either of the two a look at both."""
        self._status.onlookers = other.onlookers

    def get_status(self) -> dict[str, Any]:
        """The status, and the counters kept under it."""
        return self._status.get_status()

    def set_status(self, val: str) -> None:
        self._status.set_status(val)

    def get_count(self, info_key: str, under_status: str) -> int:
        """A counter's value under a status; 0 if it has not counted there."""
        return self._status.get_specific_info_key_status(info_key, under_status)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "status": self._status}
