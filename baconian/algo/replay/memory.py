"""An algorithm's way from samples to its replay buffer, past the bonus and the scaler."""

import numpy as np

from baconian.algo.bonus import ExplorationBonus
from baconian.algo.observation_input import ObservationInput
from baconian.algo.replay.buffer import BaseReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.replay.prioritised import PrioritisedReplayBuffer
from baconian.algo.replay.rows import Columns, RowLayout
from baconian.algo.sample_processor import Samples, separate_runs
from baconian.common.checks import all_finite
from baconian.common.error import (
    InappropriateParameterSetting,
    MemoryBufferLessThanBatchSizeError,
    NonFiniteError,
)
from baconian.common.sample_data import TransitionData
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec

_SCALER_REFRESH_STEPS = 256


class ReplayMemory(Stateful):
    """Without a `buffer`, it makes the one that `config` describes."""

    def __init__(
        self,
        env_spec: EnvSpec,
        config: DictConfig,
        buffer: BaseReplayBuffer | None,
        bonus: ExplorationBonus | None,
    ) -> None:
        self.observations = ObservationInput.from_config(env_spec.obs_space, config)
        self.buffer = buffer or _buffer_for(env_spec, config)
        self.bonus = bonus
        inputs = [self.observations, *([] if bonus is None else [bonus.observations])]
        self._scaled_inputs = [each for each in inputs if each.scales]
        self.warm_up_steps, self._batch_size = config("warm_up_steps"), config("batch_size")
        self.fewest_steps = max(self.warm_up_steps, self._batch_size)
        self._env_spec = env_spec
        self._layout = RowLayout([env_spec.obs_space.number_count], env_spec.action_shape)
        self._links_steps = config("n_step") > 1
        self._scaled_steps = 0
        if vars(self.buffer._layout) != vars(self._layout):
            raise InappropriateParameterSetting(f"The replay buffer does not fit {env_spec}.")
        if config("prioritised") and not isinstance(self.buffer, PrioritisedReplayBuffer):
            raise InappropriateParameterSetting("prioritised is set, but replay_buffer is not.")
        if self.buffer.limit < self._batch_size:
            raise InappropriateParameterSetting(
                f"replay_size is {self.buffer.limit}, below batch_size, {self._batch_size}."
            )

    def append(self, samples: Samples, bonus_scale: float) -> None:
        runs = separate_runs(samples)
        all_rows = [self._rows_of(steps) for steps in runs]  # Bad samples leave nothing stored.
        for steps, rows in zip(runs, all_rows, strict=True):
            if self.bonus is not None:
                seen = map(self.bonus.observations, (steps.state_set, steps.new_state_set))
                self._layout.split(rows).rewards[:] += bonus_scale * self.bonus(*seen)
            self.buffer._add(rows)
            if self._links_steps:
                self.buffer._link(steps, rows)
        self._refresh_scaler()

    def check_ready(self) -> None:
        """Raises unless the warm-up is over and there are steps for a batch."""
        buffer = self.buffer
        if buffer.steps_added < self.warm_up_steps or buffer.nb_entries < self._batch_size:
            raise MemoryBufferLessThanBatchSizeError(
                f"Training starts once the replay buffer has had {self.fewest_steps} steps."
            )
        self._refresh_scaler()  # A script may have filled the buffer itself.

    def as_rows(self, samples: Samples) -> np.ndarray:
        """Rows to train on without storing them. They fit the scaler only if nothing else has."""
        runs = separate_runs(samples)
        if not runs:
            raise MemoryBufferLessThanBatchSizeError("There are no samples to train on.")
        rows = np.concatenate(list(map(self._rows_of, runs)))
        for each in self._scaled_inputs:
            if not each.is_fitted:
                each.update_with_numbers(self._layout.split(rows).states)
        return rows

    def declare_state(self) -> Parts:
        return {
            **({} if self.bonus is None else {"bonus": self.bonus}),
            "observations": self.observations,
            "replay": self.buffer,
            "scaling": Attributes(self, Role.PROGRESS, "_scaled_steps"),
        }

    def _rows_of(self, steps: TransitionData) -> np.ndarray:
        observations, actions = self._env_spec.obs_space, self._env_spec.action_space
        rows = RowLayout.join(
            Columns(
                observations.to_numbers(steps.state_set),
                observations.to_numbers(steps.new_state_set),
                actions.to_numbers(steps.action_set),
                steps.reward_set,
                steps.terminated_set,
            )
        )
        if not all_finite(rows):
            steps.check_finite()
            raise NonFiniteError("The samples hold a number that is too large for float32.")
        return rows

    def _refresh_scaler(self) -> None:
        """Shows the scaler the new states: often at first, and later in cheap, large groups."""
        unseen = self.buffer.steps_added - self._scaled_steps
        if unseen and unseen >= min(_SCALER_REFRESH_STEPS, self._scaled_steps):
            self._scaled_steps += unseen
            for each in self._scaled_inputs:
                newest = self.buffer._newest(min(unseen, self.buffer.nb_entries))
                each.update_with_numbers(newest.states)


def _buffer_for(env_spec: EnvSpec, config: DictConfig) -> BaseReplayBuffer:
    space = env_spec.obs_space
    shape = (space.number_count,) if space.shape is None else env_spec.obs_shape
    arguments = (config("replay_size"), env_spec.action_shape, shape)
    if not config("prioritised"):
        return UniformRandomReplayBuffer(*arguments)
    return PrioritisedReplayBuffer(*arguments, config("priority_alpha"), config("priority_beta"), 0)
