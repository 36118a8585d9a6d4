"""Observations and masks such as an agent might meet, drawn with no environment."""

from typing import NamedTuple

import numpy as np

from baconian.algo.algo import Algo
from baconian.common.choices import MASK, Choices
from baconian.common.images import image_form
from baconian.common.spaces import Box, Space
from baconian.experiment.exporting.agent_parts import scaled_columns, scaler_of


class Sample(NamedTuple):
    """A packed batch, with its masks if the task has them."""

    observations: np.ndarray
    masks: np.ndarray | None


def draw_sample(algo: Algo, count: int, rng: np.random.Generator) -> Sample:
    spec, moments = algo.env_spec, _moments_by_leaf(algo)
    observations = spec.obs_space.pack_leaves(
        _draw_leaf(leaf, moments.get(place), count, rng)
        for place, leaf in enumerate(spec.obs_space.leaves)
    )
    if not spec.has_masks:
        return Sample(observations, None)
    masks = _draw_masks(spec.choices, count, rng)
    if spec.shows_masks:
        observations[MASK] = masks.reshape(observations[MASK].shape)
    return Sample(observations, masks)


def _moments_by_leaf(algo: Algo) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The mean and the deviation of what the scaler has seen."""
    scaler = scaler_of(algo)
    if scaler is None or scaler.data_count < 2:
        return {}
    moments, columns = scaler.get_param(), scaled_columns(scaler, algo.env_spec.obs_space)
    return {
        place: (moments["mean"][own], np.sqrt(moments["var"][own]))
        for place, own in columns.items()
    }


def _draw_leaf(
    leaf: Space, moments: tuple[np.ndarray, np.ndarray] | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    if not isinstance(leaf, Box) or image_form(leaf):
        return leaf.sample_batch(count, rng)
    shape = (count, leaf.number_count)
    if moments is None:
        centre, half_width = leaf.centre_and_half_width
        rows = centre + half_width * rng.uniform(-1, 1, shape)
    else:
        rows = rng.normal(*moments, shape)
    return leaf.clip_rows(rows if leaf.item_dtype.kind == "f" else rows.round())


def _draw_masks(choices: Choices, count: int, rng: np.random.Generator) -> np.ndarray:
    masks = rng.random((count, choices.width)) < 0.5
    one_of_each_entry = choices.offsets + rng.integers(
        0, choices.sizes, (count, len(choices.sizes))
    )
    np.put_along_axis(masks, one_of_each_entry, True, axis=1)
    return masks
