"""Joining a Ray cluster, or starting one that only this machine can reach."""

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

import psutil

from baconian._quarantine import ELSEWHERE, is_in_a_run, quarantine_runs
from baconian.common.error import InappropriateParameterSetting, UsageError
from baconian.common.importing import import_extra
from baconian.common.quiet import hushed

_SECONDS_TO_CONNECT = _SECONDS_TO_EXIT = 5
_QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}
_HTTP_2_GREETING, _SETTINGS_FRAME = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"

_own_connection, _users = contextlib.ExitStack(), list[str | None]()


def check_ray(address: str | None) -> Any:
    """Returns the module. Raises at once what Ray would find out only after minutes of trying."""
    ray = import_extra("ray", "ray", "Running on Ray")
    if address not in (None, "auto") and not ray.is_initialized():
        host, _, port = str(address).rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
            raise InappropriateParameterSetting(
                f'A Ray address must be HOST:PORT or "auto"; got {address!r}.'
            )
        if fault := _fault_of_head(str(address)):
            raise _no_cluster(address, fault)
    return ray


def _fault_of_head(address: str) -> str | None:
    """Why no head of a cluster answers at HOST:PORT. Ray's own calls would hang."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT) as head:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return None
            head.sendall(_HTTP_2_GREETING)
            is_grpc = head.recv(9)[3:4] == _SETTINGS_FRAME
    except (OSError, UnicodeError) as error:
        return f"{error}."
    return None if is_grpc else "Something else answers there. Ray's own port is 6379 as a rule."


@contextlib.contextmanager
def connected_to_ray(address: str | None, cpus: int) -> Iterator[Any]:
    """Gives the module, connected to `address` or else to a private cluster of that many `cpus`.

    A connection that is there already is used. The caller's own is left open, and one of ours ends
    with the last block that uses it.
    """
    ray = check_ray(address)
    if not ray.is_initialized():
        _own_connection.enter_context(_new_connection(ray, address, cpus))
    _users.append(address)
    try:
        yield ray
    finally:
        _users.remove(address)
        if not _users:
            _own_connection.close()


@contextlib.contextmanager
def _new_connection(ray: Any, address: str | None, cpus: int) -> Iterator[None]:
    earlier, started = set(psutil.Process().children()), set[psutil.Process]()
    try:
        with _signal_handlers_kept(), _outside_any_run():
            if address is None:
                _start_private(ray, cpus)
            else:
                _join(ray, address)
        started = set(psutil.Process().children()) - earlier
        started |= _descendants(started)  # Noted now, since their parent may die before them.
        yield
    finally:
        started |= _descendants(started)
        with _signal_handlers_kept():
            ray.shutdown()
        _end(started)


def adopt_surroundings(python_path: list[str], folder: str) -> None:
    """Lets an actor find the caller's modules, where its machine has them."""
    sys.path.extend(entry for entry in python_path if entry not in sys.path)
    with contextlib.suppress(OSError):
        os.chdir(folder)
    quarantine_runs()


def _outside_any_run() -> contextlib.AbstractContextManager[None]:
    """Ray puts the directory that it is started from first on every worker's Python path."""
    return contextlib.chdir(ELSEWHERE) if is_in_a_run(os.curdir) else contextlib.nullcontext()


def _join(ray: Any, address: str) -> None:
    try:
        ray.init(address, **_QUIET)
    except (ConnectionError, RuntimeError) as error:
        raise _no_cluster(address, error) from None


@contextlib.contextmanager
def kept_private(ray: Any) -> Iterator[None]:
    """The nodes that are started within listen on loopback, and report to no one."""
    switches = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds every server to loopback, on Linux too
        "RAY_worker_niceness": "0",  # or a busy machine starves them, and the run waits
    }
    with mock.patch.dict(os.environ, switches), contextlib.ExitStack() as patches:
        try:
            # The switch as Ray read it on import; and a server that would probe cloud metadata
            # hosts, even with the dashboard and the reports off.
            patches.enter_context(
                mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
            )
            patches.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        except (AttributeError, ImportError) as error:
            raise UsageError(
                f"baconian cannot keep Ray {ray.__version__} private. Install Ray 2.61, or start "
                "a cluster yourself and set ray_address."
            ) from error
        yield


def _start_private(ray: Any, cpus: int) -> None:
    with kept_private(ray), hushed():
        ray.init("local", num_cpus=cpus, num_gpus=0, include_dashboard=False, **_QUIET)


@contextlib.contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Ray takes SIGTERM for itself, which would keep a run from saving."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    found = set[psutil.Process]()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found.update(process.children(recursive=True))
    return found


def _end(processes: set[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, _SECONDS_TO_EXIT)


def _no_cluster(address: str | None, cause: object) -> InappropriateParameterSetting:
    return InappropriateParameterSetting(
        f"Cannot join a Ray cluster at {address}: {cause} To resume a run on another, add --ray "
        "ADDRESS, or without one --ray none."
    )
