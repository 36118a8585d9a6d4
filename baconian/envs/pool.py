"""Several environments behind one `step`, in this process or in worker processes."""

import atexit
import contextlib
import multiprocessing
import signal
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, Protocol

import cloudpickle
import numpy as np

from baconian.common.error import InappropriateParameterSetting, WorkerError, WrongTypeError
from baconian.core.env import TRUNCATED, Env
from baconian.envs.gym_env import quickest_step

Outcome = tuple[Any, float, bool, bool]
"""A step's observation and reward, whether it is done, and whether only by truncation."""


class Pool(Protocol):
    def reset(self, index: int, seed: int) -> Any:
        """Starts an episode in one environment, and returns its observation."""

    def step_one(self, index: int, action: Any) -> Outcome: ...

    def step(self, actions: Sequence[Any]) -> list[Outcome]: ...

    def close(self) -> None: ...


class LocalPool:
    def __init__(self, envs: Sequence[Env]) -> None:
        self.envs = list(envs)
        self._steps = [quickest_step(env) for env in envs]

    def reset(self, index: int, seed: int) -> Any:
        self.envs[index].seed(seed)
        return self.envs[index].reset()

    def step_one(self, index: int, action: Any) -> Outcome:
        observation, reward, done, info = self._steps[index](action)
        if done is False:
            return observation, float(reward), False, False
        if not isinstance(done, bool | np.bool_):
            raise WrongTypeError(f"{self.envs[index].name}: done must be a bool, not {done!r}.")
        truncated = done and isinstance(info, dict) and info.get(TRUNCATED, False)
        return observation, float(reward), bool(done), bool(truncated)

    def step(self, actions: Sequence[Any]) -> list[Outcome]:
        return list(map(self.step_one, range(len(actions)), actions))

    def close(self) -> None:
        for env in self.envs:
            env.close()


class WorkerPool:
    """`count` environments, shared evenly among `workers` processes."""

    _SECONDS_TO_CLOSE = 2

    def __init__(self, make_env: Callable[[], Env], count: int, workers: int) -> None:
        shares = np.array_split(np.arange(count), min(workers, count))
        self._slices = [slice(share[0], share[-1] + 1) for share in shares]
        self._places = [(w, i) for w, share in enumerate(shares) for i in range(len(share))]
        # Spawn, since a fork can hang once the parent has run TensorFlow.
        context = multiprocessing.get_context("spawn")
        recipe = pickled_for_workers(make_env)
        self._pipes, self._processes = [], []
        atexit.register(self.close)  # Python would end them by SIGTERM, which they ignore.
        for share in shares:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, recipe, len(share)), daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        for worker in range(len(shares)):
            self._receive(worker)

    def reset(self, index: int, seed: int) -> Any:
        worker, place = self._places[index]
        self._send(worker, "reset", place, seed)
        return self._receive(worker)

    def step_one(self, index: int, action: Any) -> Outcome:
        worker, place = self._places[index]
        self._send(worker, "step_one", place, action)
        return self._receive(worker)

    def step(self, actions: Sequence[Any]) -> list[Outcome]:
        for worker, share in enumerate(self._slices):
            self._send(worker, "step", actions[share])
        return [outcome for worker in range(len(self._slices)) for outcome in self._receive(worker)]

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
            raise WorkerError(f"Environment worker {worker} failed:\n{failure}")
        return result


def pickled_for_workers(env_recipe: Any) -> bytes:
    try:
        return cloudpickle.dumps(env_recipe)
    except Exception as error:
        raise InappropriateParameterSetting(
            f"The environment cannot be sent to another process ({error}). Give an id, or a "
            "function that makes all that it needs."
        ) from error


def _serve(pipe: Connection, recipe: bytes, count: int) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # The whole group gets them; the parent decides.
        signal.signal(stop, signal.SIG_IGN)
    pool = LocalPool([])
    try:
        make_env = cloudpickle.loads(recipe)
        pool = LocalPool([make_env() for _ in range(count)])
        pipe.send((None, None))
        while request := _next_request(pipe):
            method, arguments = request
            pipe.send((None, getattr(pool, method)(*arguments)))
    except Exception:
        with contextlib.suppress(OSError):
            pipe.send((traceback.format_exc(), None))
    finally:
        pool.close()


def _next_request(pipe: Connection) -> Any:
    try:
        return pipe.recv()
    except EOFError:
        return None
