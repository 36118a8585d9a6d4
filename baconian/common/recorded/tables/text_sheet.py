"""A table in a text file. Its rows are numbered from 1, as a spreadsheet shows them."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.csv  # type: ignore[import-untyped]

from baconian.common.error import DataError
from baconian.common.recorded.tables.columns import Stated, header_score
from baconian.common.recorded.tables.sheets import Block, Sheet
from baconian.common.shell import counted

_SEPARATORS = ",;\t|"
_SAMPLE_BYTES, _MOST_SAMPLE_BYTES = 120_000, 130_000  # The csv module takes no longer cell.
_SAMPLE_ROWS = 100
# A table has too few words to tell one code page from another, so only the commonest is tried.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


class _Row(NamedTuple):
    cells: list[str]
    number: int
    last_line: int
    """Further on than `number`, after a cell with several lines."""


class TextSheet(Sheet):
    """The header and the separator are those by which one of the first rows names most roles."""

    def __init__(self, path: Path, stated: Stated) -> None:
        self._path = path
        sample, self._encoding, share = _sample_of(path)
        readings = {separator: _first_rows(sample, separator) for separator in _SEPARATORS}
        headers = [(mark, row) for mark, rows in readings.items() for row in rows if any(row.cells)]
        if not headers:
            raise DataError("it has no rows")
        self.separator, self._header = max(headers, key=lambda x: _likeness(x[1], stated))
        below = [row.cells for row in readings[self.separator][self._header.number :]]
        if not below and share == 1:
            raise DataError("it has no rows")
        names = _as_wide_as(self._header.cells, next(filter(any, below), []))
        super().__init__(names, int(len(sample.splitlines()) / share))
        if above := self._header.number - 1:
            self.notes.append(f"Ignored {counted(above, 'row')} above the header.")

    def blocks(self) -> Iterator[Block]:
        skipped: list[int] = []
        ragged: list[pyarrow.csv.InvalidRow] = []

        def skip_if_empty(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.separator, "").strip():
                ragged.append(row)
                return "error"
            skipped.append(row.number - self._header.last_line - 1)
            return "skip"

        start = 0
        try:
            with self._open(skip_if_empty) as reader:
                for batch in reader:
                    kept = start + np.arange(len(batch))
                    kept_before_skips = np.array(skipped, int) - np.arange(len(skipped))
                    rows = kept + np.searchsorted(kept_before_skips, kept, side="right")
                    yield Block(rows + self._header.number + 1, batch.columns)
                    start += len(batch)
        except pa.ArrowInvalid:
            if ragged:
                raise self._ragged(ragged[0]) from None
            raise

    def _open(self, on_odd_row: Callable[[Any], str]) -> pyarrow.csv.CSVStreamingReader:
        """Every cell comes as text, since only the whole table tells how numbers are written."""
        places = list(map(str, range(len(self.names))))
        return pyarrow.csv.open_csv(
            pa.OSFile(str(self._path)),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # Only then does it know a row's number.
                skip_rows=self._header.last_line,
                column_names=places,
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(places, pa.string())
            ),
        )

    def _ragged(self, row: pyarrow.csv.InvalidRow) -> DataError:
        number = row.number - self._header.last_line + self._header.number
        fault = f"row {number} has {counted(row.actual_columns, 'cell')}, not {len(self.names)}"
        if self.separator == "," and row.actual_columns > len(self.names):
            fault += ". A cell with a comma in it needs quotes"
        return DataError(fault)


def _sample_of(path: Path) -> tuple[str, str, float]:
    """The start of the file as text, its encoding, and the share of the file that it is."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        # The sample ends on an ASCII byte, so that no character is cut in two.
        while start[-1:] >= b"\x80" and len(start) < _MOST_SAMPLE_BYTES and (more := file.read(4)):
            start += more
    found = charset_normalizer.from_bytes(start, cp_isolation=_ENCODINGS).best()
    if found is None:
        raise DataError("it is not text in Unicode or Windows-1252. Save it as UTF-8")
    encoding = "utf8" if found.encoding in ("ascii", "utf_8") else found.encoding
    return str(found), encoding, len(start) / max(path.stat().st_size, 1)


def _first_rows(sample: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    return [
        _Row([cell.strip() for cell in cells], number, reader.line_num)
        for number, cells in enumerate(itertools.islice(reader, _SAMPLE_ROWS), 1)
    ]


def _likeness(row: _Row, stated: Stated) -> tuple[int, int, int]:
    """Where no row names a role, the one with most words is shown to the user as the header."""
    words = [cell for cell in row.cells if cell.lstrip("#_ ")[:1].isalpha()]
    named = header_score(row.cells if stated else words, stated) if len(row.cells) > 1 else 0
    return named, len(words), -row.number


def _as_wide_as(names: list[str], cells: list[str]) -> list[str]:
    """A program may end each row with a separator but not the header, or the other way round."""
    if not cells or any(names[len(cells) :]) or any(cells[len(names) :]):
        return names
    return (names + [""] * len(cells))[: len(cells)]
