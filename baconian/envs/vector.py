"""Environments that step together, with the running episode of each as saveable state."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from baconian.common.checks import whole_number
from baconian.common.error import NonFiniteError, UsageError
from baconian.common.sample_data import Step, TransitionData
from baconian.common.seeding import derive_seed
from baconian.common.state import Attributes, Parts, Role
from baconian.core.basic import Basic
from baconian.core.env import Env, EnvSpec
from baconian.core.scope import current_scope
from baconian.envs.changes import ChangeWatch
from baconian.envs.copies import pickled_for_workers
from baconian.envs.instances import Instances
from baconian.envs.layers import AnyEnv, innermost
from baconian.envs.maker import EnvMaker, EnvSource
from baconian.envs.pool import Pool
from baconian.envs.results import packed_observation
from baconian.envs.running_episode import EpisodesSlot, RunningEpisode
from baconian.envs.setup import EnvSetup
from baconian.envs.shared_values import SharedValues
from baconian.envs.viewer import Viewer
from baconian.envs.workers import WorkerPool

EpisodeListener = Callable[[int, float, int], None]
"""Called with the steps taken so far, and a finished episode's return and length."""


class VectorEnv(Basic):
    """`num_envs` environments from one id, object or function, here or in `workers` processes.

    An episode's last step holds its true final observation, and the reset that follows is no step.
    Each reset has a seed of its own, so replaying an episode's actions restores its environment:
    after loading, and after somebody else has played in it. Given `env_spec`, no environment is
    made before the first step. An object serves as the first environment and is never closed; any
    others are copies of it. Without a time limit of their own, episodes are cut at the fallback.
    """

    STATUS_LIST = Env.STATUS_LIST
    INIT_STATUS = Env.INIT_STATUS
    allow_duplicate_name = True

    def __init__(
        self,
        source: EnvSource | EnvMaker,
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
        self.maker = source if isinstance(source, EnvMaker) else EnvMaker(source)
        self.episode_listeners: list[EpisodeListener] = []
        self.step_count = 0
        self.cut_count = 0
        """The episodes that the fallback time limit has ended."""
        self._workers = whole_number("workers", workers, minimum=0)
        self._time_limit = fallback_time_limit
        self._astray: set[int] = set()  # Those that no longer stand where their episodes do.
        self.seed(current_scope().next_seed("envs") if seed is None else seed)
        self._making_seed = self._seed
        self._instances = Instances(self.maker, self._making_seed, range(self.num_envs))
        self._pool: Pool | None = None
        self._watch: ChangeWatch | None = None
        self._outdated: set[int] = set()  # Copies of an object that has changed since.
        with self._closed_on_failure():
            self.env_spec = env_spec or self._instances.first.env_spec
        self._sample = TransitionData(self.env_spec)
        self._new_steps: list[Step] = []  # Far cheaper, step by step, than arrays.

    @classmethod
    def around(cls, env: "Env | VectorEnv") -> "VectorEnv":
        """The vector that steps `env` itself, picking up where its owner has left it."""
        if isinstance(env, VectorEnv):
            return env
        if env.sampler_state is None:
            env.sampler_state = _BorrowedEnv(env)
        env.sampler_state.catch_up()
        return env.sampler_state

    @property
    def env_id(self) -> str | None:
        """The id that the user gave, which makes the same task again."""
        return self.maker.env_id

    def for_evaluation(
        self, fallback_time_limit: int | None = None, viewer: Viewer | None = None
    ) -> "VectorEnv":
        """One environment of this task, with seeds of its own: the first of these, as a rule.

        Only a stock id is known to make any number, and only an id can be made to render.
        """
        options: dict[str, Any] = {
            "seed": derive_seed(self._seed, "test envs"),
            "env_spec": self.env_spec,
            "fallback_time_limit": fallback_time_limit,
            "name": f"{self.name}_twin",
        }
        source, setup = self.maker.source, self.maker.setup
        if self.maker.env_id is not None and (viewer or self.maker.is_stock):
            return VectorEnv(EnvMaker(source, setup, viewer), **options)

        def lend_first() -> AnyEnv:
            try:
                bare = self._instances.first_bare
            except Exception as error:
                if isinstance(self._pool, WorkerPool):
                    raise UsageError(
                        "With env_workers, evaluations need one more environment, and making it "
                        f"failed: {error!r}. Set env_workers or eval_episodes to 0, or give an "
                        "eval_env."
                    ) from error
                raise
            self._instances.opened.callback(guest.close)
            return bare

        guest = _Guest(EnvMaker(lend_first, EnvSetup({}, setup.wrappers), viewer), **options)
        guest.hosted = self._hosting
        return guest

    def keeps_waiting(self, guest: "VectorEnv", most_steps: int) -> bool:
        """Whether `guest` would interrupt an episode. One of over `most_steps` may never end."""
        episode = self._episodes[0]
        if episode is None or not episode.actions or self._workers:
            return False
        ours, theirs = self._instances.first, guest._instances.first
        may_be_endless = not ours.max_episode_steps and len(episode.actions) >= most_steps
        return not may_be_endless and innermost(ours) is innermost(theirs)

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
        self._astray.clear()
        self._may_pay_otherwise = False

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
        self.drop_sample()
        return steps

    def drop_sample(self) -> None:
        self._new_steps.clear()
        if len(self._sample):
            self._sample.reset()

    def observe(self) -> tuple[list[np.ndarray], list[int]]:
        """The packed observations after any resets that are due, and which begin an episode."""
        if self._astray:
            self._replay_episodes()
        observations, starting = [], []
        for index, episode in enumerate(self._episodes):
            episode = episode or self._begin(index)
            observations.append(episode.observation)
            if not episode.actions:
                starting.append(index)
        return observations, starting

    def step(self, actions: Sequence[np.ndarray]) -> dict[int, RunningEpisode]:
        """Answers `observe` with a packed action each. Gives the ended episodes, by index."""
        unpack = self.env_spec.action_space.unpack
        outcomes = (self._pool or self._open()).step([unpack(action.copy()) for action in actions])
        ended = {}
        for index, (observation, reward, done, truncated) in enumerate(outcomes):
            episode, action = self._episodes[index], actions[index]
            assert episode is not None, "observe() comes before step()"
            self.step_count += 1
            if not math.isfinite(reward):
                raise NonFiniteError(f"{self._where}, the reward from step is {reward}.")
            state, episode.observation = episode.observation, self._checked(observation, "step")
            is_start = not episode.actions
            episode.actions.append(action)
            episode.note_landmark()
            episode.total_reward += reward
            if not done and len(episode.actions) == self._time_limit:
                self._note_cut()
                done = truncated = True
            step = (state, action, episode.observation, reward, done, truncated, is_start, index)
            self._new_steps.append(step)
            if done:
                self._episodes[index], ended[index] = None, episode
        self._status.update_info("step", self.num_envs)
        return ended

    def announce(self, ended: dict[int, RunningEpisode]) -> None:
        """Tells the listeners of the episodes that the last `step` ended."""
        earlier = self.step_count - self.num_envs
        for index, episode in ended.items():
            for listener in self.episode_listeners:
                listener(earlier + index + 1, episode.total_reward, len(episode.actions))

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """The context of one sample."""
        return contextlib.nullcontext()

    def note_how_it_stands(self) -> None:
        """Comes before the user's own code runs, which may change or step their environment."""
        if self._watch is not None:
            self._watch.hand_over()

    def heed_changes(self) -> None:
        """Comes after it. Each copy of a changed object is made anew before its next episode."""
        if self._watch is None or not self._watch.is_in_users_hands:
            return
        change = self._watch.take_back()
        self._may_pay_otherwise |= change.is_any
        if change.is_any and self.has_copies:
            self._outdated.update(range(0 if self._workers else 1, self.num_envs))
        if change.may_have_moved and not self._workers:
            self._astray.add(0)

    @contextlib.contextmanager
    def _hosting(self) -> Iterator[None]:
        """What a guest does to the first environment is no change of the user's."""
        is_in_users_hands = self._watch is not None and self._watch.is_in_users_hands
        self.heed_changes()
        try:
            yield
        finally:
            if is_in_users_hands:
                self.note_how_it_stands()

    @property
    def has_copies(self) -> bool:
        return self.maker.given_object is not None and (self.num_envs > 1 or self._workers > 0)

    def close(self) -> None:
        """Closes the environments. A later step makes new ones and replays their episodes."""
        self._store_episodes(self._episodes)
        self._pool = self._watch = None
        self._outdated.clear()
        self._instances.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "position": Attributes(self, Role.PROGRESS, "step_count", "_seed", "_resets"),
            "episodes": EpisodesSlot(self.num_envs, lambda: self._episodes, self._store_episodes),
            "unfinished_sample": self.unfinished_sample,
        }

    def recipe(self) -> bytes:
        """The pickled `maker`, for other processes."""
        if self.maker.is_stock:
            return pickled_for_workers(self.maker)
        first = self._instances.first_bare
        is_function = self.env_id is None and self.maker.given_object is None
        made = innermost(first) if is_function else None
        return pickled_for_workers(replace(self.maker, shared=SharedValues(first)), made)

    @property
    def _where(self) -> str:
        return "In an evaluation" if self.is_testing else f"At step {self.step_count}"

    def _users_env(self) -> AnyEnv | None:
        """The one that the user may hold: their object, or one that their function passed on."""
        if self.env_id is not None or (self._workers and not self.has_copies):
            return None
        return self._instances.first_bare

    @contextlib.contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._instances.close()
            raise

    def _open(self) -> Pool:
        if self._pool is None:
            with self._closed_on_failure():
                first = self._instances.first
                self.env_spec.check_fits(first.env_spec)
                if first.max_episode_steps:
                    self._time_limit = None
                self._pool = self._start_workers() or self._instances.pool(self._astray.add)
                if (env := self._users_env()) is not None:
                    self._watch = ChangeWatch(env)
        return self._pool

    def _start_workers(self) -> WorkerPool | None:
        if not self._workers:
            return None
        recipe = self.recipe()
        self._instances.close()
        pool = WorkerPool(recipe, self._making_seed, self.num_envs, self._workers)
        self._instances.opened.callback(pool.close)
        return pool

    def _begin(self, index: int) -> RunningEpisode:
        # 31 bits, which environments that use NumPy's older generator accept too.
        seed = derive_seed(self._seed, index, self._resets[index]) % 2**31
        self._resets[index] += 1
        if index in self._outdated:
            self._renew(index, seed)
        episode = RunningEpisode(seed, self._checked(self._open().reset(index, seed), "reset"))
        episode.note_landmark()
        self._episodes[index] = episode
        return episode

    def _renew(self, index: int, seed: int) -> None:
        if isinstance(self._pool, WorkerPool):
            self._pool.renew(index, self.recipe(), seed)
        else:
            self._instances.renew(index, self.maker, seed)
        self._outdated.remove(index)

    def _note_cut(self) -> None:
        self.cut_count += 1
        warnings.warn(
            f"An evaluation's episode had not ended, and was cut at {self._time_limit} steps, so "
            "its return is not a whole one. Give the task a time limit, or set eval_episode_limit.",
            stacklevel=1,
        )

    def _store_episodes(self, episodes: list[RunningEpisode | None]) -> None:
        self._episodes = episodes
        self._astray.update(range(self.num_envs))

    def _replay_episodes(self) -> None:
        lost = [index for index in sorted(self._astray) if not self._returns_to_episode(index)]
        self._astray.clear()
        self._may_pay_otherwise = False
        for index in lost:
            self._episodes[index] = None
        if lost:
            warnings.warn(
                "The environment does not repeat itself from its seed, or has been changed, so an "
                "interrupted episode is left unfinished, and a new one begins.",
                stacklevel=1,
            )

    def _returns_to_episode(self, index: int) -> bool:
        if (episode := self._episodes[index]) is None:
            return True
        pool, space = self._open(), self.env_spec.action_space
        with contextlib.nullcontext() if self._workers else self._instances.first.uncounted():
            total = episode.replayed_return(pool, index, space, self.env_spec.obs_space.pack)
        return total is not None and (total == episode.total_reward or self._may_pay_otherwise)

    def _checked(self, observation: Any, method: str) -> np.ndarray:
        space = self.env_spec.obs_space
        packed = packed_observation(observation, space, method)
        if not space.is_finite(packed):
            raise NonFiniteError(f"{self._where}, the observation from {method} is {observation}.")
        return packed


