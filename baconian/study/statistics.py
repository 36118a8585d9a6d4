"""Means and interquartile means over seeds, with stratified bootstrap intervals.

The method is that of Agarwal et al., "Deep RL at the Edge of the Statistical Precipice" (2021).
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from baconian.common.error import InappropriateParameterSetting

CONFIDENCE = 0.95
RESAMPLES = 10_000
_TAILS = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
_BAND_RESAMPLES = 1000


class Estimate(NamedTuple):
    """A statistic and its 95% interval, which is NaN if a task has a single run."""

    value: float
    low: float
    high: float


def estimate(tasks: Sequence[ArrayLike], statistic: Literal["mean", "iqm"] = "mean") -> Estimate:
    """The statistic of all the scores, given as those of each task's runs.

    Each task counts the same, however many runs it has. The interval comes from drawing the runs
    again within each task, with a fixed seed.
    """
    strata = [np.asarray(scores, float) for scores in tasks]
    if not strata or any(scores.ndim != 1 or not scores.size for scores in strata):
        raise InappropriateParameterSetting("Give a list of scores for each of one or more tasks.")
    if statistic not in ("mean", "iqm"):
        raise InappropriateParameterSetting(f'statistic is "mean" or "iqm", not {statistic!r}.')
    sizes = list(map(len, strata))
    # Whole numbers, as if each task's runs were repeated until all the tasks had as many.
    weights = np.repeat([float(math.lcm(*sizes) // size) for size in sizes], sizes)
    trimmed = weights.sum() // 4 if statistic == "iqm" else 0.0

    value = float(_trimmed_means(np.concatenate(strata)[None], weights, trimmed)[0])
    if min(sizes) < 2:
        return Estimate(value, math.nan, math.nan)
    rng = np.random.default_rng(0)
    drawn = np.hstack([rng.choice(np.sort(each), (RESAMPLES, len(each))) for each in strata])
    return Estimate(value, *np.quantile(_trimmed_means(drawn, weights, trimmed), _TAILS).tolist())


def mean_band(curves: np.ndarray) -> np.ndarray:
    """[2, points]: the interval of the mean of `curves` [runs, points] at each point."""
    count = len(curves)
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, _BAND_RESAMPLES)
    return np.quantile(draws @ curves / count, _TAILS, axis=0)


def _trimmed_means(rows: np.ndarray, weights: np.ndarray, trimmed: float) -> np.ndarray:
    """Each row's weighted mean, without the weight `trimmed` of its lowest and of its highest."""
    order = np.argsort(rows, axis=1)
    ends = np.cumsum(weights[order], axis=1)
    limits = (trimmed, weights.sum() - trimmed)
    kept = np.clip(ends, *limits) - np.clip(ends - weights[order], *limits)
    return np.average(np.take_along_axis(rows, order, axis=1), axis=1, weights=kept)
