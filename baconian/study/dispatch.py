"""Keeping a pool busy, under one progress display, until the work is done or a signal stops it."""

import sys
import threading
from collections.abc import Callable, Iterable
from concurrent import futures
from typing import TypeVar

from baconian.common.progress import ProgressDisplay
from baconian.common.stop_signals import DeferredStop
from baconian.study.jobs import Event, Job, JobLost, Listener, Pool

_T = TypeVar("_T")

_TRIES = 3
_SECONDS_BETWEEN_LOOKS = 0.2


class Stopped(Exception):
    """The job was cut short by a stop, and has not failed."""


class Dispatcher:
    """`quiet` hides progress only."""

    def __init__(self, pool: Pool, quiet: bool) -> None:
        self._pool, self._quiet = pool, quiet
        self._is_stopped = False
        self._steps: dict[str, int] = {}  # by folder
        self._display: ProgressDisplay | None = None
        self._warnings: set[str] = set()
        self._printing = threading.Lock()

    def each(
        self, work: Callable[[_T], None], items: Iterable[_T], steps: int = 0, done: int = 0
    ) -> None:
        """Calls `work`, which calls `perform`, on each item and on a thread for each slot.

        Given the `steps` of all the items, it shows progress from those that are `done`.
        """
        self._steps = {}
        with DeferredStop() as stop, futures.ThreadPoolExecutor(self._pool.slots) as threads:
            self._display = ProgressDisplay(done, steps) if steps and not self._quiet else None
            calls = [threads.submit(self._unless_stopped, work, item) for item in items]
            try:
                while (ended := futures.wait(calls, _SECONDS_BETWEEN_LOOKS)).not_done:
                    if stop.is_asked or any(call.exception() for call in ended.done):
                        self._stop()
                    if self._display and self._display.is_due:
                        self._show(done, len(ended.not_done))
                self._show(done, 0)
            except BaseException:
                self._stop()
                raise
            finally:
                if self._display:
                    self._display.close()
                    self._display = None
            for call in calls:
                call.result()
            if stop.is_asked:
                print("Stopped. To go on: run the same command again.", file=sys.stderr)

    def perform(self, job: Job, label: str, listen: Listener | None = None, done: int = 0) -> Event:
        """The job's "done" event. A lost job is tried again. `done` steps were taken before."""

        def on_event(event: Event) -> bool | None:
            if event["kind"] == "warning":
                self._warn(f"{label}: {event['message']}")
                return None
            self._steps[job.folder] = min(event["step"], job.spec["steps"]) - done
            return listen(event) if listen else None

        tries = 0
        try:
            while True:
                try:
                    return self._pool.perform(job, on_event)
                except JobLost as error:
                    if self._is_stopped:
                        raise Stopped from None
                    if (tries := tries + 1) == _TRIES:
                        raise
                    self.alert(f"{label} is tried again. {error}")
        finally:
            if not self._is_stopped:
                self._steps[job.folder] = job.spec["steps"] - done

    def say(self, line: str) -> None:
        """Tells of progress."""
        if not self._quiet:
            self.alert(line)

    def alert(self, line: str) -> None:
        """Tells of something that went wrong."""
        with self._printing:
            ProgressDisplay.say(line)

    def _unless_stopped(self, work: Callable[[_T], None], item: _T) -> None:
        try:
            if not self._is_stopped:
                work(item)
        except Stopped:
            pass

    def _stop(self) -> None:
        self._is_stopped = True
        self._pool.stop()

    def _warn(self, line: str) -> None:
        if line not in self._warnings:
            self._warnings.add(line)
            self.alert(f"Warning from {line}")

    def _show(self, done: int, runs_left: int) -> None:
        if self._display:
            with self._printing:
                self._display.show(done + sum([*self._steps.values()]), {"runs left": runs_left})