class _Guest(VectorEnv):
    """Plays in an environment that another vector has made, and that a script may be stepping."""

    hosted: Callable[[], contextlib.AbstractContextManager[None]]

    def _users_env(self) -> None:
        """Its host watches that."""

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with self.hosted(), self._instances.first.lent():
            try:
                yield
            finally:
                self.drop_episodes()


class _BorrowedEnv(VectorEnv):
    """A vector around one environment that its owner may also step, reset and seed."""

    def __init__(self, env: Env) -> None:
        super().__init__(env, env_spec=env.env_spec, name=env.name)
        self._env = env
        self._seen_seed: int | None = None
        self._seen_counts = (0, 0)

    @property
    def env_id(self) -> str | None:
        return self._env.id_that_makes_it

    def catch_up(self) -> None:
        env = self._env
        if env.last_seed is not None and env.last_seed != self._seen_seed:
            self.seed(env.last_seed)
        if self._counts() != self._seen_counts and not self._astray:
            # Before its first step, an unseeded episode is as well replaced by a seeded one.
            self._episodes = [None]
            if env.trajectory_level_step_count > 0:
                self._episodes = [RunningEpisode(None, self._checked(env.get_state(), "get_state"))]
        self._note_own_use()

    def set_status(self, val: str) -> None:
        super().set_status(val)
        self._env.set_status(val)

    def observe(self) -> tuple[list[np.ndarray], list[int]]:
        seen = super().observe()
        self._note_own_use()
        return seen

    def step(self, actions: Sequence[np.ndarray]) -> dict[int, RunningEpisode]:
        ended = super().step(actions)
        self._note_own_use()
        return ended

    def _note_own_use(self) -> None:
        self._seen_seed, self._seen_counts = self._env.last_seed, self._counts()

    def _counts(self) -> tuple[int, int]:
        return self._env.total_step_count_fn(), self._env.reset_count
