"""Held-out losses, the gap to the data's actions, and an estimate of a policy's return."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from baconian.algo.algo import Algo
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.images import has_images
from baconian.common.recorded.subsets import at_most, cut_every
from baconian.common.sample_data import TransitionData
from baconian.common.seeding import derive_seed
from baconian.common.spaces import Box, Space
from baconian.common.state import Parts, Stateful
from baconian.core.data_set import DataSet
from baconian.experiment.reviewing.fitted_q import Features, estimated_values

_MOST_BYTES = 2**26  # of the steps that an estimate is fitted to
_MOST_MEASURED = 2048
_HIGHEST_GAMMA = 0.995  # Beyond it, a fit would need far more updates.
_WIDE_GAP, _WIDE_GAP_OF_CHOICES = 0.25, 0.5
_FEWEST_STARTS, _STARTS_IN_A_LONG_LOG = 20, 200
_HELD_OUT = "held_out_"


@dataclass(frozen=True)
class Review:
    """What the data says of a policy. None of it is a score.

    `action_gap` is the mean distance from the data's actions, as a share of each one's range, or
    for choices the share that differ. It is measured on the `held_out_steps`, if there are any.
    The two values are returns from the data's starting states, discounted by `gamma`.
    """

    held_out_steps: int
    held_out_losses: dict[str, float]
    action_gap: float
    gamma: float
    estimated_value: float | None = None
    data_value: float | None = None
    strays_far: bool = False
    """Whether the gap is so wide that the policy may reach states which the data never shows."""

    def figures(self) -> dict[str, float]:
        """By their columns in `progress.csv`."""
        losses = {_HELD_OUT + name: loss for name, loss in self.held_out_losses.items()}
        values = {"estimated_value": self.estimated_value, "data_value": self.data_value}
        known = {name: value for name, value in values.items() if value is not None}
        return {**losses, "action_gap": self.action_gap, **known}

    def __str__(self) -> str:
        losses = ", ".join(
            f"{k.replace('_', ' ')} {x:.4g}" for k, x in self.held_out_losses.items()
        )
        where = f"{self.held_out_steps:,} held-out steps" if self.held_out_steps else "the data"
        lines = [
            "With no environment, this policy has no true score.",
            *([f"  Losses on {where}: {losses}."] if losses else []),
            f"  Its actions differ from the logged ones by {self.action_gap:.1%}, on {where}.",
        ]
        if self.estimated_value is not None:
            lines += [
                f"  Estimated return, discounted by {self.gamma:g}: {self.estimated_value:.4g}. "
                f"The data's own: {self.data_value:.4g}.",
                "  That is a fitted Q estimate. The more the actions differ, the less it is worth.",
            ]
        if self.strays_far:
            lines.append(
                "  Take care: this policy acts very unlike the log. It may run into failures that "
                "the log never shows, and that no estimate can count. A lower beta or alpha keeps "
                "it nearer."
            )
        return "\n".join(lines)


class Reviewer(Stateful):
    """Keeps the steps that `data_set` holds out, and a sample of them all for the estimate."""

    def __init__(
        self, algo: Algo, data_set: DataSet, settings: Mapping[str, Any], seed: int
    ) -> None:
        self._algo, self._settings, self._seed = algo, settings, derive_seed(seed, "estimate")
        self._held_out, self._sample = (TransitionData(algo.env_spec) for _ in range(2))
        self._data_set = data_set
        data_set.split_listeners.append(self._keep)

    def review(self, with_estimate: bool = True) -> Review:
        if not len(self._sample):  # Only the newest checkpoints keep the steps.
            self._data_set.read()
        algo, steps = self._algo, self._held_out if len(self._held_out) else self._sample
        steps = steps.take(slice(None, None, -(-len(steps) // _MOST_MEASURED)))
        gamma = min(algo.setting("gamma"), _HIGHEST_GAMMA)
        is_possible = self._settings["estimate_updates"] and not has_images(algo.env_spec.obs_space)
        with algo.looking():
            losses = algo.losses_on(steps) if len(self._held_out) else {}
            choices = self._choices(steps.state_set, *steps.masks()[:1])
            values = self._values(gamma) if with_estimate and is_possible else ()
        gap = _mean_gap(algo.env_spec.action_space, choices, steps.action_set)
        wide = _WIDE_GAP_OF_CHOICES if algo.env_spec.choices.width else _WIDE_GAP
        review = Review(len(self._held_out), losses, gap, gamma, *values)
        return replace(review, strays_far=gap > wide)

    def declare_state(self) -> Parts:
        return {"held_out": self._held_out, "sample": self._sample}

    def _keep(self, steps: TransitionData, held_out: TransitionData) -> None:
        row_bytes = sum(each[:1].nbytes for each in steps.as_dict().values())
        self._held_out, self._sample = held_out, at_most(steps, max(_MOST_BYTES // row_bytes, 1))

    def _choices(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        """The policy's greedy actions. An episode's last mask may be empty."""
        algo, pieces = self._algo, []
        if masks is not None:
            masks = masks | algo.env_spec.choices.are_empty(masks)[:, None]
        for first in range(0, len(states), _MOST_MEASURED):
            rows = slice(first, first + _MOST_MEASURED)
            pieces.append(algo.predict_packed(states[rows], None if masks is None else masks[rows]))
        return np.concatenate(pieces)

    def _values(self, gamma: float) -> tuple[float, float]:
        steps, spec = self._sample, self._algo.env_spec
        if steps.start_set.sum() < _FEWEST_STARTS and not steps.terminated_set.any():
            steps = cut_every(steps, -(-len(steps) // _STARTS_IN_A_LONG_LOG))  # One start is luck.
        masks: Any = steps.masks() or (None, None)
        states, acts = (
            ObservationInput(spec.obs_space, clip=10),
            ObservationInput(spec.action_space),
        )
        states.update(steps.state_set)
        acts.update(steps.action_set)
        both = (steps.state_set, steps.new_state_set)
        actions = (steps.action_set, *map(self._choices, both, masks))
        features = Features(*map(states, both), *map(acts, actions))
        updates = self._settings["estimate_updates"]
        return estimated_values(steps, features, gamma, updates, self._seed)


def _mean_gap(space: Space, chosen: np.ndarray, logged: np.ndarray) -> float:
    gaps = []
    for leaf, *pair in zip(space.leaves, *map(space.split_leaves, (chosen, logged)), strict=True):
        ours, theirs = (leaf.to_numbers(each).astype(float) for each in pair)
        if isinstance(leaf, Box):
            gaps.append(np.abs(ours - theirs) / (2 * leaf.centre_and_half_width[1]))
        else:
            gaps.append(ours != theirs)
    return float(np.hstack(gaps).mean())
