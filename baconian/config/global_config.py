"""Process-wide defaults for hand-built experiments."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from baconian.common.error import AttemptToChangeFreezeGlobalConfigError
from baconian.common.singleton import Singleton
from baconian.config.dict_config import check_same_kind

_DEFAULTS = {
    "DEFAULT_LOG_PATH": "log_path",
    "DEFAULT_MODEL_CHECKPOINT_PATH": str(Path("log_path", "model_checkpoints")),
    "DEFAULT_EXPERIMENT_END_POINT": {
        "TOTAL_AGENT_TRAIN_SAMPLE_COUNT": 500,
        "TOTAL_AGENT_TEST_SAMPLE_COUNT": None,
        "TOTAL_AGENT_UPDATE_COUNT": None,
    },
    "DEFAULT_MAX_TF_SAVER_KEEP": 5,
    "DEFAULT_TURN_OFF_GLOBAL_NAME_FLAG": False,
    "DEFAULT_ALLOWED_EXCEPTION_OR_ERROR_LIST": (),
    "DEFAULT_LOG_LEVEL": "DEBUG",
    "DEFAULT_LOGGING_FORMAT": "%(levelname)s:%(asctime)-15s: %(message)s",
    "DEFAULT_WRITE_CONSOLE_LOG_TO_FILE_FLAG": True,
    "DEFAULT_CONSOLE_LOG_FILE_NAME": "console.log",
    "DEFAULT_CONSOLE_LOGGER_NAME": "console_logger",
}


class GlobalConfig(Singleton):
    """A singleton whose keys are attributes. It is frozen while a hand-built experiment runs."""

    _values: dict[str, Any]
    freeze_flag: bool

    def _start(self) -> None:
        vars(self).update(_values=copy.deepcopy(_DEFAULTS), freeze_flag=False)

    def __getattr__(self, key: str) -> Any:
        if key not in self._values:
            raise AttributeError(f"GlobalConfig has no key {key!r}.")
        return self._values[key]

    def __setattr__(self, key: str, value: Any) -> None:
        self.set(key, value)

    def set(self, key: str, val: Any) -> None:
        self.set_new_config({key: val})

    def set_new_config(self, config_dict: Mapping[str, Any]) -> None:
        if self.freeze_flag:
            raise AttemptToChangeFreezeGlobalConfigError(
                f"GlobalConfig is frozen: set {', '.join(config_dict)} before the experiment runs."
            )
        for key, value in config_dict.items():
            check_same_kind(key, value, self._values.get(key))
        if log_path := config_dict.get("DEFAULT_LOG_PATH"):
            self._values["DEFAULT_MODEL_CHECKPOINT_PATH"] = str(Path(log_path, "model_checkpoints"))
        self._values.update(config_dict)

    def return_all_as_dict(self) -> dict[str, Any]:
        return dict(self._values)

    def freeze(self) -> None:
        vars(self)["freeze_flag"] = True

    def unfreeze(self) -> None:
        vars(self)["freeze_flag"] = False

    @contextlib.contextmanager
    def changed(self, **values: Any) -> Iterator[None]:
        """Sets keys for a block. Afterwards they, and those that follow them, are as before."""
        earlier = self.return_all_as_dict()
        self.set_new_config(values)
        touched = {key for key, value in earlier.items() if value is not self._values[key]}
        try:
            yield
        finally:
            self._values.update({key: earlier[key] for key in touched})

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        was_frozen = self.freeze_flag
        self.freeze()
        try:
            yield
        finally:
            vars(self)["freeze_flag"] = was_frozen
