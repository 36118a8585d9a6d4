"""A batch of environments, whatever steps them. In a turn, each of them takes a step."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from baconian.common.checks import whole_number
from baconian.common.error import (
    InappropriateParameterSetting,
)
from baconian.common.state import Attributes, Parts, Role
from baconian.core.basic import Basic
from baconian.core.env import Env, EnvSpec
from baconian.core.scope import current_scope
from baconian.envs import finding
from baconian.envs.back_end import BackEnd
from baconian.envs.episodes import Episode, Episodes
from baconian.envs.instances import Instances
from baconian.envs.maker import EnvMaker, EnvSource
from baconian.envs.native import Native
from baconian.envs.outcomes import Fault, Outcomes, Reader, Shown
from baconian.envs.singles import Singles
from baconian.envs.step_log import StepLog


class VectorEnv(Basic):
    """`num_envs` environments from one id, object or function, here or in `workers` processes.

    An episode's last step holds its true final observation, and the reset that follows is no step.
    Given `env_spec`, no environment is made before the first step. An object serves as the first
    environment and is never closed; any others are copies of it. A native batch brings its own
    number. Without a time limit of their own, episodes are cut at the fallback. The metrics
    `summed` are added up over an episode. With a `ray_address` the workers are actors of that
    cluster, by default one for each environment.
    """

    STATUS_LIST = Env.STATUS_LIST
    INIT_STATUS = Env.INIT_STATUS
    allow_duplicate_name = True
    episodes: Episodes
    is_for_tests = False
    """Then it takes a native batch of any size, and steps a `TensorEnv` as an ordinary one."""

    def __init__(
        self,
        source: EnvSource | EnvMaker,
        num_envs: int = 1,
        workers: int = 0,
        *,
        seed: int | None = None,
        env_spec: EnvSpec | None = None,
        finds_masks: bool = True,
        summed: Sequence[str] = (),
        fallback_time_limit: int | None = None,
        name: str = "envs",
        ray_address: str | None = None,
    ) -> None:
        super().__init__(name)
        self.num_envs = whole_number("num_envs", num_envs, minimum=1)
        self.workers = whole_number("workers", workers, minimum=0)
        self.ray_address: str | None = None
        self._use_cluster(ray_address)
        self.maker = source if isinstance(source, EnvMaker) else EnvMaker(source)
        self.episode_listeners: list[Callable[[Episode], None]] = []
        self.step_count = 0
        self.idle_count = 0
        """The times that an environment has sat out a turn, as a native batch's do to reset."""
        self.cut_count = 0
        """The episodes that the fallback time limit has ended."""
        self._time_limit = fallback_time_limit
        self._back_end: BackEnd | None = None
        seed = current_scope().next_seed("envs") if seed is None else seed
        self.instances = Instances(self.maker, whole_number("seed", seed, 0), range(self.num_envs))
        if env_spec is None:
            with self._closed_on_failure():
                env_spec = (finding.spec_of if finds_masks else finding.spaces_of)(self.instances)
                self._fit_native_batch(is_free=self.num_envs == 1)
        self.read_as(env_spec, summed)

    def read_as(self, env_spec: EnvSpec, summed: Sequence[str] = ()) -> None:
        """Starts afresh, and reads the masks if `env_spec` has them."""
        seed = self.episodes.seed if hasattr(self, "episodes") else self.instances.seed
        self.env_spec, self.reader = env_spec, Reader(env_spec, summed)
        self.episodes, self.log = Episodes(self.reader, self.num_envs), StepLog(env_spec)
        self._back_end = None
        self.seed(seed)

    @property
    def env_id(self) -> str | None:
        """The id that the user gave, which makes the same task again."""
        return self.maker.env_id

    @property
    def back_end(self) -> BackEnd:
        """Asking for it makes the environments."""
        if self._back_end is None:
            with self._closed_on_failure():
                self.env_spec.check_acts_in(finding.spaces_of(self.instances))
                finding.warn_of_unknown_masks(self.instances, self.env_spec)
                self._back_end = self._new_back_end()
            if self._back_end.has_time_limit:
                self._time_limit = None
        return self._back_end

    def init(self) -> None:
        """Makes the environments now."""
        _ = self.back_end
        self.set_status("INITED")

    def seed(self, seed: int) -> None:
        """Drops the running episodes, and restarts the sequence of episode seeds."""
        self.episodes.seed = whole_number("seed", seed, minimum=0)
        self.episodes.resets = [0] * self.num_envs
        self.episodes.drop()

    @property
    def is_ready(self) -> bool:
        """Whether `observe` has nothing to do."""
        return not (self.episodes.due or self.episodes.astray)

    def observe(self) -> None:
        """Makes any resets that are due, so that `episodes` shows what to act on."""
        back_end, episodes = self.back_end, self.episodes
        try:
            if episodes.astray:
                back_end.catch_up()
                episodes.astray.clear()
            if episodes.due and (begun := back_end.begin()):
                self.reader.check(begun[1], "reset")
                episodes.begin(*begun)
        except Fault as fault:
            self._raise(fault.error)

    def step(self, actions: np.ndarray) -> list[Episode]:
        """Answers `observe` with packed `actions`, which it keeps. Gives the episodes that end."""
        episodes, count = self.episodes, self.num_envs
        are_real, steps = None, count
        try:
            if episodes.masks is not None:
                self.reader.check_allowed(actions, episodes.masks)
            outcomes = (self._back_end or self.back_end).step(actions)
            if episodes.due:
                are_real, steps = self._leave_out_idle(outcomes), count - len(episodes.due)
            may_lack_actions = outcomes.done if are_real is None else outcomes.done | ~are_real
            self.reader.check_step(outcomes, may_lack_actions)
        except Fault as fault:
            self.step_count += fault.index + 1
            self._raise(fault.error, episodes.lengths.item(fault.index) + 1)
        episodes.add(outcomes.rewards, outcomes.terms)
        if self._time_limit:
            self._cut_long_episodes(outcomes)
        starts = np.zeros(count, bool)
        if episodes.unmoved:
            starts[episodes.unmoved], episodes.unmoved = True, []
        shown = Shown(episodes.observations, episodes.masks)
        self.log.add(shown, actions, outcomes, starts, np.arange(count), are_real)
        episodes.show(outcomes)
        ended, idle = [], episodes.due
        if indices := outcomes.done.nonzero()[0].tolist():
            for index in indices:
                number = self.step_count + 1 + index - sum(each < index for each in idle)
                ended.append(episodes.end(index, number, outcomes.infos[index]))
            episodes.due = sorted([*idle, *indices])
        self.step_count += steps
        self._status.update_info("step", steps)
        return ended

    def take_in(self, shown: Shown, actions: np.ndarray, outcomes: Outcomes) -> list[Episode]:
        """What `step` does with one turn, for many that a loop has taken."""
        episodes, count, done = self.episodes, self.num_envs, outcomes.done
        try:
            self.reader.check_turns(shown, actions, outcomes, count)
        except Fault as fault:
            self.step_count += fault.index + 1
            self._raise(fault.error)
        starts = np.concatenate([np.zeros(count, bool), done[:-count]])
        starts[episodes.unmoved], episodes.unmoved = True, []
        self.log.add(shown, actions, outcomes, starts, np.arange(len(done)) % count)
        ended, added = [], 0
        for row in done.nonzero()[0].tolist():
            if row >= added:
                rows = slice(added, added := (row // count + 1) * count)
                episodes.add_turns(outcomes, rows)
            ended.append(episodes.end(row % count, self.step_count + row + 1, outcomes.infos[row]))
        episodes.add_turns(outcomes, slice(added, None))
        episodes.show(outcomes, slice(-count, None))
        episodes.due = done[-count:].nonzero()[0].tolist()
        self.step_count += len(done)
        self._status.update_info("step", len(done))
        return ended

    def announce(self, ended: Sequence[Episode]) -> None:
        for episode in ended:
            for listener in self.episode_listeners:
                listener(episode)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """The context of one sample."""
        return contextlib.nullcontext()

    def keeps_waiting(self, guest: "VectorEnv", most_steps: int) -> bool:
        """Whether `guest` would interrupt an episode. One of over `most_steps` may never end."""
        own = self._back_end
        return own is not None and own.would_interrupt(guest.back_end, most_steps)

    @property
    def has_copies(self) -> bool:
        return self._back_end is not None and self._back_end.has_copies

    def note_how_it_stands(self) -> None:
        """Comes before the user's own code runs, which may change or step their environment."""
        if self._back_end is not None:
            self._back_end.note_how_it_stands()

    def heed_changes(self) -> bool:
        """Comes after it. Gives whether the environment had been in the user's hands."""
        return self._back_end is not None and self._back_end.heed_changes()

    def move_to_cluster(self, address: str | None) -> None:
        """From now on they step there. With None, any that were on a cluster step here."""
        self.close()
        self._use_cluster(address)

    def close(self) -> None:
        """Closes the environments. A later step makes new ones and replays their episodes."""
        self.episodes.astray.update(range(self.num_envs))
        self._back_end = None
        self.instances.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def declare_state(self) -> Parts:
        names = ("step_count", "_seed", "_resets")
        return {
            **super().declare_state(),
            "position": Attributes(self, Role.PROGRESS, *names, added={"idle_count": 0}),
            "episodes": self.episodes,
            "unfinished_sample": self.log.steps,
        }

    _seed = property(lambda x: x.episodes.seed, lambda x, seed: setattr(x.episodes, "seed", seed))
    _resets = property(lambda x: x.episodes.resets, lambda x, n: setattr(x.episodes, "resets", n))

    def _use_cluster(self, address: str | None) -> None:
        if address is not None:
            self.workers = self.workers or self.num_envs
        elif self.ray_address is not None:
            self.workers = 0
        self.ray_address = address

    def _new_back_end(self) -> BackEnd:
        instances, maker = self.instances, self.maker
        if not self.workers and finding.is_native(instances):
            if self._fit_native_batch(is_free=self.is_for_tests):
                self.read_as(self.env_spec, self.reader.summed)
            remake = (
                maker.batch if maker.setup.vectorization == "envpool" and maker.env_id else None
            )
            return Native(self.episodes, instances.first_bare, self.reader, remake)
        if not (self.workers or self.is_for_tests) and finding.is_bare_tensor_env(instances):
            from baconian.envs.tensor.back_end import InGraph

            return InGraph(self.episodes, instances.first_bare, self.reader)
        places = (self.workers, self.ray_address)
        return Singles(self.episodes, instances, self.reader, *places, not self.is_for_tests)

    def _fit_native_batch(self, is_free: bool) -> bool:
        """Takes its number of environments, if that `is_free` to change. Gives whether it has."""
        batch: Any = self.instances.first_bare
        if not finding.is_native(self.instances) or batch.num_envs == self.num_envs:
            return False
        if not is_free:
            raise InappropriateParameterSetting(
                f"The vector environment has {batch.num_envs} environments, and this run's "
                f"num_envs is {self.num_envs}."
            )
        self.num_envs = int(batch.num_envs)
        return True

    @contextlib.contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.instances.close()
            raise

    def _leave_out_idle(self, outcomes: Outcomes) -> np.ndarray:
        idle, are_real = self.episodes.due, np.ones(self.num_envs, bool)
        are_real[idle] = outcomes.done[idle] = outcomes.rewards[idle] = False
        if outcomes.terms is not None:
            outcomes.terms[idle] = math.nan
        self.episodes.lengths[idle] = -1
        self.idle_count += len(idle)
        return are_real

    def _cut_long_episodes(self, outcomes: Outcomes) -> None:
        for index in (self.episodes.lengths == self._time_limit).nonzero()[0]:
            if not outcomes.done[index]:
                outcomes.done[index] = outcomes.truncated[index] = True
                self.cut_count += 1
                warnings.warn(
                    f"An evaluation's episode had not ended, and was cut at {self._time_limit} "
                    "steps, so its return is not a whole one. Give the task a time limit, or set "
                    "eval_episode_limit.",
                    stacklevel=1,
                )

    def _raise(self, error: Exception, step_of_episode: int = 0) -> NoReturn:
        where = "In an evaluation" if self.is_testing else f"At step {self.step_count}"
        if self.is_testing and step_of_episode:
            where += f", at step {step_of_episode} of an episode"
        raise type(error)(f"{where}, {str(error)[0].lower()}{str(error)[1:]}") from None
