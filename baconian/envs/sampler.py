"""The one loop that steps environments with an agent's actions."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from baconian.common.checks import whole_number
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.samples import Samples
from baconian.core.basic import Basic
from baconian.core.env import Env, EnvSpec
from baconian.core.onlookers import Asker, Onlookers
from baconian.envs.borrowing import around
from baconian.envs.episodes import Episode
from baconian.envs.generators import keeping_spare_normal
from baconian.envs.vector import VectorEnv


class Actor(Protocol):
    """If it also has `begin_episodes(env_indices)`, that is called before their first actions.

    If it is a `Basic`, whatever the environments and their listeners ask of it is only a look.
    """

    def predict(self, **kwargs: Any) -> Any:
        """Actions for `obs`: one observation, or a batch if `batch_flag` is passed.

        In a task with masks it is given an `action_mask` too.
        """


class RandomActor:
    def __init__(self, env_spec: EnvSpec, seed: int) -> None:
        self._spec, self._rng = env_spec, np.random.default_rng(seed)

    def predict(self, **kwargs: Any) -> np.ndarray:
        obs, spec = kwargs["obs"], self._spec
        masks = spec.masks_for(obs, kwargs.get("action_mask"))
        return spec.choices.sample(len(obs) if kwargs.get("batch_flag") else 1, self._rng, masks)


class SamplingPaused(Exception):
    """Sampling stopped between two steps. The same call, made again, finishes it."""


class Stepper:
    """Takes turns in `envs`, on this thread. `should_pause` is asked before each."""

    def __init__(
        self, envs: VectorEnv, agent: Any, should_pause: Callable[[], bool] | None = None
    ) -> None:
        self._envs, self._agent, self.should_pause = envs, agent, should_pause or bool
        self._onlookers = agent.onlookers if isinstance(agent, Basic) else Onlookers()
        is_testing = isinstance(agent, Basic) and agent.is_testing
        asker = Asker.TESTING_ENV if is_testing else Asker.TRAINING_ENV
        self.in_env = self._onlookers.looking_as(asker)
        self._observations, self._actions = envs.env_spec.obs_space, envs.env_spec.action_space

    @classmethod
    @contextlib.contextmanager
    def of(
        cls, envs: VectorEnv, agent: Any, should_pause: Callable[[], bool] | None
    ) -> Iterator["Stepper"]:
        envs.back_end.refresh()
        with keeping_spare_normal(), envs.in_use():
            yield cls(envs, agent, should_pause)

    def prepare(self) -> None:
        """Begins the episodes that are due, and tells the agent of them."""
        if self.should_pause():
            raise SamplingPaused
        envs = self._envs
        if not envs.is_ready:
            with self.in_env:
                envs.observe()
        if envs.episodes.unmoved and hasattr(self._agent, "begin_episodes"):
            self._agent.begin_episodes(envs.episodes.unmoved)

    def turn(self) -> list[Episode]:
        """Gives the episodes that it ends."""
        self.prepare()
        actions = self._chosen()
        with self.in_env:
            ended = self._envs.step(actions)
        if ended:
            self.announce(ended)
        return ended

    def announce(self, ended: list[Episode]) -> None:
        with self._onlookers.looking_as(Asker.TESTING):
            self._envs.announce(ended)

    def _chosen(self) -> np.ndarray:
        observations, masks = self._envs.episodes.observations, self._envs.episodes.masks
        if len(observations) == 1:
            options = {} if masks is None else {"action_mask": masks[0]}
            action = self._agent.predict(obs=self._observations.unpack(observations[0]), **options)
            return self._actions.pack(action)[None]
        options = {} if masks is None else {"action_mask": masks}
        actions = self._agent.predict(obs=observations.copy(), batch_flag=True, **options)
        return self._actions.as_batch(actions)[0].copy()


class Sampler:
    """Collects steps or episodes. What it must remember between calls stays with the env."""

    @staticmethod
    def sample(
        env: Env | VectorEnv,
        agent: Actor,
        sample_count: int,
        sample_type: str = "transition",
        reset_at_start: bool | None = None,
        should_pause: Callable[[], bool] | None = None,
    ) -> Samples:
        """`sample_count` steps ("transition") or whole episodes ("trajectory").

        Several environments share the count, and steps are rounded up to a whole turn. By default
        steps go on from the last call, and episodes start from a reset. `should_pause` is asked
        before each step; when it says so, `SamplingPaused` is raised and nothing is lost.
        """
        if sample_type not in ("transition", "trajectory"):
            raise ValueError(f'sample_type is "transition" or "trajectory", not {sample_type!r}.')
        wants_episodes, envs = sample_type == "trajectory", around(env)
        count = whole_number("sample_count", sample_count, minimum=0)
        with Stepper.of(envs, agent, should_pause) as stepper:
            taken, log = len(envs.log), envs.log
            if not taken and (wants_episodes if reset_at_start is None else reset_at_start):
                envs.episodes.drop()
            if not wants_episodes:
                last_step = envs.step_count + count - taken
                while envs.step_count < last_step:
                    stepper.turn()
                return log.take()
            shares, steps = _shares(count, envs), log.steps
            owed = shares - np.bincount(steps.env_index_set[steps.done_set], minlength=len(shares))
            while (owed > 0).any():
                owed[[episode.index for episode in stepper.turn()]] -= 1
            return _first_episodes(log.take(), shares)

    @staticmethod
    def play(
        envs: VectorEnv,
        agent: Actor,
        episodes: int,
        should_pause: Callable[[], bool] | None = None,
        is_enough: Callable[[], bool] = bool,
    ) -> list[Episode]:
        """That many new episodes, or fewer once it `is_enough`.

        It keeps no steps, since images would fill the memory.
        """
        played: list[Episode] = []
        with Stepper.of(envs, agent, should_pause) as stepper:
            is_counted = counter_of(episodes, envs)
            envs.episodes.drop()
            while len(played) < episodes and not is_enough():
                played += filter(is_counted, stepper.turn())
                envs.log.clear()
        return played


def counter_of(episodes: int, envs: VectorEnv) -> Callable[[Episode], bool]:
    """Says of each episode in turn whether it is among that many."""
    owed = _shares(episodes, envs).tolist()

    def is_counted(episode: Episode) -> bool:
        owed[episode.index] -= 1
        return owed[episode.index] >= 0

    return is_counted


def _shares(episodes: int, envs: VectorEnv) -> np.ndarray:
    """Each environment's. Counting their own keeps short episodes from crowding out long ones."""
    return (episodes - np.arange(envs.num_envs) + envs.num_envs - 1) // envs.num_envs


def _first_episodes(steps: TransitionData, shares: np.ndarray) -> TrajectoryData:
    episodes, owed = TrajectoryData(steps.env_spec), shares.copy()
    for episode in steps.split_episodes():
        if owed[index := episode.env_index_set[0]]:
            owed[index] -= 1
            episodes.trajectories.append(episode)
    return episodes
