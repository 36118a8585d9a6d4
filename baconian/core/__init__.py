"""Named objects with statuses, counters, records and parameters; environments. No TensorFlow."""

from baconian.core.basic import Basic
from baconian.core.collector import StatusCollector
from baconian.core.console import ConsoleLogger, reset_logging
from baconian.core.env import Env, EnvSpec
from baconian.core.logger import Logger
from baconian.core.parameters import Parameters
from baconian.core.recorder import Recorder, get_global_recorder, record_return_decorator
from baconian.core.status import (
    Status,
    StatusWithSubInfo,
    get_global_status_collect,
    register_counter_info_to_status_decorator,
)

__all__ = [
    "Basic",
    "ConsoleLogger",
    "Env",
    "EnvSpec",
    "Logger",
    "Parameters",
    "Recorder",
    "Status",
    "StatusCollector",
    "StatusWithSubInfo",
    "get_global_recorder",
    "get_global_status_collect",
    "record_return_decorator",
    "register_counter_info_to_status_decorator",
    "reset_logging",
]
