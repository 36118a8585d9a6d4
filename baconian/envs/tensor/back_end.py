"""The back end for a `TensorEnv`. T is a number of turns, and N of environments."""

from typing import Any

import numpy as np

from baconian.common.error import WrongTypeError
from baconian.common.seeding import derive_seed, keys_at
from baconian.envs.back_end import BackEnd
from baconian.envs.changes import marks_of_settings
from baconian.envs.episodes import Episodes
from baconian.envs.layers import innermost, time_limit_of
from baconian.envs.outcomes import Outcomes, Reader, Shown
from baconian.envs.tensor.calls import TensorCalls
from baconian.envs.tensor.steps import Turn


class InGraph(BackEnd):
    """Its episodes' `states` are plain arrays, which a loop in another graph may carry on.

    A step resets those that it ends, so their next episodes are there to be begun.
    """

    def __init__(self, episodes: Episodes, env: Any, reader: Reader) -> None:
        super().__init__(episodes)
        self._env, self._reader = env, reader
        self.has_time_limit = bool(time_limit_of(env))
        self.calls = self._traced()

    def refresh(self) -> None:
        if self.calls.marks != marks_of_settings(innermost(self._env)):
            self.calls = self._traced()
            self.episodes.astray.add(0)

    def catch_up(self) -> None:
        episodes = self.episodes
        forms = [tuple(form.shape) for form in self.calls.steps.state_forms]
        if [state.shape for state in episodes.states] != forms:
            episodes.drop()
        else:  # A changed task may show the same states otherwise.
            self._show(self.calls.shown(episodes.states))

    def begin(self) -> tuple[list[int], Shown]:
        episodes = self.episodes
        if not episodes.states:
            episodes.states = self.calls.first_states(
                derive_seed(episodes.seed, episodes.resets[0])
            )
            episodes.resets[0] += 1
        observations, masks = self.calls.shown(episodes.states)
        due, has_masks = episodes.due, episodes.masks is not None and masks is not None
        return due, Shown(observations[due], masks[due] if has_masks else None)  # type: ignore[index]

    def step(self, actions: np.ndarray) -> Outcomes:
        episodes = self.episodes
        key = self.next_keys(1)[0]
        episodes.states, turn = self.calls.turn(episodes.states, episodes.lengths, actions, key)
        return self.outcomes_of(turn)

    def next_keys(self, turns: int) -> np.ndarray:
        """[T, 2]. The count of resets stands in for that of the keys."""
        resets = self.episodes.resets
        resets[0] += turns
        return keys_at(self.episodes.seed, resets[0] - turns, turns)

    def outcomes_of(self, turn: Turn) -> Outcomes:
        """Of steps with one leading axis."""
        names, summed = self.calls.steps.metric_names, self._reader.summed
        observations, masks = self.as_shown(turn.new_numbers, turn.new_masks)
        ended = turn.done.nonzero()[0]
        last = turn.metrics[ended].tolist()
        infos = {
            i: dict(zip(names, row, strict=True))
            for i, row in zip(ended.tolist(), last, strict=True)
        }
        terms = None
        if summed:
            absent = np.full(len(turn.done), np.nan)
            columns = [turn.metrics[:, names.index(x)] if x in names else absent for x in summed]
            terms = np.stack(columns, axis=1, dtype=float)
        truncated = turn.done & ~turn.terminated
        return Outcomes(observations, masks, turn.rewards, turn.done, truncated, terms, infos)

    def as_shown(self, numbers: np.ndarray, masks: np.ndarray) -> Shown:
        spec = self._reader.env_spec
        observations = spec.obs_space.from_numbers(numbers)
        spec.obs_space.check_choices(observations)
        return Shown(observations, masks != 0 if spec.has_masks else None)

    def _show(self, shown: Shown) -> None:
        self.episodes.observations = shown.observations
        if self.episodes.masks is not None:
            self.episodes.masks = shown.masks

    def _traced(self) -> TensorCalls:
        calls = TensorCalls(innermost(self._env), len(self.episodes), time_limit_of(self._env))
        if self._reader.env_spec.has_masks and not calls.steps.has_masks:
            raise WrongTypeError("The agent takes action masks, and this task has none.")
        return calls
