"""Making do with float32, which is all that LiteRT computes in."""

from collections.abc import Mapping

import numpy as np

from baconian.algo.algo import Algo
from baconian.common.error import UsageError
from baconian.common.spaces import Box, Space
from baconian.experiment.exporting.agent_parts import scaled_columns, scaler_of

_COARSEST = 1e-3  # The share of a number's spread that rounding to float32 may take.


def check_digits(what: str, centre: np.ndarray, spread: np.ndarray) -> None:
    """Refuses float64 numbers that float32 could hardly tell apart."""
    gap = np.finfo(np.float32).eps * np.abs(centre)
    for place in np.flatnonzero(gap > _COARSEST * spread):
        raise UsageError(
            f"LiteRT has only float32, which is too coarse for entry {place} of {what}: it lies "
            f"near {centre[place]:.6g} and varies by {spread[place]:.2g}. Use savedmodel, or take "
            "the offset off in the environment."
        )


def take_offsets_from_scaler(algo: Algo, leaves: Mapping[str, Space]) -> dict[str, np.ndarray]:
    """What to subtract from each input, in its own type, before the scaler sees it.

    That is exact, and leaves the scaler a mean that is small enough for float32.
    """
    if (scaler := scaler_of(algo)) is None:
        return {}
    moments, divisor = scaler.get_param(), scaler.divisor
    offsets, named = {}, list(leaves.items())
    for place, own in scaled_columns(scaler, algo.env_spec.obs_space).items():
        name, leaf = named[place]
        mean = moments["mean"][own]
        if leaf.item_dtype == np.float64:
            # A constant and its mean are rounded alike.
            varies = np.sqrt(moments["var"][own]) > 1e-12 * np.abs(mean)
            check_digits(f"the input {name!r}", mean * varies, divisor[own])
        elif isinstance(leaf, Box) and leaf.item_dtype.itemsize >= 4:
            offsets[name] = mean.astype(leaf.item_dtype)
            mean -= offsets[name]
    scaler.set_param(**moments)
    return offsets
