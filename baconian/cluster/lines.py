"""Ray actors that this process talks to over a socket each.

Ray places them, and says when one is lost. A call through Ray would cost far more than this.
"""

import contextlib
import secrets
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any, NoReturn

import cloudpickle

from baconian.cluster.connection import adopt_surroundings
from baconian.common.error import WorkerError

Job = Callable[[Connection], None]
"""What an actor does with its end of the line."""

_SECONDS_FOR_A_PLACE = 120
_SECONDS_TO_CONNECT = _SECONDS_TO_GREET = 20
_SECONDS_TO_END = 2


class LineLost(WorkerError):
    """The actor at its other end has died."""


class _Actor:
    def __init__(self, python_path: list[str], folder: str) -> None:
        adopt_surroundings(python_path, folder)

    def listen(self) -> tuple[str, int]:
        import ray

        host = ray.util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._server = socket.create_server((host, 0), family=family)
        return host, self._server.getsockname()[1]

    def serve(self, key: bytes, job: bytes) -> None:
        with self._server:
            while (pipe := self._caller_with(key)) is None:
                pass
        with pipe:
            cloudpickle.loads(job)(pipe)

    def _caller_with(self, key: bytes) -> Connection | None:
        """Nothing that a caller sends is unpickled until it has shown the key."""
        with self._server.accept()[0] as accepted, _cut_if_slow(accepted, _SECONDS_TO_GREET):
            pipe = _pipe_on(accepted)
            try:
                deliver_challenge(pipe, key)
                answer_challenge(pipe, key)
            except (AuthenticationError, AssertionError, EOFError, OSError):
                pipe.close()
                return None
        return pipe


class Line:
    """This end of the connection to an `actor`, which is killed when it closes."""

    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor
        self._opened = contextlib.ExitStack()
        self._serving: Any = None
        self.address = actor.listen.remote()

    def connect(self, job: Job) -> None:
        key = secrets.token_bytes(32)
        try:
            host, port = self._ray.get(self.address)
            self._serving = self._actor.serve.remote(key, cloudpickle.dumps(job))
            self._socket = socket.create_connection((host, port), _SECONDS_TO_CONNECT)
        except self._ray.exceptions.RayError as error:
            raise LineLost(str(error)) from None
        except OSError as error:
            raise LineLost(f"An actor at {host}:{port} cannot be reached: {error}.") from None
        self._opened.enter_context(self._socket)
        self._pipe = self._opened.enter_context(_pipe_on(self._socket))
        # A machine that vanishes closes nothing, so a read would wait for ever.
        self._serving.future().add_done_callback(self._hang_up_if_failed)
        try:
            with _cut_if_slow(self._socket, _SECONDS_FOR_A_PLACE):
                answer_challenge(self._pipe, key)
                deliver_challenge(self._pipe, key)
        except (AuthenticationError, EOFError, OSError):
            self._raise_lost()

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports it.
            self._pipe.send(message)

    def receive(self) -> Any:
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            self._raise_lost()

    def hang_up(self) -> None:
        self._opened.close()

    def close(self) -> None:
        """Its job, which finds the line closed, has a moment to tidy up."""
        self.hang_up()
        if self._ray.is_initialized():  # Otherwise any call would start a cluster.
            if self._serving is not None:
                self._ray.wait([self._serving], timeout=_SECONDS_TO_END)
            self._ray.kill(self._actor)

    def _hang_up_if_failed(self, serving: Any) -> None:
        if serving.exception() is not None:
            _cut(self._socket)

    def _raise_lost(self) -> NoReturn:
        try:
            self._ray.get(self._serving, timeout=_SECONDS_TO_END)
        except self._ray.exceptions.RayTaskError as error:
            raise LineLost(f"The actor raised {error.cause!r}.") from None
        except self._ray.exceptions.RayError:
            pass
        raise LineLost("The actor's process has ended, or its machine has gone.") from None


def open_lines(ray: Any, jobs: Sequence[Job], reserving: int) -> list[Line]:
    """An actor for each job. That many of them reserve a CPU, and wait for one."""
    actors = ray.remote(scheduling_strategy="SPREAD")(_Actor)
    lines: list[Line] = []
    try:
        for rank in range(len(jobs)):
            actor = actors.options(num_cpus=int(rank < reserving)).remote(sys.path, str(Path.cwd()))
            lines.append(Line(ray, actor))
        awaited = [line.address for line in lines]
        _, unplaced = ray.wait(awaited, num_returns=len(lines), timeout=_SECONDS_FOR_A_PLACE)
        if unplaced:
            raise WorkerError(
                f"The Ray cluster had no free CPU for {len(unplaced)} of the workers within "
                f"{_SECONDS_FOR_A_PLACE} seconds."
            )
        for line, job in zip(lines, jobs, strict=True):
            line.connect(job)
    except BaseException:
        close_lines(lines)
        raise
    return lines


def close_lines(lines: Sequence[Line]) -> None:
    for line in lines:  # so that they all tidy up at once
        line.hang_up()
    for line in lines:
        line.close()


def _cut(connected: socket.socket) -> None:
    """Ends any read or write that is waiting."""
    with contextlib.suppress(OSError):
        connected.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def _cut_if_slow(connected: socket.socket, seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, _cut, [connected])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _pipe_on(connected: socket.socket) -> Connection:
    connected.setblocking(True)
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Connection(connected.dup().detach())
