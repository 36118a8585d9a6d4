"""A ring of rows in one variable, so that a compiled call can draw from it.

New rows wait on the host, and go in at the start of the next call that reads the table.
"""

import numpy as np
import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting
from baconian.common.memory import free_bytes, in_gigabytes
from baconian.tf.calls import GraphCall, Prelude
from baconian.tf.variables import LazyVariables
from baconian.tf.workspace import Session

_MOST_ROWS = 2**31 - 1
_MOST_WAITING = 1024


class Table:
    """`limit` rows of `width` numbers. The first `size` are filled, and `position` is next."""

    def __init__(self, limit: int, width: int, extra_bytes: int = 0) -> None:
        self.limit, self.width = limit, width
        self.size = self.position = 0
        self.rows_added = 0
        self.bytes_needed = self._own_bytes = 4 * limit * width + extra_bytes
        if limit > _MOST_ROWS:
            raise self._too_large(f"a table holds at most {_MOST_ROWS:,} rows")
        self.storage = LazyVariables()
        # Left unset, so that the system hands over pages only as they fill.
        self.rows = self.storage.add(tf.raw_ops.Empty(shape=[limit, width], dtype=tf.float32))
        self._waiting: list[np.ndarray] = []
        self._waiting_count = 0
        self._has_room = False

        self.new_places = tf.compat.v1.placeholder(tf.int32, [None], "new_places")
        self._new_rows = tf.compat.v1.placeholder(tf.float32, [None, width], "new_rows")
        self.write_with([])
        places = tf.compat.v1.placeholder(tf.int32, [None], "places")
        self._read = GraphCall([places], [self.rows.sparse_read(places)])
        values = tf.compat.v1.placeholder(tf.float32, [None], "values")
        cells = tf.stack([places, tf.fill(tf.shape(places), width - 1)], axis=1)
        set_last = tf.raw_ops.ResourceScatterNdUpdate(
            ref=self.rows.handle, indices=cells, updates=values
        )
        self._set_last = GraphCall([places, values], [], [set_last])

    def write_with(self, operations: list[tf.Operation]) -> None:
        """Makes `prelude`, which stores the waiting rows and runs `operations` on `new_places`."""
        store = tf.raw_ops.ResourceScatterUpdate(
            resource=self.rows.handle, indices=self.new_places, updates=self._new_rows
        )
        inputs = {"new_places": self.new_places, "new_rows": self._new_rows}
        self.prelude = Prelude(inputs, [store, *operations])
        self._write = GraphCall(list(inputs.values()), [], self.prelude.operations)

    def reserve(self, extra_bytes: int = 0) -> None:
        """Raises unless the full table would fit in memory, with `extra_bytes` beside it."""
        if self._has_room and not extra_bytes:
            return
        self.bytes_needed = self._own_bytes + extra_bytes
        free = free_bytes() + 4 * self.size * self.width
        if self.bytes_needed > free:
            raise self._too_large(f"{in_gigabytes(free)} are free")
        try:
            self.session()
        except tf.errors.ResourceExhaustedError:
            raise self._too_large("the device has less") from None
        self._has_room = True

    def add(self, rows: np.ndarray) -> None:
        self._waiting.append(rows)
        self._waiting_count += len(rows)
        self.rows_added += len(rows)
        self.position = (self.position + len(rows)) % self.limit
        self.size = min(self.size + len(rows), self.limit)
        if self._waiting_count >= _MOST_WAITING:
            self.flush()

    def session(self) -> Session:
        return self.storage.session(may_be_blank=self.size <= self._waiting_count)

    def take_waiting(self) -> dict[str, np.ndarray]:
        """The inputs of `prelude`, which the caller must now run in `session`."""
        self.session()
        if self._waiting_count == 1:
            rows = self._waiting[0]
        else:
            rows = np.concatenate([np.empty((0, self.width), np.float32), *self._waiting])
            rows = rows[-self.limit :]
        self._waiting, self._waiting_count = [], 0
        return {"new_places": self.newest(len(rows)), "new_rows": rows}

    def flush(self) -> Session:
        """Stores the waiting rows, and returns the session that has them."""
        session = self.session()
        self._write(*self.take_waiting().values(), sess=session)
        return session

    def newest(self, count: int) -> np.ndarray:
        """The places of the newest `count` rows, oldest first."""
        places = np.arange(self.position - count, self.position, dtype=np.int32)
        return places if count <= self.position else places % np.int32(self.limit)

    def read(self, places: np.ndarray) -> np.ndarray:
        return self._read(places, sess=self.flush())[0]

    def set_last_column(self, places: np.ndarray, values: np.ndarray) -> None:
        self._set_last(places, values, sess=self.flush())

    def clear(self, position: int = 0) -> None:
        self._waiting, self._waiting_count = [], 0
        self.size, self.position = 0, position

    def _too_large(self, reason: str) -> InappropriateParameterSetting:
        return InappropriateParameterSetting(
            f"A replay table of {self.limit:,} rows needs {in_gigabytes(self.bytes_needed)}, "
            f"and {reason}. Lower replay_size."
        )
