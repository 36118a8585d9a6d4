"""The base of the replay algorithms that take no step of their own."""

import functools
from collections.abc import Callable

import numpy as np

from baconian.algo.algo import SamplingPlan
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.common.error import InappropriateParameterSetting
from baconian.common.recorded.subsets import places_in_episodes
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples, separate_runs
from baconian.tf.calls import Tensors

_LOWEST_GAMMA, _HIGHEST_GAMMA, _HORIZONS_IN_AN_EPISODE = 0.9, 0.99, 4
_SHORTEST_EPISODE = 5  # Shorter ones are more likely shuffled steps.


class FixedDataAlgo(ReplayAlgo):
    """Its table holds the setting `data`, or what a script appends. A run counts its updates.

    A subclass implements `losses` too.
    """

    mixes_in_data = False

    @staticmethod
    def gamma_for(steps: TransitionData) -> float:
        """Data whose episodes are all cut short says little of what lies further ahead than one.

        Values that reach much further are guesses, whose errors drown the gaps between actions.
        """
        longest = int(places_in_episodes(steps.start_set).max()) + 1
        if steps.terminated_set.any() or longest < _SHORTEST_EPISODE:
            return _HIGHEST_GAMMA
        return round(
            min(max(1 - _HORIZONS_IN_AN_EPISODE / longest, _LOWEST_GAMMA), _HIGHEST_GAMMA), 4
        )

    def losses(self, batch: Batch, moment: Moment) -> Tensors:
        """The scalars that `learn` descends, by name, without a step."""
        raise NotImplementedError

    @property
    def steps_stored(self) -> int:
        return self.learner.updates

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        return SamplingPlan.without_steps(self.config("train_iter"))

    def prepare_to_train(self) -> None:
        super().prepare_to_train()
        if not self.replay_buffer.nb_entries:
            raise InappropriateParameterSetting(
                f"{self.template} learns from recorded steps. Give them: --set data=FILE."
            )

    def append_to_memory(self, samples: Samples) -> None:
        """Fixed data never makes room for more."""
        buffer = self.replay_buffer
        if (count := buffer.nb_entries + sum(map(len, separate_runs(samples)))) > buffer.limit:
            raise InappropriateParameterSetting(
                f"That makes {count:,} steps, and replay_size is {buffer.limit:,}."
            )
        super().append_to_memory(samples)

    def losses_on(self, steps: TransitionData) -> dict[str, float]:
        return self._measure(self.fed_settings(), self.learner.memory.as_rows(steps))

    @functools.cached_property
    def _measure(self) -> Callable[[dict[str, object], np.ndarray], dict[str, float]]:
        return self.learner.update.measuring(self.losses)
