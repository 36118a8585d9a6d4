"""Workers as processes on this machine."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from baconian._quarantine import quarantine_runs
from baconian.common.machine import core_allowance, usable_cores
from baconian.common.memory import free_bytes
from baconian.study.jobs import Event, Job, JobLost, Listener, converse

_BYTES_PER_WORKER = 1.5e9  # TensorFlow, and a small agent once it has compiled
_LAST_WORDS = 2000  # bytes of a dead worker's output that are reported
_PROGRAM = """
import json, os, sys
sys.path[:], cores = json.loads(sys.argv.pop())
if cores:
    os.sched_setaffinity(0, cores)
from baconian.common.quiet import import_tensorflow_quietly
from baconian.common.garbage import own_the_process
own_the_process()
import_tensorflow_quietly()
from baconian.experiment.job_worker import main
main()
"""


class Worker:
    """A process that is kept from job to job, since importing TensorFlow takes seconds."""

    def __init__(self, cores: Sequence[int] = ()) -> None:
        quarantine_runs()  # It is given our path and variables.
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        self._chatter = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, json.dumps([list(map(str, sys.path)), cores])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._chatter,
            env=one_thread | dict(os.environ),
            start_new_session=True,  # Ctrl-C reaches the parent alone, which stops it once.
        )

    def exchange(self, message: dict[str, Any]) -> Event:
        with contextlib.suppress(OSError, ValueError):  # Stopped or dead: the reading will show it.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()
        if (line := self._process.stdout.readline()).endswith(b"\n"):
            return json.loads(line)
        status = self._process.wait()
        self._chatter.seek(max(self._chatter.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
        cause = f"signal {-status}" if status < 0 else f"status {status}"
        raise JobLost(
            f"Its process ended with {cause}.", self._chatter.read().decode(errors="replace")
        )

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.stop()
        self._process.wait()
        self._process.stdout.close()
        self._chatter.close()


class LocalPool:
    """Each worker keeps to its own share of the cores, since XLA's idle threads spin."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        cores = usable_cores()
        may_pin = hasattr(os, "sched_setaffinity") and slots <= len(cores)
        self._cores: list[list[int]] = [
            each.tolist() if may_pin else [] for each in np.array_split(cores, slots)
        ]
        self._workers = [Worker(share) for share in self._cores]
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for slot in range(slots):
            self._free.put(slot)
        self._is_stopped = False

    def perform(self, job: Job, listen: Listener) -> Event:
        slot = self._free.get()
        try:
            return converse(self._workers[slot], job, listen)
        except JobLost:
            if not self._is_stopped:
                self._workers[slot].close()
                self._workers[slot] = Worker(self._cores[slot])
            if self._is_stopped:  # It may have come meanwhile.
                self._workers[slot].stop()
            raise
        finally:
            self._free.put(slot)

    def stop(self) -> None:
        self._is_stopped = True
        for worker in self._workers:
            worker.stop()

    def close(self) -> None:
        self.stop()
        for worker in self._workers:
            worker.close()


@contextlib.contextmanager
def local_pool(jobs: int | None, runs: int, cores_each: int) -> Iterator[LocalPool]:
    """For that many `runs`, and by default as many at once as the cores and the memory allow."""
    fitting = min(core_allowance() // cores_each, int(free_bytes() // _BYTES_PER_WORKER))
    with contextlib.closing(LocalPool(max(min(jobs or fitting, runs), 1))) as pool:
        yield pool
