"""Making do with LiteRT, which has no assertions and computes only in float32."""

import contextlib
import io
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.algo.dyna import Dyna
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.error import UsageError
from baconian.common.images import image_form
from baconian.common.quiet import hushed
from baconian.common.spaces import Box, Space

_COARSEST = 1e-3  # The share of a number's spread that rounding to float32 may take.


def failing_unless(is_sound: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """`value`, or else the one error that LiteRT can be made to raise: an index out of bounds."""
    return tf.gather(value[None], 1 - tf.cast(is_sound, tf.int32))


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
    acting = algo.model_free_algo if isinstance(algo, Dyna) else algo
    observations = acting.declare_state().get("observations")
    if not (isinstance(observations, ObservationInput) and observations.scales):
        return {}
    scaler = observations.scaler
    if scaler.data_dims < algo.env_spec.flat_obs_dim:
        leaves = {name: leaf for name, leaf in leaves.items() if not image_form(leaf)}
    moments, divisor = scaler.get_param(), scaler.divisor
    offsets, end = {}, 0
    for name, leaf in leaves.items():
        own = slice(end, end := end + leaf.flat_dim)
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


def converted(model: Path) -> Path:
    file = model.with_suffix(".tflite")
    try:
        with hushed(), contextlib.redirect_stdout(io.StringIO()):
            content = tf.lite.TFLiteConverter.from_saved_model(str(model)).convert()
    except Exception as error:
        operations = sorted(set(re.findall(r"'(tf\.\w+)' op", str(error))))
        reason = f"it lacks {', '.join(operations)}" if operations else str(error)[:300]
        raise UsageError(f"LiteRT cannot hold this policy: {reason}. Use savedmodel.") from error
    file.write_bytes(content)
    return file
