"""Workers on a Ray cluster. A run's folder travels there and back, so no disk need be shared."""

import contextlib
import dataclasses
import math
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from baconian.cluster.connection import adopt_surroundings, connected_to_ray
from baconian.cluster.parcels import Unpacker, parcels_of
from baconian.common.error import InappropriateParameterSetting
from baconian.study.jobs import Event, Job, JobFailed, JobLost, Listener, converse
from baconian.study.local_pool import Worker

SECONDS_BETWEEN_COPIES = 60
_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_WITHOUT_A_NODE = 300
_MOST_SLOTS = 256


class _Host:
    """The actor: a worker, and a folder for its one job."""

    def __init__(self, python_path: list[str], working_folder: str) -> None:
        adopt_surroundings(python_path, working_folder)
        self._scratch = tempfile.TemporaryDirectory(prefix="baconian-")
        self._folder = Path(self._scratch.name, "run")
        self._worker, self._unpacker = Worker(), Unpacker(self._folder)

    def folder(self) -> str:
        return str(self._folder)

    def put(self, parcel: bytes) -> None:
        self._unpacker.add(parcel)

    def pack(self) -> None:
        self._parcels = parcels_of(self._folder)

    def get(self) -> bytes:
        return next(self._parcels)

    def exchange(self, message: dict[str, Any]) -> Event:
        try:
            return self._worker.exchange(message)
        except JobLost as error:
            return {"kind": "lost", "message": str(error), "details": error.details}

    def stop(self) -> None:
        self._worker.stop()

    def close(self) -> None:
        self._worker.close()
        self._scratch.cleanup()


class _Remote:
    """This side of a `_Host`, which keeps `folder` as a recent copy of the run there."""

    def __init__(self, ray: Any, actor: Any, folder: str, is_stopped: threading.Event) -> None:
        self._ray, self._actor, self._is_stopped = ray, actor, is_stopped
        self._folder = Path(folder) if folder else None
        self._copied_at = time.monotonic()

    def begin(self, could_fit: Callable[[], bool]) -> str:
        """Waits for a place, sends what the run has so far, and gives its folder there."""
        placed, hopeful_at = self._actor.folder.remote(), time.monotonic()
        while not self._is_ready(placed):
            if time.monotonic() - hopeful_at > _SECONDS_WITHOUT_A_NODE:
                if not could_fit():
                    raise JobFailed("The cluster has no node left that could run it.")
                hopeful_at = time.monotonic()
            if self._is_stopped.is_set():
                raise JobLost("It was stopped before it had a place.")
        if self._folder is not None:
            for parcel in parcels_of(self._folder):
                self._get(self._actor.put.remote(parcel))
        return self._get(placed)

    def exchange(self, message: dict[str, Any]) -> Event:
        answer = self._actor.exchange.remote(message)
        while True:
            if self._is_stopped.is_set():
                self._get(self._actor.stop.remote())
            if self._is_ready(answer):
                break
        event = self._get(answer)
        is_due = time.monotonic() - self._copied_at >= SECONDS_BETWEEN_COPIES
        # After a stop the worker no longer waits at a checkpoint, so its folder may be changing.
        may_copy = event["kind"] == "checkpoint" and is_due and not self._is_stopped.is_set()
        if may_copy or event["kind"] in ("done", "error", "lost"):
            self._copy_back()
        if event["kind"] == "lost":
            raise JobLost(event["message"], event["details"])
        return event

    def close(self) -> None:
        if self._is_ready(self._actor.folder.remote()):
            with contextlib.suppress(JobFailed):
                self._get(self._actor.close.remote())
        self._ray.kill(self._actor)

    def _copy_back(self) -> None:
        if self._folder is not None:
            self._get(self._actor.pack.remote())
            unpacker = Unpacker(self._folder)
            while unpacker.add(self._get(self._actor.get.remote())):
                pass
            self._copied_at = time.monotonic()

    def _is_ready(self, reference: Any) -> bool:
        return bool(self._ray.wait([reference], timeout=_SECONDS_BETWEEN_LOOKS)[0])

    def _get(self, reference: Any) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            raise JobLost(f"Ray lost it ({type(error).__name__}).", str(error)) from None


class RayPool:
    """Each job gets an actor with `cpus` and `gpus`. The cluster queues those that do not fit."""

    def __init__(self, ray: Any, slots: int, cpus: int, gpus: float) -> None:
        self._ray, self.slots, self._cpus, self._gpus = ray, slots, cpus, gpus
        self._hosts = ray.remote(num_cpus=cpus, num_gpus=gpus, max_concurrency=2)(_Host)
        self._is_stopped = threading.Event()

    def perform(self, job: Job, listen: Listener) -> Event:
        actor = self._hosts.remote(sys.path, str(Path.cwd()))
        with contextlib.closing(_Remote(self._ray, actor, job.folder, self._is_stopped)) as remote:
            there = dataclasses.replace(job, folder=remote.begin(self.could_fit))
            return converse(remote, there, listen)

    def could_fit(self) -> bool:
        """Whether a living node is large enough for a job, busy or not."""
        nodes = (node["Resources"] for node in self._ray.nodes() if node["Alive"])
        return any(n.get("CPU", 0) >= self._cpus and n.get("GPU", 0) >= self._gpus for n in nodes)

    def stop(self) -> None:
        self._is_stopped.set()


@contextlib.contextmanager
def ray_pool(address: str, jobs: int | None, cpus: int, gpus: float) -> Iterator[RayPool]:
    if not (0 <= gpus < math.inf and (gpus < 1 or gpus == int(gpus))):
        raise InappropriateParameterSetting(f"gpus must be a share of one, or whole; got {gpus}.")
    with connected_to_ray(address, cpus) as ray:
        pool = RayPool(ray, jobs or _MOST_SLOTS, cpus, gpus)
        if not pool.could_fit():
            raise InappropriateParameterSetting(
                f"No node at {address} has the {cpus} CPUs and {gpus:g} GPUs that a run asks for."
            )
        yield pool
