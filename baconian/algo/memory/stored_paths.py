"""The newest steps in their order, or fixed data, for learning from whole paths again and again."""

from collections.abc import Callable

import numpy as np

from baconian.algo.memory.kept_steps import KeptSteps
from baconian.common.recorded.subsets import places_in_episodes
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples, add_steps, separate_runs
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.config.dict_config import DictConfig
from baconian.core.data_set import DataSet
from baconian.core.env import EnvSpec
from baconian.tf.exchange import Exchange


class StoredPaths(Stateful):
    """This worker's share of `replay_size` steps, or of the file `data`.

    `check` raises for steps that the algorithm cannot take.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        config: DictConfig,
        exchange: Exchange,
        check: Callable[[TransitionData], None],
    ) -> None:
        self._env_spec, self._check = env_spec, check
        self.data_set = DataSet.named_in(env_spec, config)
        self._kept = KeptSteps(env_spec)
        self.is_fixed = self.data_set is not None
        self.limit = exchange.share_of(config("replay_size"))
        self._new_steps = 0  # the newest of the steps, which no update has yet seen

    @property
    def steps(self) -> TransitionData:
        return self._kept.steps

    def checked_copy(self, samples: Samples) -> TransitionData:
        joined = TransitionData(self._env_spec)
        for steps in separate_runs(samples):
            add_steps(joined, steps)
        joined.check_finite()
        self._check(joined)
        return joined

    def append(self, samples: Samples) -> None:
        steps = self.checked_copy(samples)
        self._kept.add(steps)
        self._new_steps += len(steps)
        if len(self.steps) > 2 * self.limit:  # Trimming copies, so it mostly waits for an update.
            self._forget_oldest()

    def read_file(self, exchange: Exchange) -> None:
        """Stores this worker's share of whole episodes, unless a checkpoint has brought it."""
        if self.data_set and not len(self.steps):
            steps = self.data_set.read()
            starts = np.arange(len(steps)) - places_in_episodes(steps.start_set)
            self.append(steps.take(starts * exchange.workers // len(steps) == exchange.rank))

    def take_new(self) -> int:
        """How many of the newest steps no update has seen. They then count as seen."""
        self._forget_oldest()
        count, self._new_steps = self._new_steps, 0
        return count

    def declare_state(self) -> Parts:
        return {"paths/steps": self._kept, "new_paths": Attributes(self, Role.BULK, "_new_steps")}

    def _forget_oldest(self) -> None:
        """Steps make room only for newer ones, and only once an update has seen them."""
        if self._new_steps and not self.is_fixed:
            self._kept.keep_newest(max(self.limit, self._new_steps))
