"""State with too many rows to copy at once, as a slot hands it to a checkpoint and gets it back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

LEAST_PIECE_BYTES = 2**22
"""Less than this is not worth a file of its own."""

Numbers = range | np.ndarray


class Piece(NamedTuple):
    """A file of `count` rows: those numbered from `first` to before `end` that were then held."""

    first: int
    end: int
    count: int  # type: ignore[assignment]
    digest: str


class SavedPiece(NamedTuple):
    """A piece that a later checkpoint may share, if `file` still has that size and time."""

    piece: Piece
    file: Path
    stamp: tuple[int, int]

    def renumbered(self, shift: int) -> "SavedPiece":
        first, end = self.piece.first + shift, self.piece.end + shift
        return self._replace(piece=self.piece._replace(first=first, end=end))


@dataclass
class LongRows:
    """The rows with these rising `numbers`, which are never used again for others.

    Only those that are `changing` may differ at a later time. The owner keeps the list `saved`
    from one checkpoint to the next, which brings it up to date.
    """

    numbers: Numbers
    read: Callable[[Numbers], np.ndarray]
    dtype: np.dtype
    width: int
    capacity: int
    saved: list[SavedPiece]
    changing: Sequence[int] = ()


@dataclass
class StoredRows:
    """What `LongRows` come back as. Its `blocks` are read on demand, even if the folder has gone.

    Beside the rows that were held, they may have earlier ones that no longer were.
    """

    blocks: Callable[[], Iterator[np.ndarray]]
    width: int
    pieces: list[Piece]
    shareable: list[SavedPiece]

    def newest(self, count: int) -> Iterator[tuple[int, np.ndarray]]:
        """The last `count` rows in blocks, each with the place of its first among them."""
        ahead = count - sum(piece.count for piece in self.pieces)  # Below 0, rows are too old.
        for block in self.blocks():
            yield max(ahead, 0), block[max(-ahead, 0) :]
            ahead += len(block)
