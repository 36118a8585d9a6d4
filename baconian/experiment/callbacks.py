"""Hooks through which a script watches a run, and may end it early."""

import contextlib
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from baconian.common.error import WrongTypeError
from baconian.common.score import Score
from baconian.envs.episodes import Episode
from baconian.envs.evaluation import EvaluationResult
from baconian.experiment.agent import Agent, listening


class RunControl:
    """What a callback knows of the run. Not built directly."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.algo: Any = agent.algo
        self.is_finishing = False
        self.metrics: dict[str, float] = {}
        """Those of the training episode that ended last."""

    @property
    def step(self) -> int:
        """Environment steps taken in training."""
        return self._agent.step_count

    def finish(self) -> None:
        """Ends the run before its next step, as if it had reached its total."""
        self.is_finishing = True

    @contextlib.contextmanager
    def _in_users_hands(self, is_between_episodes: bool) -> Iterator[None]:
        """What a callback asks of the agent changes nothing, and what it changes is heeded."""
        envs, status = self._agent.train_envs, self.algo.get_status()["status"]
        if envs.has_copies or not is_between_episodes:
            envs.note_how_it_stands()
        with self._agent.turns.given_up(), self._agent.looking():
            yield
        self.algo.set_status(status)
        envs.heed_changes()


class Callback:
    """Override the events that you need. They come in mid-run, so they must not sample or train."""

    def on_episode(self, run: RunControl, total_reward: float, length: int) -> None:
        """A training episode has ended."""

    def on_evaluation(self, run: RunControl, result: EvaluationResult) -> None:
        """An evaluation has ended."""

    def on_checkpoint(self, run: RunControl, path: Path) -> None:
        """The checkpoint `path` is whole, and the logs are on the disk up to its step."""


class StopAtReturn(Callback):
    """Ends the run at the first evaluation whose mean return is at least `target`.

    A negative one from cut episodes does not count, as whole ones would have cost more.
    """

    def __init__(self, target: float) -> None:
        if not isinstance(target, numbers.Real) or math.isnan(target):
            raise WrongTypeError(f"target must be a number, not {target!r}.")
        self.target: float = target

    def on_evaluation(self, run: RunControl, result: EvaluationResult) -> None:
        if result.score.standing >= Score(self.target).standing:
            run.finish()


Callbacks = Callback | Iterable[Callback]


def as_callbacks(given: Callbacks) -> list[Callback]:
    callbacks = list(given) if isinstance(given, Iterable) else [given]
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise WrongTypeError(
                f"A callback must be an instance of baconian.experiment.Callback; got {callback!r}."
            )
    return callbacks


def tell(callbacks: Sequence[Callback], run: RunControl, event: str, *arguments: Any) -> None:
    if callbacks:
        with run._in_users_hands(is_between_episodes=event == "on_episode"):
            for callback in callbacks:
                getattr(callback, event)(run, *arguments)


@contextlib.contextmanager
def calling_back(callbacks: Sequence[Callback], run: RunControl) -> Iterator[None]:
    """Tells `callbacks` of the episodes and evaluations that end within the block."""

    def on_episode(episode: Episode) -> None:
        run.metrics = episode.metrics
        tell(callbacks, run, "on_episode", episode.total_reward, episode.length)

    def on_test(result: EvaluationResult) -> None:
        tell(callbacks, run, "on_evaluation", result)

    with (
        listening(run._agent.episode_listeners, on_episode),
        listening(run._agent.test_listeners, on_test),
    ):
        yield
