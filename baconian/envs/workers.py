"""Environments in worker processes, behind one `step`, whose arrays they share."""

import atexit
import contextlib
import math
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext
from typing import Any

import numpy as np

from baconian._quarantine import is_in_a_run, quarantine_runs
from baconian.common.error import UsageError, WorkerError
from baconian.common.stop_signals import STOP_SIGNALS
from baconian.envs.instances import Instances
from baconian.envs.outcomes import Outcomes, Reader
from baconian.envs.share import Answer, Request, Share, SharedPool

_SECONDS_TO_CLOSE = 2


class WorkerPool(SharedPool):
    """`count` environments like those of `instances`, with which it closes."""

    def __init__(self, workers: int, instances: Instances, reader: Reader, count: int) -> None:
        super().__init__(count, workers)
        recipe = instances.recipe()
        instances.close()
        _check_safe_to_spawn()
        # Spawn, since a fork can hang once the parent has run TensorFlow.
        context = multiprocessing.get_context("spawn")
        self._pipes: list[Connection] = []
        self._processes: list[Any] = []
        self._has_started = False
        shared = _SharedArrays(context, reader, count)
        self._arrays = shared.views()
        self._actions = self._arrays.pop("actions")
        atexit.register(self.close)  # Python would end them by SIGTERM, which they ignore.
        instances.opened.callback(self.close)
        for share in self.shares:
            ours, theirs = context.Pipe()
            arguments = (theirs, reader, shared, share)
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        for worker in self.everyone:
            self._receive(worker)
        self._has_started = True
        self.ask(self.everyone, lambda _: ("make", recipe, instances.seed))

    def step(self, actions: np.ndarray) -> Outcomes:
        self._actions[...] = actions
        parts = self.ask(self.everyone, lambda _: ("step",))
        arrays: dict[str, Any] = dict.fromkeys(("masks", "terms"))
        arrays |= {name: array.copy() for name, array in self._arrays.items()}
        return Outcomes(**arrays, infos={index: x for part in parts for index, x in part.items()})

    def ask(self, workers: Iterable[int], request_for: Callable[[int], Request]) -> list[Any]:
        for worker in workers:
            with contextlib.suppress(OSError):  # `_receive` reports a dead worker.
                self._pipes[worker].send(request_for(worker))
        return list(map(self._receive, workers))

    def close(self) -> None:
        atexit.unregister(self.close)
        for pipe in self._pipes:
            pipe.close()
        for process in self._processes:
            process.join(_SECONDS_TO_CLOSE)
            if process.is_alive():
                process.kill()
                process.join()

    def _receive(self, worker: int) -> Any:
        try:
            answer = self._pipes[worker].recv()
        except (EOFError, OSError):
            self.close()
            cause = _cause_of_death(self._processes[worker].exitcode, self._has_started)
            raise WorkerError(f"Environment worker {worker} {cause}") from None
        if answer.failure:
            self.close()
        return answer.of(worker)


def _cause_of_death(exit_code: int, has_started: bool) -> str:
    if exit_code < 0:
        name = next((x.name for x in signal.Signals if x == -exit_code), f"signal {-exit_code}")
        hint = ", which a system also sends when it runs out of memory" * (name == "SIGKILL")
        return f"was ended by {name}{hint}."
    if has_started:
        return f"died with exit code {exit_code}: the environment ended its process."
    return (
        f"died with exit code {exit_code} as it began. A script that starts workers must do so "
        'under `if __name__ == "__main__":`.'
    )


def _check_safe_to_spawn() -> None:
    """A worker starts as `python -c` with our flags, and -E hides PYTHONSAFEPATH from it."""
    quarantine_runs()
    if sys.flags.ignore_environment and not sys.flags.safe_path and is_in_a_run(os.curdir):
        raise UsageError(
            "Under `python -E`, workers would import from the working directory, which is in a "
            "run folder. Change to a directory outside it, and give the run's path."
        )


class _SharedArrays:
    """Named as in `Outcomes`, with `actions` too. A process can be given it only as it starts."""

    def __init__(self, context: SpawnContext, reader: Reader, count: int) -> None:
        spec = reader.env_spec
        forms: dict[str, tuple[Any, tuple[int, ...]]] = {
            "actions": (spec.action_space.item_dtype, spec.action_space.item_shape),
            "observations": (spec.obs_space.item_dtype, spec.obs_space.item_shape),
            "rewards": (float, ()),
            "done": (bool, ()),
            "truncated": (bool, ()),
            **({"masks": (bool, (spec.mask_size,))} if spec.has_masks else {}),
            **({"terms": (float, (len(reader.summed),))} if reader.summed else {}),
        }
        self._forms = {name: (np.dtype(kind), (count, *row)) for name, (kind, row) in forms.items()}
        self._memory = {
            name: context.RawArray("b", dtype.itemsize * math.prod(shape))
            for name, (dtype, shape) in self._forms.items()
        }

    def views(self, rows: slice = slice(None)) -> dict[str, np.ndarray]:
        return {
            name: np.ndarray(shape, dtype, self._memory[name])[rows]
            for name, (dtype, shape) in self._forms.items()
        }


class _ShareInMemory(Share):
    """Its steps take their actions from the `arrays`, and leave their outcomes there."""

    def __init__(self, reader: Reader, indices: range, shared: _SharedArrays) -> None:
        super().__init__(reader, indices)
        self._arrays = shared.views(slice(indices.start, indices.stop))
        self._actions = self._arrays.pop("actions")

    def step(self) -> Any:  # type: ignore[override]
        outcomes = super().step(self._actions)
        for name, array in self._arrays.items():
            array[...] = getattr(outcomes, name)
        return outcomes.infos


def _serve(pipe: Connection, reader: Reader, shared: _SharedArrays, indices: range) -> None:
    for stop in STOP_SIGNALS:  # The whole group gets them; the parent decides.
        signal.signal(stop, signal.SIG_IGN)
    with contextlib.suppress(OSError):  # The parent has gone.
        pipe.send(Answer(None, None))
    _ShareInMemory(reader, indices, shared).serve(pipe)
