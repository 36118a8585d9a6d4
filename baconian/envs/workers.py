"""Environments in worker processes, behind one `step`, whose arrays they share."""

import atexit
import contextlib
import multiprocessing
import os
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from baconian._quarantine import is_in_a_run, quarantine_runs
from baconian.common.error import UsageError, WorkerError
from baconian.common.stop_signals import STOP_SIGNALS
from baconian.envs.instances import Instances
from baconian.envs.outcomes import Fault, Info, Outcomes, Reader, Shown, metrics_in
from baconian.envs.pool import Pool
from baconian.envs.shared_arrays import SharedArrays


class WorkerPool:
    """`count` environments, shared evenly among `workers` processes.

    `recipe` is their pickled `EnvMaker`, and `seed` decides what making them draws.
    """

    _SECONDS_TO_CLOSE = 2

    def __init__(self, recipe: bytes, seed: int, reader: Reader, count: int, workers: int) -> None:
        _check_safe_to_spawn()
        shares = np.array_split(np.arange(count), min(workers, count))
        self._places = [(w, i) for w, share in enumerate(shares) for i in range(len(share))]
        # Spawn, since a fork can hang once the parent has run TensorFlow.
        context = multiprocessing.get_context("spawn")
        self._pipes, self._processes = [], []
        shared = SharedArrays(context, reader, count)
        self._arrays = shared.views()
        self._actions = self._arrays.pop("actions")
        atexit.register(self.close)  # Python would end them by SIGTERM, which they ignore.
        for share in shares:
            ours, theirs = context.Pipe()
            arguments = (theirs, recipe, seed, reader, shared, share.tolist())
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        for worker in range(len(shares)):
            self._receive(worker)

    def reset(self, index: int, seed: int) -> Shown:
        worker, place = self._places[index]
        self._send(worker, "reset", place, seed)
        return self._receive(worker)

    def step_one(self, index: int, action: np.ndarray) -> tuple[np.ndarray, float, bool]:
        worker, place = self._places[index]
        self._send(worker, "step_one", place, action)
        return self._receive(worker)

    def step(self, actions: np.ndarray) -> Outcomes:
        self._actions[...], metrics = actions, dict[int, Info]()
        for worker in range(len(self._pipes)):
            self._send(worker, "step")
        for worker in range(len(self._pipes)):
            metrics |= self._receive(worker)
        arrays: dict[str, Any] = dict.fromkeys(("masks", "terms"))
        arrays |= {name: array.copy() for name, array in self._arrays.items()}
        return Outcomes(**arrays, infos=metrics)

    def renew(self, index: int, recipe: bytes, seed: int) -> None:
        """Replaces one by a copy of the object in `recipe`."""
        worker, place = self._places[index]
        self._send(worker, "renew", place, recipe, seed)
        self._receive(worker)

    def close(self) -> None:
        atexit.unregister(self.close)
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(self._SECONDS_TO_CLOSE)
            if process.is_alive():
                process.kill()
                process.join()

    def _send(self, worker: int, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # `_receive` reports a dead worker.
            self._pipes[worker].send((method, arguments))

    def _receive(self, worker: int) -> Any:
        try:
            failure, result = self._pipes[worker].recv()
        except (EOFError, OSError):
            self.close()
            raise WorkerError(
                f"Environment worker {worker} died with exit code "
                f"{self._processes[worker].exitcode}. A script that starts workers must do so "
                'under `if __name__ == "__main__":`.'
            ) from None
        if failure:
            self.close()
            if isinstance(failure, Fault):
                raise failure
            raise WorkerError(f"Environment worker {worker} failed:\n{failure}")
        return result


def _check_safe_to_spawn() -> None:
    """A worker starts as `python -c` with our flags, and -E hides PYTHONSAFEPATH from it."""
    quarantine_runs()
    if sys.flags.ignore_environment and not sys.flags.safe_path and is_in_a_run(os.curdir):
        raise UsageError(
            "Under `python -E`, workers would import from the working directory, which is in a "
            "run folder. Change to a directory outside it, and give the run's path."
        )


def _serve(
    pipe: Connection,
    recipe: bytes,
    seed: int,
    reader: Reader,
    shared: SharedArrays,
    indices: list[int],
) -> None:
    for stop in STOP_SIGNALS:  # The whole group gets them; the parent decides.
        signal.signal(stop, signal.SIG_IGN)
    with contextlib.ExitStack() as stack:
        try:
            instances = Instances(cloudpickle.loads(recipe), seed, indices)
            stack.callback(instances.close)
            pool = instances.pool(reader, on_loss=lambda index: None)  # Nobody else is here.
            arrays = shared.views(slice(indices[0], indices[-1] + 1))
            pipe.send((None, None))
            while request := _next_request(pipe):
                method, arguments = request
                if method == "step":
                    pipe.send((None, _step_into(arrays, pool, indices)))
                elif method == "renew":
                    place, recipe, seed = arguments
                    instances.renew(place, cloudpickle.loads(recipe), seed)
                    pipe.send((None, None))
                else:
                    pipe.send((None, getattr(pool, method)(*arguments)))
        except Fault as fault:
            pipe.send((Fault(indices[fault.index], fault.error), None))
        except Exception:
            with contextlib.suppress(OSError):
                pipe.send((traceback.format_exc(), None))


def _step_into(arrays: dict[str, np.ndarray], pool: Pool, indices: list[int]) -> dict[int, Info]:
    """Gives the metrics of the episodes that end, since a whole info may not pickle."""
    outcomes = pool.step(arrays["actions"])
    for name in arrays.keys() - {"actions"}:
        arrays[name][...] = getattr(outcomes, name)
    return {indices[i]: metrics_in(outcomes.infos[i]) for i in outcomes.done.nonzero()[0].tolist()}


def _next_request(pipe: Connection) -> Any:
    try:
        return pipe.recv()
    except EOFError:
        return None
