"""Rows that only grow in number, kept in a temporary file once they are many."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from baconian.common.files import writing
from baconian.common.long_rows import LEAST_PIECE_BYTES, LongRows, Numbers, SavedPiece, StoredRows


class SpooledRows:
    """Each has the type and shape of a row of `first`, with which it begins."""

    def __init__(self, first: np.ndarray) -> None:
        self._dtype, self._shape = first.dtype, first.shape[1:]
        self._row_bytes = first.itemsize * int(np.prod(self._shape))
        self._file = tempfile.SpooledTemporaryFile(LEAST_PIECE_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._saved: list[SavedPiece] = []
        self._count = 0
        self.extend(first)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        at_once = max(LEAST_PIECE_BYTES // self._row_bytes, 1)
        for start in range(0, len(self), at_once):
            yield from self._rows(range(start, min(start + at_once, len(self))))

    def __reduce__(self) -> tuple[Any, ...]:
        return SpooledRows, (self.whole(),)

    def extend(self, rows: np.ndarray) -> None:
        self._write(rows.astype(self._dtype, copy=False))

    def take_stored(self, stored: StoredRows) -> None:
        """Fills an empty one with what `for_disk` gave."""
        for block in stored.blocks():
            self._write(block)
        self._saved[:] = stored.shareable

    def whole(self) -> np.ndarray:
        return self._rows(range(len(self)))

    def for_disk(self) -> np.ndarray | LongRows:
        if len(self) * self._row_bytes <= LEAST_PIECE_BYTES:
            return self.whole()
        form = (np.dtype(np.uint8), self._row_bytes, len(self))
        return LongRows(range(len(self)), self._bytes, *form, self._saved)

    def _write(self, content: np.ndarray) -> None:
        with writing(tempfile.gettempdir()):
            self._file.seek(self._count * self._row_bytes)
            self._count += self._file.write(content.tobytes()) // self._row_bytes

    def _rows(self, numbers: Numbers) -> np.ndarray:
        return self._bytes(numbers).view(self._dtype).reshape(len(numbers), *self._shape)

    def _bytes(self, numbers: Numbers) -> np.ndarray:
        self._file.seek(numbers[0] * self._row_bytes if len(numbers) else 0)
        return np.frombuffer(self._file.read(len(numbers) * self._row_bytes), np.uint8)
