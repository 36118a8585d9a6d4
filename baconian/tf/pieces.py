"""Long rows on the disk, in pieces that a run's checkpoints share through hard links."""

import bisect
import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from baconian.common.files import sync
from baconian.common.long_rows import LEAST_PIECE_BYTES, LongRows, Numbers, Piece, SavedPiece

PIECE_PREFIX = "piece-"
_PIECES_WHEN_FULL = 128  # few enough to hold open, and small enough to rewrite a few
_SMALLEST_SHARE = 16  # Pieces this much smaller than usual are joined again.


def file_name(digest: str) -> str:
    return f"{PIECE_PREFIX}{bytes.fromhex(digest).hex()}.bin"  # A manifest may be a stranger's.


def saved_in(folder: Path, piece: Piece) -> SavedPiece:
    file = folder / file_name(piece.digest)
    return SavedPiece(piece, file, _stamp_of(file))


def write_pieces(rows: LongRows, folder: Path, series: Path | None) -> dict[str, Any]:
    """Gives the manifest's entry. What a checkpoint in `series` has is linked, and not written."""
    row_bytes = rows.dtype.itemsize * rows.width
    usual = max(LEAST_PIECE_BYTES // row_bytes, rows.capacity // _PIECES_WHEN_FULL, 1)
    pieces, done = list[Piece](), 0
    for saved in rows.saved:
        piece = saved.piece
        start, stop = (bisect.bisect_left(rows.numbers, end) for end in (piece.first, piece.end))
        is_worth_it = 2 * (stop - start) >= piece.count >= usual / _SMALLEST_SHARE
        if is_worth_it and saved.file.parent.parent == series and _linked(saved, folder):
            pieces += [*_written(rows, rows.numbers[done:start], usual, folder), piece]
            done = stop
    pieces += _written(rows, rows.numbers[done:], usual, folder)
    # The last will grow, unless it is full.
    settled = [
        place
        for place, piece in enumerate(pieces)
        if place < len(pieces) - 1 or piece.count >= usual
        if not any(piece.first <= number < piece.end for number in rows.changing)
    ]
    return {"dtype": rows.dtype.name, "width": rows.width, "pieces": pieces, "settled": settled}


def _written(rows: LongRows, numbers: Numbers, usual: int, folder: Path) -> Iterator[Piece]:
    for start in range(0, len(numbers), usual):
        some = numbers[start : start + usual]
        content = np.ascontiguousarray(rows.read(some), rows.dtype).data
        digest = hashlib.sha256(content).hexdigest()
        if not (file := folder / file_name(digest)).exists():  # Never write through a link.
            file.write_bytes(content)
            sync(file)
        yield Piece(int(some[0]), int(some[-1]) + 1, len(some), digest)


def _linked(saved: SavedPiece, folder: Path) -> bool:
    """False if the file has gone or been changed, or the file system has no hard links."""
    with contextlib.suppress(OSError):
        if _stamp_of(saved.file) == saved.stamp:
            with contextlib.suppress(FileExistsError):
                os.link(saved.file, folder / saved.file.name)
            return True
    return False


def _stamp_of(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
