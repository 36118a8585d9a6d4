"""What a worker is asked to do, and what it tells of that. Both travel as lines of JSON."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from baconian.common.error import WorkerError

Event = dict[str, Any]
"""Its "kind" is "step", "evaluation", "checkpoint" or "warning", and at last "done" or "error"."""
Listener = Callable[[Event], bool | None]
"""The worker waits while this runs. If it returns true, the training ends early."""


@dataclass(frozen=True)
class Job:
    """Trains `spec` in `folder`, or goes on there, then plays `episodes` with what it has learned.

    A "check" only builds the agent and its environments. The spec of a rule is not trained.
    """

    kind: Literal["check", "train"]
    spec: dict[str, Any]
    device: str
    folder: str = ""
    episodes: int = 0


class JobFailed(WorkerError):
    """The job raised an error. `details` is its traceback."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class JobLost(JobFailed):
    """The job's process or machine died, so another try may succeed."""


class Exchanger(Protocol):
    def exchange(self, message: dict[str, Any]) -> Event:
        """Sends a job, or the answer to the last event, and gives the next event."""


class Pool(Protocol):
    """Where jobs run. Up to `slots` threads may call `perform` at once."""

    slots: int

    def perform(self, job: Job, listen: Listener) -> Event:
        """The job's "done" event."""

    def stop(self) -> None:
        """Has the running jobs save and end, as lost."""


def converse(worker: Exchanger, job: Job, listen: Listener) -> Event:
    event = worker.exchange(dataclasses.asdict(job))
    while event["kind"] not in ("done", "error"):
        event = worker.exchange({"finish": bool(listen(event))})
    if event["kind"] == "error":
        raise JobFailed(event["message"], event["details"])
    return event
