"""The running episode of each of N environments, as state that a checkpoint holds."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baconian.common.long_rows import StoredRows
from baconian.common.spooled_rows import SpooledRows
from baconian.common.state import Role, Slot, Values
from baconian.envs.outcomes import Info, Outcomes, Reader, Shown, metrics_in
from baconian.envs.trail import Trail


class Episode(NamedTuple):
    """One that has ended, in the environment `index`, after `step` steps of them all."""

    step: int
    index: int  # type: ignore[assignment]
    total_reward: float
    length: int
    metrics: dict[str, float]


class Episodes(Slot):
    """Arrays with a row for each environment. Those that are `due` have yet to begin an episode.

    A back end keeps here what brings its environments back: `trails` to replay, or their `states`.
    It seeds each reset from `seed` and a count in `resets`, which their vector saves.
    """

    def __init__(self, reader: Reader, count: int) -> None:
        super().__init__(Role.BULK)
        spec, self._summed = reader.env_spec, reader.summed
        self.observations = np.zeros((count, *spec.obs_space.item_shape), spec.obs_space.item_dtype)
        self.masks = np.ones((count, spec.mask_size), bool) if spec.has_masks else None
        self.returns, self.lengths = np.zeros(count), np.zeros(count, np.int64)
        self.sums = np.full((count, len(self._summed)), math.nan)
        self._no_actions = np.empty(
            (0, *spec.action_space.item_shape), spec.action_space.item_dtype
        )
        self.seed, self.resets = 0, [0] * count
        self.drop()

    def __len__(self) -> int:
        return len(self.returns)

    def drop(self) -> None:
        self.due = list(range(len(self)))
        self.unmoved: list[int] = []
        """Those that have begun, and have taken no step."""
        self.astray = set(self.due)
        """Those whose environments no longer stand where their episodes do."""
        self.trails: list[Trail | None] = [None] * len(self)
        self.states: list[np.ndarray] = []
        self.returns[:], self.lengths[:], self.sums[:] = 0.0, 0, math.nan

    def give_up(self, index: int) -> None:
        """Makes it due."""
        self.due = sorted({*self.due, index})
        self.unmoved = [each for each in self.unmoved if each != index]
        self.trails[index] = None
        self.returns[index], self.lengths[index] = 0.0, 0
        self._clear_sums(index)

    def begin(self, indices: list[int], shown: Shown) -> None:
        self.observations[indices] = shown.observations
        if self.masks is not None:
            self.masks[indices] = shown.masks
        self.due = [] if indices == self.due else [i for i in self.due if i not in indices]
        self.unmoved = sorted({*self.unmoved, *indices})

    def show(self, outcomes: Outcomes, rows: slice = slice(None)) -> None:
        """In arrays of its own, since the record of steps keeps both these and the last ones."""
        self.observations = outcomes.observations[rows].copy()
        if outcomes.masks is not None:
            self.masks = outcomes.masks[rows].copy()

    def add_turns(self, outcomes: Outcomes, rows: slice) -> None:
        """`add` for each turn among `rows`, with the same rounding."""
        rewards = outcomes.rewards[rows].reshape(-1, len(self))
        if outcomes.terms is not None:
            for pair in zip(
                rewards, outcomes.terms[rows].reshape(-1, *self.sums.shape), strict=True
            ):
                self.add(*pair)
        else:
            self.returns = np.concatenate([self.returns[None], rewards]).cumsum(axis=0)[-1]
            self.lengths += len(rewards)

    def add(self, rewards: np.ndarray, terms: np.ndarray | None) -> None:
        """One step of each."""
        self.returns += rewards
        self.lengths += 1
        if terms is not None:
            is_given = np.isfinite(terms)
            self.sums[np.isnan(self.sums) & is_given.any(axis=0)] = 0.0
            self.sums[is_given] += terms[is_given]

    def end(self, index: int, step: int, info: Info) -> Episode:
        """Clears its totals."""
        metrics = metrics_in(info) if info else {}
        if self._summed:
            metrics |= metrics_in(dict(zip(self._summed, self.sums[index].tolist(), strict=True)))
            self._clear_sums(index)
        ended = Episode(step, index, self.returns.item(index), self.lengths.item(index), metrics)
        self.returns[index], self.lengths[index], self.trails[index] = 0.0, 0, None
        return ended

    def _clear_sums(self, index: int) -> None:
        """A sum is NaN only until some step has given a term. After that, no terms make 0."""
        self.sums[index, ~np.isnan(self.sums[index])] = 0.0

    def read_for_disk(self) -> Values:
        return self.read(for_disk=True)

    def read(self, for_disk: bool = False) -> Values:
        running: list[Any] = [None] * len(self)
        values: dict[str, Any] = {"running": running, "sums": self.sums, "lengths": self.lengths}
        values |= {f"state_{place}": state for place, state in enumerate(self.states)}
        if self.masks is not None:
            values["masks"] = self.masks
        for index in sorted(set(range(len(self))) - set(self.due)):
            trail = self.trails[index]
            running[index] = [trail and trail.seed, self.returns.item(index)]
            values[f"observation_{index}"] = self.observations[index, ...]
            if trail is not None:
                values[f"actions_{index}"] = trail.actions(for_disk)
                values[f"landmarks_{index}"] = list(trail.landmarks)
        return values

    def check(self, values: Values) -> None:
        if any(values["running"]) and len(values["running"]) != len(self):
            raise ValueError(f"it has {len(values['running'])} environments")

    def write(self, values: Values) -> None:
        self.drop()
        running = {index: entry for index, entry in enumerate(values["running"]) if entry}
        for index, (seed, total_reward) in running.items():
            self.returns[index] = total_reward
            self.observations[index] = values[f"observation_{index}"]
            if (actions := values.get(f"actions_{index}")) is not None:
                landmarks: Sequence[int] = values.get(f"landmarks_{index}", ())
                earlier = SpooledRows(self._no_actions)
                if isinstance(actions, StoredRows):
                    earlier.take_stored(actions)
                else:
                    earlier.extend(actions)
                self.trails[index] = Trail(seed, earlier, list(landmarks), steps=len(earlier))
                self.lengths[index] = len(earlier)
        for name in ("lengths", "sums", "masks"):  # Format 1 has none of these.
            own = getattr(self, name)
            if own is not None and np.shape(values.get(name, ())) == own.shape:
                own[...] = values[name]
        count = sum(name.startswith("state_") for name in values)
        self.states = [values[f"state_{place}"].copy() for place in range(count)]
        self.due = [index for index in range(len(self)) if index not in running]
        self.unmoved = [index for index in running if not self.lengths[index]]
