"""One learning curve from those of several seeds, which may differ in length."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from baconian.study.statistics import mean_band

Curve = tuple[np.ndarray, np.ndarray]
"""Rising x, and the y at each."""

_POINTS = 200


class Stretch(NamedTuple):
    """A part of the axis that the same `runs` cover. `band` is [2, points], or None for one run."""

    x: np.ndarray
    mean: np.ndarray
    band: np.ndarray | None
    runs: int


def stretches(curves: Sequence[Curve]) -> Iterator[Stretch]:
    """The mean of the curves, in parts. None is carried on before its start or past its end."""
    edges = sorted({edge for x, _ in curves for edge in (x[0], x[-1])})
    points = {(x[0], x[0]) for x, _ in curves if x[0] == x[-1]}
    for low, high in sorted({*itertools.pairwise(edges), *points}):
        covering = [(x, y) for x, y in curves if x[0] <= low and high <= x[-1]]
        if not covering:
            continue
        own = np.concatenate([x[(low < x) & (x < high)] for x, _ in covering])
        grid = np.unique([low, *own, high])
        if len(grid) > _POINTS:
            grid = np.linspace(low, high, _POINTS)
        values = np.array([np.interp(grid, *_thinned(x, y)) for x, y in covering])
        band = mean_band(values) if len(values) > 1 else None
        yield Stretch(grid, values.mean(axis=0), band, len(values))


def _thinned(x: np.ndarray, y: np.ndarray) -> Curve:
    """A long curve as means of its parts, since picking points would keep all their noise."""
    if len(x) <= _POINTS:
        return x, y
    parts = np.array_split(np.column_stack([x, y]), _POINTS)
    means = np.array([part.mean(axis=0) for part in parts])
    return means[:, 0], means[:, 1]
