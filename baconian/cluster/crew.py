"""Objects in Ray actors that work in step with this process, and sum arrays with it."""

import contextlib
import enum
import functools
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from baconian.cluster.connection import connected_to_ray
from baconian.cluster.lines import Line, LineLost, close_lines, open_lines
from baconian.common.error import BaconianError, WorkerError

AddUp = Callable[[np.ndarray], np.ndarray]
MakeMember = Callable[[int, AddUp], Any]
"""Takes a worker's rank and its function for sums, and builds the object that lives there."""


class _Message(enum.Enum):
    TERM, RESULT, FAILURE = range(3)


class Crew:
    """The workers of rank 1 and up. This process has rank 0, and adds up everyone's terms."""

    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines

    @classmethod
    @contextlib.contextmanager
    def started(cls, make_member: MakeMember, count: int, address: str | None) -> Iterator["Crew"]:
        jobs = [functools.partial(_serve, make_member, rank) for rank in range(1, count + 1)]
        with connected_to_ray(address, count) as ray:
            lines = open_lines(ray, jobs, reserving=count)
            try:
                crew = cls(lines)
                crew._gather(_Message.RESULT)
                yield crew
            finally:
                close_lines(lines)

    def each(self, task: Callable[[Any], Any], meanwhile: Callable[[], Any] = list) -> list[Any]:
        """The results of `task(member)` in every worker, while `meanwhile` runs here."""
        self._tell(cloudpickle.dumps(task))
        meanwhile()
        return self._gather(_Message.RESULT)

    def add_up(self, own: np.ndarray) -> np.ndarray:
        """The sum with the others' terms, in order of rank so that its rounding repeats."""
        terms = self._gather(_Message.TERM)
        for rank, term in enumerate(terms, 1):
            if term.shape != own.shape:
                raise _out_of_step(rank)
        total = functools.reduce(np.add, terms, own)
        self._tell(total)
        return total

    def _tell(self, message: Any) -> None:
        for line in self._lines:
            line.send(message)

    def _gather(self, expected: _Message) -> list[Any]:
        contents = []
        for rank, line in enumerate(self._lines, 1):
            try:
                kind, content = line.receive()
            except LineLost as error:
                raise WorkerError(f"Worker {rank} died. {error}") from None
            if kind is _Message.FAILURE:
                raise WorkerError(f"Worker {rank} failed: {content}")
            if kind is not expected:
                raise _out_of_step(rank)
            contents.append(content)
        return contents


def _out_of_step(rank: int) -> WorkerError:
    return WorkerError(f"Worker {rank} is out of step: it asked for other sums.")


def _serve(make_member: MakeMember, rank: int, pipe: Connection) -> None:
    member = None

    def add_up(term: np.ndarray) -> np.ndarray:
        pipe.send((_Message.TERM, term))
        return pipe.recv()

    def build(_: None) -> None:
        nonlocal member
        member = make_member(rank, add_up)

    task = build
    with contextlib.suppress(EOFError, OSError):  # The leader has hung up.
        while True:
            pipe.send(_outcome_of(task, member))
            task = cloudpickle.loads(pipe.recv())


def _outcome_of(task: Callable[[Any], Any], member: Any) -> tuple[_Message, Any]:
    try:
        return _Message.RESULT, task(member)
    except BaconianError as error:
        return _Message.FAILURE, str(error)
    except BaseException:  # Even an exit must be answered, or the others would wait.
        return _Message.FAILURE, traceback.format_exc()
