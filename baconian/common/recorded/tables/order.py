"""Noticing a log that has its newest row first."""

import re

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from baconian.common.error import DataError
from baconian.common.recorded.tables.cells import is_text
from baconian.common.recorded.tables.sheets import Sheet
from baconian.common.recorded.tables.wording import quoted

_DATE = re.compile(rb"\s*\d{4}[-/]\d\d[-/]\d\d")  # Only with the year first do they sort as text.
_FEWEST_PAIRS, _MOST_PAIRS = 3, 1000


def check_time_runs_on(sheet: Sheet, rows: np.ndarray, successors: np.ndarray) -> None:
    """Raises if, near the top, a column of dates only ever falls from a row to its successor."""
    block = next(sheet.blocks())
    places = {row: place for place, row in enumerate(block.rows.tolist())}
    linked = zip(rows[:_MOST_PAIRS].tolist(), successors.tolist(), strict=False)
    pairs = [(places[row], places[later]) for row, later in linked if {row, later} <= places.keys()]
    for name, cells in zip(sheet.names, block.columns, strict=True):
        times = _dates_in(cells)
        changes = [times[b] < times[a] for a, b in pairs if times and times[a] != times[b]]
        if len(changes) >= _FEWEST_PAIRS and all(changes):
            raise DataError(f"column {quoted(name)} runs back in time. Put the oldest row first")


def _dates_in(cells: pa.Array) -> list[bytes]:
    """Nothing, unless the column begins with one."""
    if pa.types.is_temporal(cells.type):
        cells = cells.cast(pa.string())
    if not is_text(cells):
        return []
    texts = cells.cast(pa.large_binary()).fill_null(b"")
    begins_with_one = any(map(_DATE.match, texts[:_FEWEST_PAIRS].to_pylist()))
    return texts.to_pylist() if begins_with_one else []
