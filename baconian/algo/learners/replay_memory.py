"""An algorithm's way from samples to its replay buffer, past the bonus and the scaler."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baconian.algo.exploration import ExplorationBonus
from baconian.algo.learners.replay_scaling import ReplayScaling
from baconian.algo.learners.reward_unit import RewardUnit
from baconian.algo.memory.buffer import BaseReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.memory.data_rows import DataRows
from baconian.algo.memory.frames import Frames
from baconian.algo.memory.prioritised import PrioritisedReplayBuffer
from baconian.algo.memory.rows import Columns, RowLayout
from baconian.algo.memory.sequences import (
    PrioritisedSequenceBuffer,
    SequenceReplayBuffer,
    UniformSequenceBuffer,
)
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.checks import all_finite
from baconian.common.error import (
    InappropriateParameterSetting,
    MemoryBufferLessThanBatchSizeError,
    NonFiniteError,
)
from baconian.common.images import has_images
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples, separate_runs
from baconian.common.state import Parts, Stateful
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.envs.block import Turn
from baconian.envs.episodes import Episodes
from baconian.tf.exchange import Exchange


class ReplayMemory(Stateful):
    """Without a `buffer`, it makes the one that `config` describes.

    If it `has_encoder`, images go to `frames`, and the buffer's rows hold only their numbers.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        config: DictConfig,
        buffer: BaseReplayBuffer | None,
        bonus: ExplorationBonus | None,
        has_encoder: bool,
        exchange: Exchange,
    ) -> None:
        space = env_spec.obs_space
        self.observations = ObservationInput.from_config(space, config, has_encoder)
        self.frames = Frames(space) if has_encoder and has_images(space) else None
        if self.frames is not None and buffer is not None:
            raise InappropriateParameterSetting(
                "Images need the algorithm's own replay buffer. In place of replay_buffer, set "
                "replay_size and prioritised."
            )
        shape = (space.number_count,) if space.shape is None else env_spec.obs_shape
        shape = shape if self.frames is None else (self.frames.width,)
        self.buffer = buffer or _buffer_for(config, env_spec, shape)
        self.bonus = bonus
        is_apart = bonus is not None and (bonus.is_renewed or config("reward_scaling") != "none")
        self.bonuses = self.buffer.keep_bonuses() if is_apart else None
        """Also None for a bonus that is paid once in the task's unit, which joins the reward."""
        inputs = [self.observations, *([] if bonus is None else [bonus.observations])]
        self.rewards = RewardUnit(config)
        self.scaling = ReplayScaling(
            space, self.buffer, self.frames, inputs, self.rewards, exchange
        )
        self.warm_up_steps = exchange.share_of(config("warm_up_steps"))
        self._batch_size = config("batch_size")
        self.fewest_steps = max(self.warm_up_steps, self._batch_size)
        self._env_spec = env_spec
        self.layout = RowLayout(shape, env_spec.action_shape, env_spec.mask_size)
        self.links_steps = config("n_step") > 1 or isinstance(self.buffer, SequenceReplayBuffer)
        self.data: DataRows | None = None
        """Recorded steps beside the table, if batches are to mix the two."""
        self._most_at_once = max(self.buffer.limit, config("train_every"))
        if vars(self.buffer.layout) != vars(self.layout):
            raise InappropriateParameterSetting(f"The replay buffer does not fit {env_spec}.")
        is_prioritised = config.config_dict.get("prioritised")
        if buffer and is_prioritised and not isinstance(buffer, PrioritisedReplayBuffer):
            raise InappropriateParameterSetting("prioritised is set, but replay_buffer is not.")
        if self.buffer.limit < self._batch_size:
            raise InappropriateParameterSetting(
                f"replay_size is {self.buffer.limit}, below batch_size, {self._batch_size}."
            )

    def reserve(self, last_step: int | None) -> None:
        """Raises unless what a run of that length stores would fit in memory."""
        steps = min(last_step or 0, self.buffer.limit) - self.buffer.nb_entries
        frame_bytes = 0 if self.frames is None else self.frames.bytes_per_step * max(steps, 0)
        self.buffer.table.reserve(frame_bytes)

    def keep_data_apart(self) -> None:
        for obstacle, name in ((self.frames, "images"), (self.bonus, "an exploration bonus")):
            if obstacle is not None:
                raise InappropriateParameterSetting(
                    f"data cannot be mixed into online training with {name}."
                )
        self.data = DataRows(self.layout, self._batch_size)

    @property
    def lacks_data(self) -> bool:
        return not (len(self.data.rows) if self.data else self.buffer.nb_entries)

    def take_data(self, steps: TransitionData) -> None:
        """Into the table, unless it is kept apart. Either way the scalers see it."""
        if self.data is None:
            self.append(steps, bonus_scale=0.0)
            return
        self.data.write({"rows": self._rows_of(steps, self._env_spec.obs_space.to_numbers)})
        self.rewards.follow(steps)
        self.rewards.update(steps.reward_set)
        self.observations.update(steps.state_set)

    def append(self, samples: Samples, bonus_scale: float) -> None:
        runs, frames = separate_runs(samples), self.frames
        self._check_room_for(runs)
        shorten: Callable[[np.ndarray], np.ndarray] = self._env_spec.obs_space.to_numbers
        if frames is not None:
            shorten = functools.partial(frames.keep, coming_steps=sum(map(len, runs)))
        # Bad samples leave nothing stored.
        all_rows = [self._rows_of(steps, shorten) for steps in runs]
        for steps, rows in zip(runs, all_rows, strict=True):
            if self.bonus is not None:
                seen = map(self.bonus.observations, (steps.state_set, steps.new_state_set))
                bonuses = self.bonus(*seen)
                if self.bonuses is None:
                    self.layout.split(rows).rewards[:] += bonus_scale * bonuses
            self.rewards.follow(steps)
            self.buffer.add_rows(rows, self.buffer.link(steps, rows) if self.links_steps else None)
            if self.bonuses is not None:
                self.bonuses.note(bonuses)
            if frames is not None:
                frames.note_stored(len(rows), self.buffer.nb_entries)
        self.scaling.refresh()

    @property
    def takes_turns(self) -> bool:
        """Whether `append_turns` can do all that `append` does."""
        return self.bonus is None and self.frames is None and self.rewards.kind != "returns"

    def append_turns(self, turns: Sequence[Turn], starts: Sequence[int]) -> None:
        """`append` for checked turns in which no episode ends. `starts` begin in the first."""
        buffer, spec = self.buffer, self._env_spec
        for turn in turns:
            self.observations.precision.see(turn.observations)
            states, new_states = map(spec.obs_space.to_numbers, (turn[0], turn[2]))
            rewards, goes_on = np.array([step[1] for step in turn.steps]), np.zeros(len(states))
            actions = spec.action_space.to_numbers(turn.actions)
            rows = buffer.rows_for(Columns(states, new_states, actions, rewards, goes_on))
            _check_fits_float32(rows)
            behind = None
            if self.links_steps:
                envs = range(len(rows))
                flags = ([env in starts for env in envs], [False] * len(rows))
                states, new_states = self.layout.split(rows)[:2]
                behind = buffer.links.add(buffer.table.rows_added, envs, *flags, states, new_states)
            buffer.add_rows(rows, behind)
            starts = ()
        self.scaling.refresh()

    def behind(self, episodes: Episodes) -> list[int]:
        """How far back the next row of each of these environments finds its last one; or 0."""
        envs, states = range(len(episodes)), self._numbers_of(episodes.observations)
        starts = np.isin(envs, episodes.unmoved).tolist()
        return self.buffer.links.distances(self.buffer.table.rows_added, envs, starts, states)

    def note_written(self, steps: TransitionData, num_envs: int) -> None:
        """Counts the `steps` that a loop in the graph has stored."""
        buffer = self.buffer
        buffer.table.note_written(len(steps))
        buffer.steps_added += len(steps)
        self.rewards.follow(steps)
        if self.links_steps:
            last, first = steps.take(slice(-num_envs, None)), buffer.table.rows_added - num_envs
            states = map(self._numbers_of, (last.state_set, last.new_state_set))
            buffer.links.add(first, range(num_envs), last.start_set, last.done_set, *states)

    def is_ready(self, added: Any = 0, is_emptied_by_updates: bool = False) -> Any:
        """Whether the warm-up is over after each of `added` more. An emptied table needs more."""
        buffer = self.buffer
        needed = self._batch_size if is_emptied_by_updates else min(self.fewest_steps, buffer.limit)
        return added >= max(self.warm_up_steps - buffer.steps_added, needed - buffer.table.size)

    def check_ready(self, is_emptied_by_updates: bool) -> None:
        if not self.is_ready(0, is_emptied_by_updates):
            raise MemoryBufferLessThanBatchSizeError(
                f"Training starts once the replay buffer has had {self.fewest_steps} steps."
            )
        self.scaling.refresh()  # A script may have filled the buffer itself.
        if self.buffer.bonuses is not None:
            self.buffer.bonuses.catch_up()

    def as_rows(self, samples: Samples) -> np.ndarray:
        """Rows to train on without storing them. They fit the scaler only if nothing else has."""
        runs = separate_runs(samples)
        if not runs:
            raise MemoryBufferLessThanBatchSizeError("There are no samples to train on.")
        shorten: Callable[[np.ndarray], np.ndarray] = self._env_spec.obs_space.to_numbers
        if self.frames is not None:
            self.frames.end_loans()
            shorten = self.frames.lend
        rows = np.concatenate([self._rows_of(steps, shorten) for steps in runs])
        self.scaling.start_from(rows)
        return rows

    def declare_state(self) -> Parts:
        return {
            **({} if self.bonus is None else {"bonus": self.bonus}),
            **({} if self.frames is None else {"images": self.frames}),
            **({} if self.data is None else {"data/rows": self.data}),
            "observations": self.observations,
            "replay": self.buffer,
            "rewards": self.rewards,
            **self.scaling.declare_state(),
        }

    def _check_room_for(self, runs: list[TransitionData]) -> None:
        """Sampling turns the table over by design, but a data set must not push itself out."""
        if (count := sum(map(len, runs))) > self._most_at_once:
            envs = np.concatenate([steps.env_index_set for steps in runs])
            if np.bincount(envs).max() > self._most_at_once:
                raise InappropriateParameterSetting(
                    f"{count:,} steps were given at once, and the replay buffer holds "
                    f"{self.buffer.limit:,}. Raise replay_size, or give fewer."
                )

    def _numbers_of(self, observations: np.ndarray) -> np.ndarray:
        return self._env_spec.obs_space.to_numbers(observations).astype(np.float32)

    def _rows_of(
        self, steps: TransitionData, shorten: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        self.observations.precision.see(steps.state_set)
        rows = self.buffer.rows_for(
            Columns(
                shorten(steps.state_set),
                shorten(steps.new_state_set),
                self._env_spec.action_space.to_numbers(steps.action_set),
                steps.reward_set,
                steps.terminated_set,
                *steps.masks(),
            )
        )
        if not all_finite(rows):
            steps.check_finite()
            _check_fits_float32(rows)
        return rows


def _check_fits_float32(rows: np.ndarray) -> None:
    if not all_finite(rows):
        raise NonFiniteError("The samples hold a number that is too large for float32.")


def _buffer_for(
    config: DictConfig, env_spec: EnvSpec, observation_shape: tuple[int, ...]
) -> BaseReplayBuffer:
    arguments = (config("replay_size"), env_spec.action_shape, observation_shape)
    has_sequences = "sequence_length" in config
    if not config.config_dict.get("prioritised"):
        uniform = UniformSequenceBuffer if has_sequences else UniformRandomReplayBuffer
        return uniform(*arguments, mask_size=env_spec.mask_size)
    prioritised = PrioritisedSequenceBuffer if has_sequences else PrioritisedReplayBuffer
    exponents = (config("priority_alpha"), config("priority_beta"), 0)
    return prioritised(*arguments, *exponents, mask_size=env_spec.mask_size)
