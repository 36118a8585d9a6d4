"""Finding the few logged numbers that lie far from all the others, as a device's error codes do."""

import numpy as np

_FEWEST_ROWS, _ROWS_FOR_EACH = 50, 1000


def fences(rows: np.ndarray, spans: float) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, the bounds that lie so many `spans` beyond all but a thousandth of `rows`.

    They are infinite where that tells nothing: among few rows, or if nearly all are the same.
    """
    endless = np.full(rows.shape[1:], np.inf)
    if len(rows) < _FEWEST_ROWS:
        return -endless, endless
    few = 1 + len(rows) // _ROWS_FOR_EACH
    low, high = np.partition(rows, [few, -few - 1], axis=0)[[few, -few - 1]].astype(float)
    margin = np.where(high > low, spans * (high - low), endless)
    return low - margin, high + margin
