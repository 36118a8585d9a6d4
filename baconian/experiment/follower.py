"""What lives in each worker of a data-parallel run but the first."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import cloudpickle
import gymnasium

from baconian.algo.algo import Algo
from baconian.common.seeding import derive_seed
from baconian.common.state import Parts, Role, Snapshot, Values, restore, take_snapshot, walk
from baconian.config.spec import Spec
from baconian.core.blueprint import from_blueprint
from baconian.envs.episodes import Episode
from baconian.envs.vector import VectorEnv
from baconian.experiment.spec_agent import SpecAgent, training_envs
from baconian.tf.checkpoint import MODEL
from baconian.tf.exchange import AddUp
from baconian.tf.workspace import Workspace

SHARED_ROLES, OWN_ROLES = (Role.MODEL, Role.LEARNER), (Role.PROGRESS, Role.BULK)


class Recipe(NamedTuple):
    """`registration` is the environment's, which a script may have made in its own process only."""

    spec: Spec
    blueprint: Any
    pickled_maker: bytes
    registration: gymnasium.envs.registration.EnvSpec | None


class News(NamedTuple):
    """What the leader has that the others must have too."""

    shared: Snapshot
    planned_steps: int | None


class Follower:
    """A copy of the run's agent with seeds of its own. `stored` is what `own_state` last gave."""

    def __init__(
        self, recipe: Recipe, stored: Mapping[Role, Values], rank: int, add_up: AddUp
    ) -> None:
        if recipe.registration is not None:
            gymnasium.registry.setdefault(recipe.registration.id, recipe.registration)
        spec = dataclasses.replace(recipe.spec, seed=derive_seed(recipe.spec.seed, "worker", rank))
        with Workspace(spec.seed, "cpu", spec.config["threads"]).active() as workspace:
            algo = from_blueprint(recipe.blueprint, {})
            algo.exchange.rank = rank
            envs = training_envs(spec, cloudpickle.loads(recipe.pickled_maker), algo.env_spec)
            self.agent = SpecAgent(spec, algo, envs)
            algo.init()
        workspace.graph.finalize()
        self._connected = functools.partial(algo.exchange.connected, add_up)
        self._ended = EndedEpisodes(self.agent.train_envs, algo)
        for role, values in stored.items():
            self._restore(role, values)
        algo.meet_task(envs)
        algo.prepare_to_train()

    def adopt(self, news: News) -> None:
        restore(self.agent.algo.declare_state(), news.shared, SHARED_ROLES)
        self.agent.algo.planned_steps = news.planned_steps

    def take_steps(self, count: int, taken: int) -> list[Episode]:
        """Takes `count` steps after the `taken` of each worker, and gives the episodes that end."""
        self.agent.train_envs.step_count = taken
        with self._connected(), self.agent.stepping() as take_steps:
            take_steps(count)
        return self._ended.take()

    def train(self, news: News) -> None:
        self.adopt(news)
        with self._connected():
            self.agent.train()

    def own_state(self, role: Role) -> Values:
        return {
            f"{self._prefix(path)}{key}": value
            for path, values in take_snapshot(self._parts, [role]).items()
            for key, value in values.items()
        }

    @property
    def _parts(self) -> Parts:
        return {MODEL: self.agent.algo, "envs": self.agent.train_envs}

    def _prefix(self, path: str) -> str:
        return f"{self.agent.algo.exchange.rank}/{path}:"

    def _restore(self, role: Role, stored: Values) -> None:
        def under(prefix: str) -> Values:
            return {k.removeprefix(prefix): v for k, v in stored.items() if k.startswith(prefix)}

        if stored:
            snapshot = {path: under(self._prefix(path)) for path, _ in walk(self._parts, [role])}
            restore(self._parts, snapshot, [role])


class EndedEpisodes:
    """One worker's episodes, at the steps that they would end on if all shared one vector."""

    def __init__(self, envs: VectorEnv, algo: Algo) -> None:
        self._width, self._exchange = envs.num_envs, algo.exchange
        self._episodes: list[Episode] = []
        envs.episode_listeners.append(self._note)

    def take(self) -> list[Episode]:
        episodes, self._episodes = self._episodes, []
        return episodes

    def _note(self, episode: Episode) -> None:
        turn, env_index = divmod(episode.step - 1, self._width)
        earlier = (turn * self._exchange.workers + self._exchange.rank) * self._width
        self._episodes.append(episode._replace(step=earlier + env_index + 1))
