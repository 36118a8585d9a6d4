"""A data-parallel run: an agent here, and a copy of it in each other worker, all in step.

It serves any algorithm whose `exchange` has several workers.
"""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from baconian.algo.algo import Algo
from baconian.cluster.connection import check_ray
from baconian.cluster.crew import Crew
from baconian.common.seeding import derive_seed
from baconian.common.state import Parts, Role, Slot, Snapshot, Values, restore, take_snapshot, walk
from baconian.config.spec import Spec
from baconian.core.blueprint import from_blueprint, to_blueprint
from baconian.envs.gym_env import EnvSource
from baconian.envs.sampler import SamplingPaused
from baconian.envs.vector import VectorEnv
from baconian.experiment.spec_agent import SpecAgent, training_envs
from baconian.tf.checkpoint import MODEL
from baconian.tf.exchange import AddUp
from baconian.tf.workspace import Workspace

_SHARED, _OWN = (Role.MODEL, Role.LEARNER), (Role.PROGRESS, Role.BULK)


class Leader(SpecAgent):
    """Worker 0. It alone evaluates, and its steps, episodes and state include the others'."""

    def __init__(self, spec: Spec, algo: Algo, envs: VectorEnv) -> None:
        super().__init__(spec, algo, envs)
        self.episode_listeners = []
        self._workers = algo.exchange.workers
        self._address = spec.config.get("ray_address")
        self._ended = _EndedEpisodes(envs, algo)
        self._followers = _FollowersSlot()

    @property
    def step_count(self) -> int:
        return self._workers * self.train_envs.step_count

    def check_ready(self) -> None:
        check_ray(self._address)

    @contextlib.contextmanager
    def leading(self, last_step: int) -> Iterator[None]:
        """Runs the other workers for a stretch, and keeps their state when it is over."""
        self._last_step, envs = last_step, self.train_envs
        recipe = (self.spec, to_blueprint(self.algo), envs._make_env, envs.step_count)
        make_follower = functools.partial(_Follower, *recipe, self._followers.read())
        with (
            Crew.started(make_follower, self._workers - 1, self._address) as self._crew,
            self.algo.exchange.connected(self._crew.add_up),
            self._followers.read_from(self._crew),
        ):
            self._crew.each(self._bringing_up_to_date())
            yield

    def take_steps(self, count: int) -> None:
        """Workers cannot stop each other in mid-sample, so the pauses come between samples."""
        self._pause_if_asked()
        share_of = self.algo.exchange.share_of
        share, before = share_of(min(count, self._last_step - self.step_count)), self.step_count
        with self.pausing(lambda: False):
            own_part = functools.partial(super().take_steps, share)
            others = self._crew.each(lambda follower: follower.take_steps(share), own_part)
        for episode in sorted(sum(others, self._ended.take())):
            for listener in self.episode_listeners:
                listener(*episode)
        if self.step_count < before + count:
            raise SamplingPaused

    def train(self) -> None:
        # The sums keep the weights equal, but not across kinds of processor, nor the settings.
        self._crew.each(self._bringing_up_to_date())
        self._crew.each(_Follower.train, super().train)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "followers": self._followers}

    def _bringing_up_to_date(self) -> Callable[["_Follower"], None]:
        if self.algo.parameters is not None:
            self.algo.parameters.update()
        shared, planned = take_snapshot(self.algo.declare_state(), _SHARED), self.algo.planned_steps
        return lambda follower: follower.adopt(shared, planned)


class _Follower:
    """What lives in each other worker."""

    def __init__(
        self,
        spec: Spec,
        blueprint: Any,
        env: EnvSource,
        steps_taken: int,
        stored: Values,
        rank: int,
        add_up: AddUp,
    ) -> None:
        spec = dataclasses.replace(spec, seed=derive_seed(spec.seed, "worker", rank))
        with Workspace(spec.seed, "cpu", spec.config["threads"]).active() as workspace:
            algo = from_blueprint(blueprint, {})
            algo.exchange.rank = rank
            self.agent = SpecAgent(spec, algo, training_envs(spec, env, algo))
            algo.init()
        workspace.graph.finalize()
        self._connected = functools.partial(algo.exchange.connected, add_up)
        self._ended = _EndedEpisodes(self.agent.train_envs, algo)
        self._restore(stored)
        self.agent.train_envs.step_count = steps_taken  # even if its state has been dropped
        algo.prepare_to_train()

    def adopt(self, shared: Snapshot, planned_steps: int | None) -> None:
        restore(self.agent.algo.declare_state(), shared, _SHARED)
        self.agent.algo.planned_steps = planned_steps

    def take_steps(self, count: int) -> list[tuple[int, float, int]]:
        with self._connected():
            self.agent.take_steps(count)
        return self._ended.take()

    def train(self) -> None:
        with self._connected():
            self.agent.train()

    def own_state(self) -> Values:
        return {
            f"{self._prefix(path)}{key}": value
            for path, values in take_snapshot(self._parts, _OWN).items()
            for key, value in values.items()
        }

    @property
    def _parts(self) -> Parts:
        return {MODEL: self.agent.algo, "envs": self.agent.train_envs}

    def _prefix(self, path: str) -> str:
        return f"{self.agent.algo.exchange.rank}/{path}:"

    def _restore(self, stored: Values) -> None:
        def under(prefix: str) -> Values:
            return {k.removeprefix(prefix): v for k, v in stored.items() if k.startswith(prefix)}

        if stored:
            snapshot = {path: under(self._prefix(path)) for path, _ in walk(self._parts, _OWN)}
            restore(self._parts, snapshot, _OWN)


class _EndedEpisodes:
    """One worker's episodes, at the steps that they would end on if all shared one vector."""

    def __init__(self, envs: VectorEnv, algo: Algo) -> None:
        self._width, self._exchange = envs.num_envs, algo.exchange
        self._episodes: list[tuple[int, float, int]] = []
        envs.episode_listeners.append(self._note)

    def take(self) -> list[tuple[int, float, int]]:
        episodes, self._episodes = self._episodes, []
        return episodes

    def _note(self, own_step: int, total_reward: float, length: int) -> None:
        turn, env_index = divmod(own_step - 1, self._width)
        earlier = (turn * self._exchange.workers + self._exchange.rank) * self._width
        self._episodes.append((earlier + env_index + 1, total_reward, length))


class _FollowersSlot(Slot):
    """The other workers' buffers, environments and streams, which are kept here while they rest."""

    def __init__(self) -> None:
        super().__init__(Role.BULK)
        self._stored: Values = {}
        self._crew: Crew | None = None

    @contextlib.contextmanager
    def read_from(self, crew: Crew) -> Iterator[None]:
        self._crew = crew
        try:
            yield
            self.read()
        finally:
            self._crew = None

    def read(self) -> Values:
        if self._crew is not None:
            states = self._crew.each(_Follower.own_state)
            self.write({key: value for state in states for key, value in state.items()})
        return self._stored

    def check(self, values: Values) -> None:
        """Each worker checks its own part, as it starts."""

    def write(self, values: Values) -> None:
        self._stored = copy.deepcopy(values)
