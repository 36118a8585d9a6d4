"""When the scalers and the unit of rewards are shown the steps that replay has stored."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from baconian.algo.learners.reward_unit import RewardUnit
from baconian.algo.memory.buffer import BaseReplayBuffer
from baconian.algo.memory.frames import Frames
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.precision import wide_columns
from baconian.common.spaces import Space
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.tf.exchange import Exchange

_SCALER_REFRESH_STEPS = 256
_MOST_NUMBERS_IN_A_REFRESH = 2**21  # It copies them several times, beside a table that may be full.


class ReplayScaling(Stateful):
    """Fits `rewards` and the `inputs`, of which the algorithm's own is first, to `buffer`."""

    def __init__(
        self,
        space: Space,
        buffer: BaseReplayBuffer,
        frames: Frames | None,
        inputs: Sequence[ObservationInput],
        rewards: RewardUnit,
        exchange: Exchange,
    ) -> None:
        self._buffer, self._frames = buffer, frames
        self._observations, self._rewards, self._exchange = inputs[0], rewards, exchange
        self._scaled_inputs = [each for each in inputs if each.scales]
        widths = [leaf.number_count for leaf in space.leaves]
        self._wide_numbers = wide_columns(space, widths)
        if self._observations.scales:  # The scaler then takes the origin out of its mean.
            buffer.origin.columns = wide_columns(space, widths if frames is None else frames.widths)
        self.variants: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray] | None] | None = None
        """From stored states' numbers, those of others that updates make, and their rewards."""
        self._scaled_steps = 0
        self._most_in_a_refresh = _MOST_NUMBERS_IN_A_REFRESH // space.number_count

    @property
    def steps_until_refresh(self) -> float:
        """Until the scalers are next shown the new steps, if there are any."""
        return self._next_refresh - self._buffer.steps_added if self._scales else math.inf

    def refresh(self) -> None:
        """Shows the scalers the new steps, if that is due."""
        buffer = self._buffer
        if buffer.steps_added < self._next_refresh:
            return
        unseen = buffer.steps_added - self._scaled_steps
        self._scaled_steps += unseen
        if not (self._scales and buffer.nb_entries):
            return
        # From the table, which also has what a script or a checkpoint put there.
        newest = buffer.newest(min(unseen, buffer.nb_entries))
        are_needed = self._scaled_inputs or self.variants  # Expanding images takes long.
        numbers = self._numbers(newest.states) if are_needed else newest.states
        variants = self.variants(numbers) if self.variants else None
        rewards = np.append(newest.rewards, variants[1] if variants else [])
        self._rewards.update(rewards, self._exchange)
        for each in self._scaled_inputs:
            each.update_with_numbers(numbers, self._exchange)
        if variants:
            self._observations.update_with_numbers(variants[0])

    def start_from(self, rows: np.ndarray) -> None:
        """Shows `rows`, which are not stored, to those that have seen nothing yet."""
        split = self._buffer.layout.split
        for each in self._scaled_inputs:
            if not each.is_fitted:
                each.update_with_numbers(self._numbers(split(rows).states))
        if not self._rewards.is_known:
            self._rewards.update(split(rows).rewards)

    def declare_state(self) -> Parts:
        return {"scaling": Attributes(self, Role.PROGRESS, "_scaled_steps")}

    @property
    def _scales(self) -> bool:
        return bool(self._scaled_inputs) or self._rewards.kind != "none"

    @property
    def _next_refresh(self) -> int:
        """Often at first, and later in cheap, large groups."""
        seen = self._scaled_steps
        group = min(min(seen, self._buffer.limit) // 32, self._most_in_a_refresh)
        return seen + max(min(_SCALER_REFRESH_STEPS, seen), group, 1)

    def _numbers(self, stored: np.ndarray) -> np.ndarray:
        numbers = stored if self._frames is None else self._frames.expand(stored)
        return self._buffer.origin.added(numbers, self._wide_numbers)
