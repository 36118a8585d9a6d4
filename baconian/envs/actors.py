"""Environments in Ray actors, which are replaced when they are lost."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from baconian.cluster.connection import connected_to_ray
from baconian.cluster.lines import Line, LineLost, close_lines, open_lines
from baconian.common.error import BaconianError, WorkerError
from baconian.envs.episodes import Episodes
from baconian.envs.instances import Instances
from baconian.envs.outcomes import Outcomes, Reader, joined
from baconian.envs.registration import portable_registration
from baconian.envs.share import Answer, Request, Share, SharedPool

_MOST_LOSSES = 3  # in a row. After that it is the environment that ends its process.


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
        self._episodes, self._bring_back = episodes, bring_back
        registration = portable_registration(instances.maker.env_id)
        self._jobs = [functools.partial(_serve, registration, reader, x) for x in self.shares]
        self._making = ("make", instances.recipe(), instances.seed)
        self._renewals: dict[int, tuple[bytes, int]] = {}
        self._lines: dict[int, Line] = {}
        self._last_loss, self._replacements = "", 0
        instances.close()
        self._ray = instances.opened.enter_context(connected_to_ray(address, actors))
        instances.opened.callback(lambda: close_lines(list(self._lines.values())))
        try:
            with self._starting():
                self._start(self.everyone, int(self._ray.available_resources().get("CPU", 0)))
        except BaconianError as error:
            error.add_note(
                "That was as Ray's actors began. Every node needs baconian and the environment's "
                "modules, installed or at the same paths as here."
            )
            raise

    def step(self, actions: np.ndarray) -> Outcomes:
        def request_for(worker: int) -> Request:
            share = self.shares[worker]
            return "step", actions[share.start : share.stop], self._episodes.due

        parts = self.ask(self.everyone, request_for)
        metrics = {index: found for part in parts for index, found in part.infos.items()}
        return joined([part._replace(infos=None) for part in parts])._replace(infos=metrics)

    def renew(self, index: int, recipe: bytes, seed: int) -> None:
        super().renew(index, recipe, seed)
        self._renewals[index] = (recipe, seed)

    def ask(self, workers: Iterable[int], request_for: Callable[[int], Request]) -> list[Any]:
        answers, losses = self._answers_of(workers, request_for), 0
        while lost := [worker for worker in workers if worker not in answers]:
            if self._is_starting:
                raise LineLost(self._last_loss)
            if (losses := losses + 1) == _MOST_LOSSES:
                raise WorkerError(
                    f"Environment worker {lost[0]} died {losses} times in a row, so the "
                    f"environment itself may be the cause. {self._last_loss}"
                )
            try:
                self._replace(lost)
            except LineLost as error:
                self._last_loss = str(error)
            else:
                answers |= self._answers_of(lost, request_for)
        return [answers[worker].of(worker) for worker in workers]

    def _answers_of(
        self, workers: Iterable[int], request_for: Callable[[int], Request]
    ) -> dict[int, Answer]:
        """Of those that are still there."""
        answers = {}
        for worker in workers:
            self._lines[worker].send(request_for(worker))
        for worker in workers:
            try:
                answers[worker] = self._lines[worker].receive()
            except LineLost as error:
                self._last_loss = str(error)
        return answers

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        """A loss in this block is raised, and not made good."""
        self._is_starting = True
        try:
            yield
        finally:
            self._is_starting = False

    def _start(self, workers: Sequence[int], free_cpus: int) -> None:
        lines = open_lines(self._ray, [self._jobs[worker] for worker in workers], free_cpus)
        self._lines.update(zip(workers, lines, strict=True))
        self.ask(workers, lambda _: self._making)

    def _replace(self, workers: list[int]) -> None:
        self._replacements += 1
        warnings.warn(
            f"Ray lost environment worker {', '.join(map(str, workers))} (loss "
            f"{self._replacements}). A new one replays the running episodes.",
            stacklevel=1,
        )
        close_lines([self._lines[worker] for worker in workers])
        indices = [index for worker in workers for index in self.shares[worker]]
        with self._starting():
            self._start(workers, free_cpus=0)  # Those that Ray reports may be a dead node's.
            for index in self._renewals.keys() & indices:
                self.renew(index, *self._renewals[index])
            self._bring_back(indices)


def _serve(registration: EnvSpec | None, reader: Reader, indices: range, pipe: Connection) -> None:
    if registration is not None:  # A script may have made it in its own process only.
        gymnasium.registry.setdefault(registration.id, registration)
    Share(reader, indices).serve(pipe)
