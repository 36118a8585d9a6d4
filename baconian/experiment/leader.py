"""A data-parallel run: an agent here, and a copy of it in each other worker, all in step.

It serves any algorithm whose `exchange` has several workers.
"""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable, Iterator

import cloudpickle

from baconian.algo.algo import Algo
from baconian.cluster.connection import check_ray
from baconian.cluster.crew import Crew
from baconian.common.error import InappropriateParameterSetting, UsageError
from baconian.common.state import Parts, Role, Slot, Values, take_snapshot
from baconian.config.spec import Spec
from baconian.core.blueprint import to_blueprint, unsaved_arguments
from baconian.envs.copies import pickled_for_workers
from baconian.envs.native import Native
from baconian.envs.registration import portable_registration
from baconian.envs.sampler import SamplingPaused
from baconian.envs.vector import VectorEnv
from baconian.experiment.follower import (
    OWN_ROLES,
    SHARED_ROLES,
    EndedEpisodes,
    Follower,
    News,
    Recipe,
)
from baconian.experiment.run_envs import RunEnvs
from baconian.experiment.spec_agent import SpecAgent


class Leader(SpecAgent):
    """Worker 0. It alone evaluates, and its steps, episodes and state include the others'."""

    def __init__(self, spec: Spec, algo: Algo, envs: VectorEnv, test_envs: VectorEnv) -> None:
        super().__init__(spec, algo, envs, test_envs)
        self.episode_listeners = []
        self._workers = algo.exchange.workers
        self._address = spec.config["ray_address"]
        self._ended = EndedEpisodes(envs, algo)
        self._has_lost_the_others = False
        self._followers = {role: _FollowersSlot(role) for role in OWN_ROLES}

    @property
    def step_count(self) -> int:
        return self._workers * self.train_envs.step_count

    @property
    def is_test_env_free(self) -> bool:
        """The workers cannot stop in mid-sample, so an episode is interrupted and then replayed."""
        return True

    def move_to_cluster(self, address: str | None) -> None:
        self._address = address

    def check_ready(self) -> None:
        if self._has_lost_the_others:
            raise UsageError(
                "Training has failed, and the other workers' samples are lost. Resume the run from "
                "its folder, or save this agent and start from its weights with init_from."
            )
        for name in unsaved_arguments(to_blueprint(self.algo)):
            raise InappropriateParameterSetting(
                f"The other workers cannot be given the argument {name!r}. Use a class that they "
                "can import, such as a subclass of Encoder."
            )
        if self.plan.takes_steps and isinstance(self.train_envs.back_end, Native):
            raise InappropriateParameterSetting(
                "workers cannot share a vector environment. Give an ordinary one, with num_envs."
            )
        check_ray(self._address)
        pickled_for_workers(self._recipe())

    @contextlib.contextmanager
    def leading(self, last_step: int) -> Iterator[None]:
        """Runs the other workers for a stretch, and keeps their state when it is over."""
        self._last_step = last_step
        self._ended.take()  # A failed sample may have left some.
        stored = {role: slot.read() for role, slot in self._followers.items()}
        make_follower = functools.partial(Follower, self._recipe(), stored)
        with contextlib.ExitStack() as stack:
            crew = Crew.started(make_follower, self._workers - 1, self._address)
            self._crew = stack.enter_context(crew)
            stack.enter_context(self.algo.exchange.connected(self._crew.add_up))
            for slot in self._followers.values():
                stack.enter_context(slot.read_from(self._crew))
            self._crew.each(functools.partial(Follower.adopt, news=self._news()))
            try:
                yield
            except BaseException:
                self._has_lost_the_others = True
                raise

    def advance(self, until: float = 0) -> None:
        """One sample at a time, since a pause can come only between two."""
        super().advance()

    @contextlib.contextmanager
    def stepping(self) -> Iterator[Callable[[int], None]]:
        yield self._take_steps_together

    def _take_steps_together(self, count: int) -> None:
        """Workers cannot stop each other in mid-sample, so the pauses come between samples."""
        self._pause_if_asked()
        before, taken = self.step_count, self.train_envs.step_count
        share = self.algo.exchange.share_of(min(count, self._last_step - before))
        with self.pausing(lambda: False), super().stepping() as take_steps:
            own_part = functools.partial(take_steps, share)
            others = self._crew.each(lambda follower: follower.take_steps(share, taken), own_part)
        for episode in sorted(itertools.chain(self._ended.take(), *others)):
            for listener in self.episode_listeners:
                listener(episode)
        if self.step_count < before + count:
            raise SamplingPaused

    def train(self) -> None:
        # The sums keep the weights equal, but not across kinds of processor, nor the settings.
        self._crew.each(functools.partial(Follower.train, news=self._news()), super().train)

    def declare_state(self) -> Parts:
        followers = {f"followers_{role.value}": slot for role, slot in self._followers.items()}
        return {**super().declare_state(), **followers}

    def _recipe(self) -> Recipe:
        envs = self.train_envs
        registration = portable_registration(envs.env_id)
        has_none = self.algo.env_spec.is_from_data  # Its maker then only says so.
        maker = (
            cloudpickle.dumps(RunEnvs().training(self.spec))
            if has_none
            else envs.instances.recipe()
        )
        return Recipe(self.spec, to_blueprint(self.algo), maker, registration)

    def _news(self) -> News:
        if self.algo.parameters is not None:
            self.algo.parameters.update()
        return News(take_snapshot(self.algo.declare_state(), SHARED_ROLES), self.algo.planned_steps)


class _FollowersSlot(Slot):
    """The other workers' state of one role, which is kept here while they rest."""

    def __init__(self, role: Role) -> None:
        super().__init__(role)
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
            states = self._crew.each(functools.partial(Follower.own_state, role=self.role))
            self._stored = {key: value for state in states for key, value in state.items()}
        return self._stored

    def check(self, values: Values) -> None:
        """Each worker checks its own part, as it starts."""

    def write(self, values: Values) -> None:
        self._stored = copy.deepcopy(values)
