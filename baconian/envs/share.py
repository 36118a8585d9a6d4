"""A batch's environments in other processes: each worker's share, and the pool that joins them."""

import contextlib
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import numpy as np

from baconian.common.error import InappropriateParameterSetting, WorkerError
from baconian.envs.instances import Instances
from baconian.envs.outcomes import Fault, Outcomes, Reader, Shown, joined, metrics_in
from baconian.envs.trail import End, Trail

_Value = TypeVar("_Value")

Request = tuple[Any, ...]
"""The name of a method of `Share`, and its arguments."""


class Answer(NamedTuple):
    """A worker's `result`, or else its `failure`: an error of ours, or the text of any other."""

    failure: Exception | str | None
    result: Any

    def of(self, worker: int) -> Any:
        if isinstance(self.failure, Exception):
            raise self.failure
        if self.failure:
            raise WorkerError(f"Environment worker {worker} failed:\n{self.failure}")
        return self.result


class Share:
    """The neighbouring environments `indices`, in their worker. Its methods count in the batch."""

    def __init__(self, reader: Reader, indices: Sequence[int]) -> None:
        self._reader, self._indices, self._first = reader, indices, indices[0]
        self._instances: Instances | None = None

    def serve(self, pipe: Connection) -> None:
        """Answers each request until the other side hangs up, and then closes the environments."""
        try:
            with contextlib.suppress(EOFError, OSError):
                while True:
                    pipe.send(self._answer(*pipe.recv()))
        finally:
            if self._instances is not None:
                self._instances.close()

    def _answer(self, method: str, *arguments: Any) -> Answer:
        try:
            return Answer(None, getattr(self, method)(*arguments))
        except Fault as fault:
            return Answer(Fault(self._first + fault.index, fault.error), None)
        except InappropriateParameterSetting as error:
            return Answer(InappropriateParameterSetting(str(error)), None)
        except Exception:
            return Answer(traceback.format_exc(), None)

    def make(self, recipe: bytes, seed: int) -> None:
        """`recipe` is the pickled `EnvMaker`, and `seed` decides what making them draws."""
        self._instances = Instances(cloudpickle.loads(recipe), seed, self._indices)
        self._pool = self._instances.pool(self._reader, lambda index: None)  # Nobody else is here.

    def reset(self, seeds: Mapping[int, int]) -> Shown:
        return self._pool.reset(self._by_place(seeds))

    def replay(self, trails: Mapping[int, Trail]) -> list[End]:
        return self._pool.replay(self._by_place(trails))

    def renew(self, index: int, recipe: bytes, seed: int) -> None:
        assert self._instances is not None
        self._instances.renew(index - self._first, cloudpickle.loads(recipe), seed)

    def step(self, actions: np.ndarray, idle: Collection[int] = ()) -> Outcomes:
        """Its `infos` are the metrics of the episodes that end, as a whole info may not pickle."""
        places = [index - self._first for index in idle if index in self._indices]
        outcomes = self._pool.step_all_but(places, actions) if places else self._pool.step(actions)
        ended = outcomes.done.nonzero()[0].tolist()
        metrics = {self._first + place: metrics_in(outcomes.infos[place]) for place in ended}
        return outcomes._replace(infos=metrics)

    def _by_place(self, by_index: Mapping[int, _Value]) -> dict[int, _Value]:
        return {index - self._first: value for index, value in by_index.items()}


class SharedPool:
    """`count` environments, shared evenly among `workers`, which all work at once.

    A subclass implements `step` and `ask`.
    """

    def __init__(self, count: int, workers: int) -> None:
        shares = np.array_split(np.arange(count), min(workers, count))
        self.shares = [range(share[0], share[-1] + 1) for share in shares]
        self.everyone = range(len(shares))
        self.worker_of = [worker for worker, share in enumerate(self.shares) for _ in share]

    def step(self, actions: np.ndarray) -> Outcomes:
        raise NotImplementedError

    def ask(self, workers: Iterable[int], request_for: Callable[[int], Request]) -> list[Any]:
        """The results of those `workers`, in their order."""
        raise NotImplementedError

    def reset(self, seeds: Mapping[int, int]) -> Shown:
        return joined(self._ask_holders("reset", seeds))

    def replay(self, trails: Mapping[int, Trail]) -> list[End]:
        return [end for ends in self._ask_holders("replay", trails) for end in ends]

    def renew(self, index: int, recipe: bytes, seed: int) -> None:
        """Replaces one by a copy of the object in `recipe`."""
        self.ask([self.worker_of[index]], lambda _: ("renew", index, recipe, seed))

    def _ask_holders(self, method: str, by_index: Mapping[int, Any]) -> list[Any]:
        parts: dict[int, dict[int, Any]] = {}
        for index, value in by_index.items():
            parts.setdefault(self.worker_of[index], {})[index] = value
        return self.ask(parts, lambda worker: (method, parts[worker]))
