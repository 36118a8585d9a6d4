"""A table's names and its cells, a block of rows at a time, from Parquet or a DataFrame."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from baconian.common.error import DataError
from baconian.common.recorded.tables.wording import quoted
from baconian.common.shell import printable

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_ROWS = 2**14


class Block(NamedTuple):
    rows: np.ndarray
    """The number that the user knows each row by."""
    columns: list[pa.Array]


class Sheet:
    """The base of the sources. Making one reads little more than the header."""

    separator = ""
    """Between the cells of a text file."""

    def __init__(self, names: list[str], expected_rows: int) -> None:
        self.names = [name.strip() for name in names]
        self.expected_rows = expected_rows
        self.notes: list[str] = []

    def blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    def row_name(self, row: int) -> str:
        return f"row {row}"

    def cell_name(self, row: int, column: str) -> str:
        return f"{self.row_name(row)}, column {quoted(column)}"


class ParquetSheet(Sheet):
    def __init__(self, path: Path) -> None:
        self._path = path
        with pq.ParquetFile(path) as file:
            super().__init__(file.schema_arrow.names, file.metadata.num_rows)

    def blocks(self) -> Iterator[Block]:
        start = 0
        with pq.ParquetFile(self._path, pre_buffer=False, buffer_size=2**16) as file:
            for batch in file.iter_batches(_BLOCK_ROWS, use_threads=False):
                yield Block(start + np.arange(len(batch)), list(map(_decoded, batch.columns)))
                start += len(batch)


class FrameSheet(Sheet):
    """The levels of the index that have names count as columns."""

    def __init__(self, frame: "pd.DataFrame") -> None:
        self._frame = frame
        self._levels: list[Any] = [
            name for name in frame.index.names if name is not None and name not in frame.columns
        ]
        labels = [*self._levels, *frame.columns]
        if len(set(self._levels)) < len(self._levels):
            raise DataError("two levels of its index have the same name")
        super().__init__(list(map(_name_of, labels)), len(frame))

    def blocks(self) -> Iterator[Block]:
        for start in range(0, len(self._frame), _BLOCK_ROWS):
            part = self._frame.iloc[start : start + _BLOCK_ROWS]
            columns = [part.index.get_level_values(name).to_series() for name in self._levels]
            columns += [column for _, column in part.items()]
            yield Block(start + np.arange(len(part)), list(map(_cells_of, columns)))

    def row_name(self, row: int) -> str:
        label = str(self._frame.index[row : row + 1].tolist()[0])
        return f"row {row}" if label == str(row) else f"row {row} (index {printable(label)})"


def _name_of(label: Any) -> str:
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _cells_of(column: "pd.Series") -> pa.Array:
    if column.dtype == object:  # Arrow takes no cell of several dimensions.
        column = column.map(lambda cell: cell.ravel() if isinstance(cell, np.ndarray) else cell)
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # a mixture of types
        cells = pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)
    return _decoded(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
