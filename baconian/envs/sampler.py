"""The one loop that steps environments with an agent's actions."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from baconian.common.checks import whole_number
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.samples import Samples
from baconian.core.basic import Basic
from baconian.core.env import Env, EnvSpec
from baconian.core.onlookers import Asker, Onlookers
from baconian.envs.generators import keeping_spare_normal
from baconian.envs.running_episode import RunningEpisode
from baconian.envs.vector import VectorEnv


class Actor(Protocol):
    """If it also has `begin_episodes(env_indices)`, that is called before their first actions.

    If it is a `Basic`, whatever the environments and their listeners ask of it is only a look.
    """

    def predict(self, **kwargs: Any) -> Any:
        """Actions for `obs`: one observation, or a batch if `batch_flag` is passed."""


class RandomActor:
    """For one environment."""

    def __init__(self, env_spec: EnvSpec, seed: int) -> None:
        self._space, self._rng = env_spec.action_space, np.random.default_rng(seed)

    def predict(self, **kwargs: Any) -> np.ndarray:
        return self._space.sample_batch(1, self._rng)


class SamplingPaused(Exception):
    """Sampling stopped between two steps. The same call, made again, finishes it."""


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

        Several environments share the count, rounded up so that each does as much. By default
        steps go on from the last call, and episodes start from a reset. `should_pause` is asked
        before each step; when it says so, `SamplingPaused` is raised and nothing is lost.
        """
        if sample_type not in ("transition", "trajectory"):
            raise ValueError(f'sample_type is "transition" or "trajectory", not {sample_type!r}.')
        wants_episodes = sample_type == "trajectory"
        envs = VectorEnv.around(env)
        share = math.ceil(whole_number("sample_count", sample_count, minimum=0) / envs.num_envs)
        taken = envs.unfinished_steps // envs.num_envs
        if not taken and (wants_episodes if reset_at_start is None else reset_at_start):
            envs.drop_episodes()

        # Counting each environment's own episodes keeps short ones from crowding out long ones.
        ended = _episodes_ended(envs) if wants_episodes else [0] * envs.num_envs
        step = _steps_of(envs, agent, should_pause)
        with keeping_spare_normal(), envs.in_use():
            while (min(ended) if wants_episodes else taken) < share:
                for index in step():
                    ended[index] += 1
                taken += 1

        steps = envs.finish_sample()
        return _first_episodes(steps, share) if wants_episodes else steps

    @staticmethod
    def play(
        envs: VectorEnv,
        agent: Actor,
        episodes: int,
        should_pause: Callable[[], bool] | None = None,
        is_enough: Callable[[], bool] = bool,
    ) -> list[tuple[float, int]]:
        """The return and length of that many new episodes, or of fewer once it `is_enough`.

        It keeps no steps, since images would fill the memory.
        """
        owed = [math.ceil(episodes / envs.num_envs)] * envs.num_envs
        totals, step = [], _steps_of(envs, agent, should_pause)
        envs.drop_episodes()
        with keeping_spare_normal(), envs.in_use():
            while any(owed) and not is_enough():
                for index, episode in step().items():
                    if owed[index]:
                        owed[index] -= 1
                        totals.append((episode.total_reward, len(episode.actions)))
                envs.drop_sample()
        return totals


def _steps_of(
    envs: VectorEnv, agent: Any, should_pause: Callable[[], bool] | None
) -> Callable[[], dict[int, RunningEpisode]]:
    """A function that takes one step in each environment, and gives the episodes that it ends."""
    onlookers = agent.onlookers if isinstance(agent, Basic) else Onlookers()
    is_testing = isinstance(agent, Basic) and agent.is_testing
    in_env = onlookers.looking_as(Asker.TESTING_ENV if is_testing else Asker.TRAINING_ENV)

    def step() -> dict[int, RunningEpisode]:
        if should_pause is not None and should_pause():
            raise SamplingPaused
        with in_env:
            observations, starting = envs.observe()
        if starting and hasattr(agent, "begin_episodes"):
            agent.begin_episodes(starting)
        actions = _actions_for(observations, envs.env_spec, agent)
        with in_env:
            ended = envs.step(actions)
        if ended:
            with onlookers.looking_as(Asker.TESTING):
                envs.announce(ended)
        return ended

    return step


def _episodes_ended(envs: VectorEnv) -> list[int]:
    steps = envs.unfinished_sample
    return np.bincount(steps.env_index_set[steps.done_set], minlength=envs.num_envs).tolist()


def _actions_for(observations: list[np.ndarray], spec: EnvSpec, agent: Actor) -> list[np.ndarray]:
    if len(observations) == 1:
        return [spec.action_space.pack(agent.predict(obs=spec.obs_space.unpack(observations[0])))]
    actions = agent.predict(obs=np.array(observations), batch_flag=True)
    return list(spec.action_space.as_batch(actions)[0].copy())


def _first_episodes(steps: TransitionData, share: int) -> TrajectoryData:
    episodes = TrajectoryData(steps.env_spec)
    taken: dict[int, int] = {}
    for episode in steps.split_episodes():
        index = episode.env_index_set[0]
        taken[index] = taken.get(index, 0) + 1
        if taken[index] <= share:
            episodes.trajectories.append(episode)
    return episodes
