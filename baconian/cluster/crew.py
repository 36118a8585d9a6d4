"""Objects in Ray actors that work in step with this process, and sum arrays with it."""

import contextlib
import enum
import functools
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from baconian.cluster.connection import Placed, connected_to_ray, wait_for_places
from baconian.common.error import BaconianError, WorkerError

AddUp = Callable[[np.ndarray], np.ndarray]
MakeMember = Callable[[int, AddUp], Any]
"""Takes a worker's rank and its function for sums, and builds the object that lives there."""


class _Message(enum.Enum):
    TERM, RESULT, FAILURE = range(3)


class Crew:
    """The workers of rank 1 and up. This process has rank 0, and adds up everyone's terms."""

    def __init__(self, ray: Any, actors: list[Any]) -> None:
        self._ray, self._actors = ray, actors
        self._awaited: list[Any] = []

    @classmethod
    @contextlib.contextmanager
    def started(cls, make_member: MakeMember, count: int, address: str | None) -> Iterator["Crew"]:
        with connected_to_ray(address, count) as ray:
            remote = ray.remote(num_cpus=1, enable_task_events=False)(_Host)
            actors = [remote.remote(sys.path, str(Path.cwd())) for _ in range(count)]
            try:
                crew = cls(ray, actors)
                crew._build(make_member)
                yield crew
            finally:
                for actor in actors:
                    ray.kill(actor)

    def each(self, task: Callable[[Any], Any], meanwhile: Callable[[], Any] = list) -> list[Any]:
        """The results of `task(member)` in every worker, while `meanwhile` runs here."""
        packed = cloudpickle.dumps(task)
        self._awaited = [actor.perform.remote(packed) for actor in self._actors]
        meanwhile()
        return self._gather(_Message.RESULT)

    def add_up(self, own: np.ndarray) -> np.ndarray:
        """The sum with the others' terms, in order of rank so that its rounding repeats."""
        total = functools.reduce(np.add, self._gather(_Message.TERM), own)
        packed = pickle.dumps(total)
        self._awaited = [actor.take_sum.remote(packed) for actor in self._actors]
        return total

    def _build(self, make_member: MakeMember) -> None:
        wait_for_places(self._ray, self._actors)
        packed = cloudpickle.dumps(make_member)
        self._awaited = [a.build.remote(packed, rank) for rank, a in enumerate(self._actors, 1)]
        self._gather(_Message.RESULT)

    def _gather(self, expected: _Message) -> list[Any]:
        contents = []
        for rank, reference in enumerate(self._awaited, 1):
            try:
                kind, content = pickle.loads(self._ray.get(reference))
            except self._ray.exceptions.RayError as error:
                raise WorkerError(f"Worker {rank} died ({type(error).__name__}).") from error
            if kind is _Message.FAILURE:
                raise WorkerError(f"Worker {rank} failed: {content}")
            if kind is not expected:
                raise WorkerError(f"Worker {rank} is out of step: it asked for other sums.")
            contents.append(content)
        return contents


class _Host(Placed):
    """The actor. Tasks run in a thread, so that one call brings a sum and takes the next term.

    Messages are bytes, which Ray passes on at the least cost.
    """

    def __init__(self, python_path: list[str], folder: str) -> None:
        super().__init__(python_path, folder)
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def build(self, make_member: bytes, rank: int) -> bytes:
        def make() -> None:
            self._member = cloudpickle.loads(make_member)(rank, self._add_up)

        return self._go_on(make)

    def perform(self, task: bytes) -> bytes:
        return self._go_on(lambda: cloudpickle.loads(task)(self._member))

    def take_sum(self, total: bytes) -> bytes:
        return self._go_on(pickle.loads(total))

    def _go_on(self, job_or_sum: Any) -> bytes:
        self._inbox.put(job_or_sum)
        return self._outbox.get()

    def _add_up(self, term: np.ndarray) -> np.ndarray:
        self._send(_Message.TERM, term)
        return self._inbox.get()

    def _serve(self) -> None:
        while True:
            try:
                self._send(_Message.RESULT, self._inbox.get()())
            except BaconianError as error:
                self._send(_Message.FAILURE, str(error))
            except BaseException:  # Even an exit must be answered, or the others would wait.
                self._send(_Message.FAILURE, traceback.format_exc())

    def _send(self, kind: _Message, content: Any) -> None:
        self._outbox.put(pickle.dumps((kind, content)))
