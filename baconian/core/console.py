"""A script's own messages, on standard error and in a file."""

import logging
from pathlib import Path
from typing import Any

from baconian.common.error import InappropriateParameterSetting
from baconian.common.files import PathLike, writing
from baconian.common.singleton import Singleton
from baconian.config.global_config import GlobalConfig
from baconian.core.logger import Logger

_LEVELS = ("NOTSET", "DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")


class ConsoleLogger(Singleton):
    """Until `init`, it prints by `GlobalConfig`'s level, and writes no file."""

    inited_flag = False

    def _start(self) -> None:
        self.inited_flag = False
        self._logger: logging.Logger | None = None

    def init(
        self,
        to_file_flag: bool,
        level: str,
        to_file_name: PathLike | None = None,
        logger_name: str = "console_logger",
    ) -> None:
        """A logger that is open stays as it is."""
        if self.inited_flag:
            return
        logger = _new_logger(logger_name, level)
        if to_file_flag:
            config = GlobalConfig()
            usual = Path(config.DEFAULT_LOG_PATH, config.DEFAULT_CONSOLE_LOG_FILE_NAME)
            with writing(path := Path(to_file_name or usual).expanduser()):
                path.parent.mkdir(parents=True, exist_ok=True)
                _attach(logger, logging.FileHandler(path, encoding="utf-8"))
        self._logger, self.inited_flag = logger, True

    def print(self, p_type: str, p_str: str, *args: Any) -> None:
        """`p_type` is "debug", "info", "warning", "error" or "critical"."""
        logger = self._logger or _new_logger("console_logger", GlobalConfig().DEFAULT_LOG_LEVEL)
        logger.log(_level_of(p_type), p_str, *args)

    def flush(self) -> None:
        for handler in self._logger.handlers if self._logger else ():
            handler.flush()

    def close(self) -> None:
        for handler in self._logger.handlers if self._logger else ():
            handler.close()
        self._start()

    reset = close


def reset_logging() -> None:
    """Writes and closes both loggers."""
    try:
        Logger().reset()
    finally:
        ConsoleLogger().reset()


def _new_logger(name: str, level: str) -> logging.Logger:
    """It stands outside `logging`'s tree, whose handlers would print each line again."""
    logger = logging.Logger(name, _level_of(level))
    _attach(logger, logging.StreamHandler())
    return logger


def _attach(logger: logging.Logger, handler: logging.Handler) -> None:
    handler.setFormatter(logging.Formatter(GlobalConfig().DEFAULT_LOGGING_FORMAT))
    logger.addHandler(handler)


def _level_of(name: str) -> int:
    if str(name).upper() not in _LEVELS:
        raise InappropriateParameterSetting(f"A level is one of {', '.join(_LEVELS)}: {name!r}.")
    return logging.getLevelNamesMapping()[name.upper()]
