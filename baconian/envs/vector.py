"""Environments that step together, with the running episode of each as saveable state."""

import contextlib
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium
import numpy as np

from baconian.common.checks import whole_number
from baconian.common.error import NonFiniteError, ShapeNotCompatibleError
from baconian.common.sample_data import Step, TransitionData
from baconian.common.seeding import derive_seed
from baconian.common.state import Attributes, Parts, Role
from baconian.core.basic import Basic
from baconian.core.env import Env, EnvSpec
from baconian.core.scope import current_scope
from baconian.envs.gym_env import EnvSource, as_classic, env_factory
from baconian.envs.pool import LocalPool, Pool, WorkerPool
from baconian.envs.running_episode import EpisodesSlot, RunningEpisode

EpisodeListener = Callable[[int, float, int], None]
"""Called with the steps taken so far, and a finished episode's return and length."""


class VectorEnv(Basic):
    """`num_envs` environments from one id, object or function, here or in `workers` processes.

    An episode's last step holds its true final observation, and the reset that follows is no step.
    Each reset has a seed of its own, so replaying an episode's actions restores its environment.
    Given `env_spec`, no environment is made before the first step. An object serves as the first
    environment and is never closed; the others are copies of it.
    """

    STATUS_LIST = Env.STATUS_LIST
    INIT_STATUS = Env.INIT_STATUS
    allow_duplicate_name = True

    def __init__(
        self,
        source: EnvSource,
        num_envs: int = 1,
        workers: int = 0,
        *,
        seed: int | None = None,
        env_spec: EnvSpec | None = None,
        fallback_time_limit: int | None = None,
        name: str = "envs",
    ) -> None:
        super().__init__(name)
        self.num_envs = whole_number("num_envs", num_envs, minimum=1)
        self.env_id = source if isinstance(source, str) else None
        self.episode_listeners: list[EpisodeListener] = []
        self.step_count = 0
        self._make_env = env_factory(source)
        self._workers = whole_number("workers", workers, minimum=0)
        self._time_limit = fallback_time_limit
        self._given_env = as_classic(source) if isinstance(source, gymnasium.Env) else None
        self._first_env: Env | None = None
        self._opened = contextlib.ExitStack()
        self._pool: Pool | None = None
        self._stored_episodes: list[RunningEpisode | None] = []
        self.env_spec = env_spec or self._open_first_env().env_spec
        self._sample = TransitionData(self.env_spec)
        self._new_steps: list[Step] = []  # Far cheaper, step by step, than arrays.
        self.seed(current_scope().next_seed("envs") if seed is None else seed)

    @classmethod
    def around(cls, env: "Env | VectorEnv") -> "VectorEnv":
        """The vector that steps `env` itself, picking up where its owner has left it."""
        if isinstance(env, VectorEnv):
            return env
        if env.sampler_state is None:
            env.sampler_state = _BorrowedEnv(env)
        env.sampler_state.catch_up()
        return env.sampler_state

    def make_twin(self, fallback_time_limit: int | None = None) -> "VectorEnv":
        """One separate environment of the same task, with seeds of its own, for evaluation."""
        return VectorEnv(
            self._make_env,
            seed=derive_seed(self._seed, "test envs"),
            env_spec=self.env_spec,
            fallback_time_limit=fallback_time_limit,
            name=f"{self.name}_twin",
        )

    def init(self) -> None:
        """Makes the environments now."""
        self._open()
        self.set_status("INITED")

    def seed(self, seed: int) -> None:
        """Drops the running episodes, and restarts the sequence of episode seeds."""
        self._seed = whole_number("seed", seed, minimum=0)
        self._resets = [0] * self.num_envs
        self.drop_episodes()

    def drop_episodes(self) -> None:
        """Makes the next step begin a new episode in every environment."""
        self._episodes: list[RunningEpisode | None] = [None] * self.num_envs
        self._stored_episodes = []

    @property
    def unfinished_sample(self) -> TransitionData:
        """The steps taken since the last `finish_sample`."""
        if self._new_steps:
            self._sample = self.finish_sample()
        return self._sample

    @property
    def unfinished_steps(self) -> int:
        return len(self._sample) + len(self._new_steps)

    def finish_sample(self) -> TransitionData:
        """Hands over the steps taken since the last call."""
        steps = self._sample.followed_by(self._new_steps)
        self._new_steps.clear()
        if len(self._sample):
            self._sample.reset()
        return steps

    def observe(self) -> list[np.ndarray]:
        """The packed observation of each environment, after any resets that are due."""
        if self._stored_episodes:
            self._replay_stored_episodes()
        return [(episode or self._begin(i)).observation for i, episode in enumerate(self._episodes)]

    def starting_indices(self) -> list[int]:
        """The environments whose next step is the first of an episode."""
        if self._stored_episodes:
            self._replay_stored_episodes()
        return [i for i, episode in enumerate(self._episodes) if not (episode and episode.actions)]

    def step(self, actions: Sequence[np.ndarray]) -> list[int]:
        """Answers `observe` with a packed action each. Returns the indices whose episodes ended."""
        unpack = self.env_spec.action_space.unpack
        outcomes = (self._pool or self._open()).step([unpack(action.copy()) for action in actions])
        ended = []
        for index, (observation, reward, done, truncated) in enumerate(outcomes):
            episode, action = self._episodes[index], actions[index]
            assert episode is not None, "observe() comes before step()"
            self.step_count += 1
            if not math.isfinite(reward):
                raise NonFiniteError(f"{self._where}, the reward is {reward}.")
            state, episode.observation = episode.observation, self._checked(observation)
            is_start = not episode.actions
            episode.actions.append(action)
            episode.total_reward += reward
            if not done and len(episode.actions) == self._time_limit:
                warnings.warn(f"Episodes are cut at {self._time_limit} steps.", stacklevel=1)
                done = truncated = True
            step = (state, action, episode.observation, reward, done, truncated, is_start, index)
            self._new_steps.append(step)
            if done:
                self._finish(index, episode)
                ended.append(index)
        self._status.update_info("step", self.num_envs)
        return ended

    def close(self) -> None:
        """Closes the environments. A later step makes new ones and replays their episodes."""
        self._store_episodes(self._running_episodes())
        self._opened.close()
        self._pool = self._first_env = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "position": Attributes(self, Role.PROGRESS, "step_count", "_seed", "_resets"),
            "episodes": EpisodesSlot(self.num_envs, self._running_episodes, self._store_episodes),
            "unfinished_sample": self.unfinished_sample,
        }

    @property
    def _where(self) -> str:
        return "In an evaluation" if self.is_testing else f"At step {self.step_count}"

    def _open_first_env(self) -> Env:
        if self._first_env is None:
            self._first_env = self._given_env or self._new_env()
            self.env_id = self._first_env.id_that_makes_it
            if self._first_env.max_episode_steps:
                self._time_limit = None
        return self._first_env

    def _open(self) -> Pool:
        if self._pool is None:
            first = self._open_first_env()
            self.env_spec.check_fits(first.env_spec)
            if self._workers:
                self._opened.close()
                self._pool = WorkerPool(self._make_env, self.num_envs, self._workers)
                self._opened.callback(self._pool.close)
            else:
                others = [self._new_env() for _ in range(self.num_envs - 1)]
                self._pool = LocalPool([first, *others])
        return self._pool

    def _new_env(self) -> Env:
        return self._opened.enter_context(contextlib.closing(self._make_env()))

    def _begin(self, index: int) -> RunningEpisode:
        # 31 bits, which environments that use NumPy's older generator accept too.
        seed = derive_seed(self._seed, index, self._resets[index]) % 2**31
        self._resets[index] += 1
        episode = RunningEpisode(seed, self._checked(self._open().reset(index, seed)))
        self._episodes[index] = episode
        return episode

    def _finish(self, index: int, episode: RunningEpisode) -> None:
        self._episodes[index] = None
        for listener in self.episode_listeners:
            listener(self.step_count, episode.total_reward, len(episode.actions))

    def _running_episodes(self) -> list[RunningEpisode | None]:
        return self._stored_episodes or self._episodes

    def _store_episodes(self, episodes: list[RunningEpisode | None]) -> None:
        self._stored_episodes = episodes

    def _replay_stored_episodes(self) -> None:
        stored, self._stored_episodes = self._stored_episodes, []
        self._episodes = [None] * self.num_envs
        are_alike, space = [], self.env_spec.action_space
        for index, episode in enumerate(stored):
            if episode is not None and episode.seed is not None:
                are_alike.append(episode.replays_alike(self._open(), index, space, self._checked))
                self._episodes[index] = episode if are_alike[-1] else None
        if not all(are_alike):
            warnings.warn(
                "The environment does not repeat itself from its seed, so new episodes begin, and "
                "the run will differ from one that never stopped.",
                stacklevel=1,
            )

    def _checked(self, observation: Any) -> np.ndarray:
        space = self.env_spec.obs_space
        try:
            packed = space.pack(observation)
        except ShapeNotCompatibleError as error:
            raise ShapeNotCompatibleError(f"The observation is not as declared. {error}") from None
        if not space.is_finite(packed):
            raise NonFiniteError(f"{self._where}, the observation is {observation}.")
        return packed


