"""Recorded steps that make up half of each batch, as in RLPD (Ball et al., 2023).

U is the number of updates in a call, and B the rows in a batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.memory.rows import Batch, RowLayout, one_step_batch
from baconian.algo.memory.sources import Moment
from baconian.common.long_rows import LEAST_PIECE_BYTES, LongRows, SavedPiece, StoredRows
from baconian.common.state import Role, Slot, Values, check_keys
from baconian.tf.calls import Tensors, placeholders
from baconian.tf.loops import pad_rows


class DataRows(Slot):
    """The `rows` stay on the host, where new steps never push them out.

    They have one-step returns, since the steps after them were another policy's.
    """

    _rows: np.ndarray | StoredRows

    def __init__(self, layout: RowLayout, batch_size: int) -> None:
        super().__init__(Role.BULK)
        self._layout, self._batch_size, self._count = layout, batch_size, batch_size // 2
        self.write({"rows": np.empty((0, layout.width))})

    @property
    def rows(self) -> np.ndarray:
        """Those of a checkpoint are read only now, so that evaluating never does."""
        if isinstance(self._rows, StoredRows):
            rows = np.empty((self._rows.pieces[-1].end, self._layout.width), np.float32)
            for first, block in self._rows.newest(len(rows)):
                rows[first : first + len(block)] = block
            self._rows = rows
        return self._rows

    def placeholders(self) -> Tensors:
        return placeholders({"data_rows": (tf.float32, [None, self._count, self._layout.width])})

    def feed(self, updates: int, key: Sequence[int]) -> dict[str, Any]:
        rng = np.random.default_rng([*key, 2])  # apart from the draws of a source
        drawn = self.rows[rng.integers(len(self.rows), size=(updates, self._count))]
        return {"data_rows": pad_rows(drawn, at_least=1)}

    def mixed_into(
        self, places: tf.Tensor, batch: Batch, x: Tensors, moment: Moment
    ) -> tuple[tf.Tensor, Batch]:
        """Every second row of `batch`, with its place, and then as many of its own."""
        steps = self._layout.split(tf.gather(x["data_rows"], moment.index_in_call))
        own = one_step_batch(steps, x["gamma"], tf.fill([self._count], 1 / self._batch_size))

        def joined(drawn: tf.Tensor | None, recorded: tf.Tensor) -> tf.Tensor | None:
            return None if drawn is None else tf.concat([drawn[::2], recorded], axis=0)

        return places[::2], tf.nest.map_structure(joined, batch, own)

    def read(self) -> Values:
        return {"rows": self.rows}

    def read_for_disk(self) -> Values:
        rows = self.rows
        if rows.nbytes <= LEAST_PIECE_BYTES:
            return self.read()
        form = (rows.dtype, self._layout.width, len(rows), self._saved)
        return {
            "rows": LongRows(range(len(rows)), lambda some: rows[some[0] : some[-1] + 1], *form)
        }

    def check(self, values: Values) -> None:
        check_keys(values, ["rows"])

    def write(self, values: Values) -> None:
        rows = values["rows"]
        is_long = isinstance(rows, StoredRows)
        self._rows = rows if is_long else rows.astype(np.float32)
        self._saved: list[SavedPiece] = list(rows.shareable) if is_long else []
