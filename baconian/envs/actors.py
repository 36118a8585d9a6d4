"""Environments in Ray actors, which are replaced when they are lost."""

import contextlib
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

from baconian.cluster.connection import Placed, connected_to_ray, wait_for_places
from baconian.common.error import WorkerError
from baconian.envs.episodes import Episodes
from baconian.envs.instances import Instances
from baconian.envs.outcomes import Outcomes, Reader, joined
from baconian.envs.share import Answer, Request, Share, SharedPool

_MOST_LOSSES = 3  # in a row. After that it is the environment that ends its process.
_SECONDS_TO_CLOSE = 2


class _Lost(Exception):
    """An actor was lost while it was catching up."""


class _Host(Placed):
    """The actor. Messages are bytes, which Ray passes on at the least cost."""

    def begin(self, arguments: bytes) -> bytes:
        registration, reader, indices, *making = cloudpickle.loads(arguments)
        if registration is not None:  # A script may have made it in its own process only.
            gymnasium.registry.setdefault(registration.id, registration)
        self._share = Share(reader, indices)
        return pickle.dumps(self._share.answer("make", *making))

    def answer(self, request: bytes) -> bytes:
        return pickle.dumps(self._share.answer(*pickle.loads(request)))


class ActorPool(SharedPool):
    """The environments of `episodes`, in that many `actors` of the cluster at `address`.

    `bring_back` is given those that a new actor has made anew. It replays their episodes, or makes
    them due, and those then sit out the step.
    """

    def __init__(
        self,
        address: str,
        actors: int,
        instances: Instances,
        reader: Reader,
        episodes: Episodes,
        bring_back: Callable[[Iterable[int]], None],
    ) -> None:
        super().__init__(len(episodes), actors)
        self._reader, self._episodes, self._bring_back = reader, episodes, bring_back
        self._registration = gymnasium.registry.get(instances.maker.env_id or "")
        self._making = (instances.recipe(), instances.seed)
        self._renewals: dict[int, tuple[bytes, int]] = {}
        self._actors: dict[int, Any] = {}
        self._is_replacing, self._last_loss = False, ""
        instances.close()
        self._ray = ray = instances.opened.enter_context(connected_to_ray(address, actors))
        instances.opened.callback(self._close)
        self._hosts = ray.remote(scheduling_strategy="SPREAD", enable_task_events=False)(_Host)
        try:
            self._start(range(len(self.shares)), int(ray.available_resources().get("CPU", 0)))
        except _Lost:
            raise WorkerError(
                f"An environment worker died as it began: {self._last_loss}"
            ) from None

    def step(self, actions: np.ndarray) -> Outcomes:
        def request_for(worker: int) -> Request:
            share = self.shares[worker]
            return "step", actions[share.start : share.stop], self._episodes.due

        parts = self.ask(range(len(self.shares)), request_for)
        metrics = {index: found for part in parts for index, found in part.infos.items()}
        return joined([part._replace(infos=None) for part in parts])._replace(infos=metrics)

    def renew(self, index: int, recipe: bytes, seed: int) -> None:
        super().renew(index, recipe, seed)
        self._renewals[index] = (recipe, seed)

    def ask(self, workers: Iterable[int], request_for: Callable[[int], Request]) -> list[Any]:
        def answers_of(some: Iterable[int]) -> dict[int, Answer]:
            requests = ((worker, pickle.dumps(request_for(worker))) for worker in some)
            return self._gathered({w: self._actors[w].answer.remote(x) for w, x in requests})

        answers, losses = answers_of(workers), 0
        while lost := [worker for worker in workers if worker not in answers]:
            if self._is_replacing:
                raise _Lost
            if (losses := losses + 1) == _MOST_LOSSES:
                raise WorkerError(
                    f"Environment worker {lost[0]} died {losses} times in a row, so the "
                    f"environment itself may be ending it: {self._last_loss}"
                )
            with contextlib.suppress(_Lost):
                self._replace(lost)
                answers |= answers_of(lost)
        return [answers[worker].of(worker) for worker in workers]

    def _start(self, workers: Sequence[int], free_cpus: int) -> None:
        """Each reserves a CPU while there are any, and the rest share."""
        for rank, worker in enumerate(workers):
            hosts = self._hosts.options(num_cpus=int(rank < free_cpus))
            self._actors[worker] = hosts.remote(sys.path, str(Path.cwd()))
        wait_for_places(self._ray, [self._actors[worker] for worker in workers])
        awaited = {}
        for worker in workers:
            arguments = (self._registration, self._reader, self.shares[worker], *self._making)
            awaited[worker] = self._actors[worker].begin.remote(cloudpickle.dumps(arguments))
        answers = self._gathered(awaited)
        for worker, answer in answers.items():
            answer.of(worker)
        if len(answers) < len(workers):
            raise _Lost

    def _replace(self, workers: list[int]) -> None:
        warnings.warn(
            f"Ray lost environment worker {', '.join(map(str, workers))}. A new one replays the "
            "running episodes.",
            stacklevel=1,
        )
        for worker in workers:
            self._ray.kill(self._actors[worker])
        indices = [index for worker in workers for index in self.shares[worker]]
        self._is_replacing = True
        try:
            self._start(workers, free_cpus=0)  # Those that Ray reports may be a dead node's.
            for index in self._renewals.keys() & indices:
                self.renew(index, *self._renewals[index])
            self._bring_back(indices)
        finally:
            self._is_replacing = False

    def _gathered(self, awaited: dict[int, Any]) -> dict[int, Answer]:
        """Of the actors that are still there."""
        try:
            messages = self._ray.get(list(awaited.values()))
        except self._ray.exceptions.RayError as error:
            self._last_loss = str(error)
            alone = ({worker: each} for worker, each in awaited.items() if len(awaited) > 1)
            return {w: answer for one in alone for w, answer in self._gathered(one).items()}
        return dict(zip(awaited, map(pickle.loads, messages), strict=True))

    def _close(self) -> None:
        if self._ray.is_initialized():  # Otherwise any call would start a cluster.
            actors, request = self._actors.values(), pickle.dumps(("close",))
            closing = [actor.answer.remote(request) for actor in actors]
            self._ray.wait(closing, num_returns=len(closing) or 1, timeout=_SECONDS_TO_CLOSE)
            for actor in actors:
                self._ray.kill(actor)