class _BorrowedEnv(VectorEnv):
    """A vector around one environment that its owner may also step, reset and seed."""

    def __init__(self, env: Env) -> None:
        super().__init__(env, env_spec=env.env_spec, name=env.name)
        self.env_id = env.id_that_makes_it
        self._env = env
        self._seen_seed: int | None = None
        self._seen_counts = (0, 0)

    def catch_up(self) -> None:
        env = self._env
        if env.last_seed is not None and env.last_seed != self._seen_seed:
            self.seed(env.last_seed)
        if self._counts() != self._seen_counts:
            # Before its first step, an unseeded episode is as well replaced by a seeded one.
            is_under_way = env.trajectory_level_step_count > 0
            adopted = RunningEpisode(None, self._checked(env.get_state())) if is_under_way else None
            self._episodes = [adopted]
        self._note_own_use()

    def set_status(self, val: str) -> None:
        super().set_status(val)
        self._env.set_status(val)

    def starting_indices(self) -> list[int]:
        indices = super().starting_indices()
        self._note_own_use()
        return indices

    def observe(self) -> list[np.ndarray]:
        observations = super().observe()
        self._note_own_use()
        return observations

    def step(self, actions: Sequence[np.ndarray]) -> list[int]:
        ended = super().step(actions)
        self._note_own_use()
        return ended

    def _note_own_use(self) -> None:
        self._seen_seed, self._seen_counts = self._env.last_seed, self._counts()

    def _counts(self) -> tuple[int, int]:
        return self._env.total_step_count_fn(), self._env.reset_count
