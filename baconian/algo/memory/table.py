"""A ring of rows in one variable, so that a compiled call can draw from it.

New rows wait on the host, and go in at the start of the next call that reads the table.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting
from baconian.common.long_rows import StoredRows
from baconian.common.memory import free_bytes, in_gigabytes
from baconian.tf.calls import GraphCall, Prelude, placeholders
from baconian.tf.variables import LazyVariables
from baconian.tf.workspace import Session

_MOST_ROWS = 2**31 - 1
_MOST_WAITING = 1024


class _Unread(NamedTuple):
    """The newest `count` of the `stored` rows belong at `place` and after it."""

    stored: StoredRows
    count: int  # type: ignore[assignment]
    place: int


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
        self.on_store: list[Callable[[tf.Tensor], Any]] = []
        """Each is given the places of new rows, in the graph. Add to it before `build_calls`."""
        self._waiting: list[np.ndarray] = []
        self._behind: list[Any] = []
        self._waiting_count = 0
        self._has_room = False
        self._unread: _Unread | None = None

    def build_calls(self) -> None:
        """`prelude` stores the waiting rows, and `linking_prelude` links them too."""
        kinds = {"new_places": (tf.int32, [None]), "new_rows": (tf.float32, [None, self.width])}
        new = placeholders(kinds)
        self.prelude = Prelude(new, self.store(*new.values()))
        links = placeholders({"behind": (tf.int32, [None]), "rows_held": (tf.int32, [])})
        with tf.control_dependencies(self.prelude.operations):
            self.linking_prelude = Prelude(
                new | links, [self.link(new["new_places"], *links.values())]
            )
        inputs, operations = self.linking_prelude
        self._write = GraphCall(list(inputs.values()), [], operations)
        self._put = GraphCall(list(new.values()), [], self.prelude.operations[:1])
        places = tf.compat.v1.placeholder(tf.int32, [None], "places")
        self._read = GraphCall([places], [self.rows.sparse_read(places)])

    def store(self, places: tf.Tensor, rows: tf.Tensor) -> list[tf.Operation]:
        write = tf.raw_ops.ResourceScatterUpdate(
            resource=self.rows.handle, indices=places, updates=rows
        )
        return [write, *(note(places) for note in self.on_store)]

    def link(self, places: tf.Tensor, behind: tf.Tensor, size: tf.Tensor) -> tf.Operation:
        """Gives the rows that lie `behind` the newest their sequels, if they are still held."""
        ranks = tf.range(-tf.size(places), 0) + size
        behind = tf.where(behind <= ranks, behind, 0)  # Adding 0 to a row's own does nothing.
        cells = tf.stack([(places - behind) % self.limit, 0 * places + self.width - 1], axis=1)
        return tf.raw_ops.ResourceScatterNdSub(
            ref=self.rows.handle, indices=cells, updates=tf.cast(behind, tf.float32)
        )

    def reserve(self, extra_bytes: int = 0) -> None:
        """Raises unless the full table would fit in memory, with `extra_bytes` beside it."""
        if self._has_room and not extra_bytes:
            return
        self.bytes_needed = self._own_bytes + extra_bytes
        allocated = self._own_bytes if self.storage.is_allocated else 0
        free = free_bytes(4 * self._size_in_memory * self.width, allocated)
        if self.bytes_needed > free:
            raise self._too_large(f"{in_gigabytes(free)} are free")
        try:
            self.session()
        except tf.errors.ResourceExhaustedError:
            raise self._too_large("the device has less") from None
        self._has_room = True

    def add(self, rows: np.ndarray, behind: np.ndarray | None = None) -> None:
        """`behind` says how far back each row's last step lies, or is 0."""
        self._waiting.append(rows)
        self._behind.append(behind)
        self._waiting_count += len(rows)
        self.note_written(len(rows))
        if self._waiting_count >= _MOST_WAITING:
            self.flush()

    def add_later(self, stored: StoredRows, count: int) -> None:
        """Fills an empty table with the newest `count` of those rows, once any row is needed.

        `on_store` is not told of them.
        """
        self._unread = _Unread(stored, count, self.position)
        self.note_written(count)

    def note_written(self, count: int) -> None:
        self.rows_added += count
        self.position = (self.position + count) % self.limit
        self.size = min(self.size + count, self.limit)

    def session(self) -> Session:
        return self.storage.session(may_be_blank=self._size_in_memory <= self._waiting_count)

    def take_waiting(self, with_links: bool) -> dict[str, Any]:
        """The inputs of a prelude, which the caller must now run in `session`."""
        self._filled_session()
        waiting, behind = self._waiting, self._behind
        self._waiting, self._behind, self._waiting_count = [], [], 0
        rows = self._joined(waiting, np.float32, self.width)
        values = {"new_places": self.newest(len(rows)), "new_rows": rows}
        if not with_links:
            return values
        pairs = zip(waiting, behind, strict=True)
        behind = [np.zeros(len(rows), np.int32) if far is None else far for rows, far in pairs]
        return values | {"behind": self._joined(behind, np.int32), "rows_held": self.size}

    def flush(self) -> Session:
        """Stores the waiting rows, and returns the session that has them."""
        session = self._filled_session()
        if self._waiting:
            self._write(*self.take_waiting(with_links=True).values(), sess=session)
        return session

    def newest(self, count: int) -> np.ndarray:
        """The places of the newest `count` rows, oldest first."""
        places = np.arange(self.position - count, self.position, dtype=np.int32)
        return places if count <= self.position else places % np.int32(self.limit)

    def read(self, places: np.ndarray) -> np.ndarray:
        return self._read(places, sess=self.flush())[0]

    def clear(self, position: int = 0) -> None:
        self._waiting, self._behind, self._waiting_count = [], [], 0
        self.size, self.position, self._unread = 0, position, None

    @property
    def _size_in_memory(self) -> int:
        return self.size - (self._unread.count if self._unread else 0)

    def _filled_session(self) -> Session:
        session = self.session()
        if unread := self._unread:
            for first, rows in unread.stored.newest(unread.count):
                places = (unread.place + first + np.arange(len(rows))) % self.limit
                self._put(places, rows, sess=session)
            self._unread = None
        return session

    def _joined(self, pieces: list[np.ndarray], dtype: type, *shape: int) -> np.ndarray:
        rows = (
            pieces[0]
            if len(pieces) == 1
            else np.concatenate([np.empty((0, *shape), dtype), *pieces])
        )
        return rows if len(rows) <= self.limit else rows[-self.limit :]

    def _too_large(self, reason: str) -> InappropriateParameterSetting:
        return InappropriateParameterSetting(
            f"A replay table of {self.limit:,} rows needs {in_gigabytes(self.bytes_needed)}, "
            f"and {reason}. Lower replay_size."
        )
