"""A replay table's rows as state."""

import numpy as np

from baconian.algo.memory.links import Links
from baconian.algo.memory.rows import RowLayout
from baconian.algo.memory.table import Table
from baconian.common.long_rows import LEAST_PIECE_BYTES, LongRows, Numbers, SavedPiece, StoredRows
from baconian.common.state import Role, Slot, Values, check_keys

_KEYS = ("rows", "position", "open_steps")


class RowsSlot(Slot):
    """The rows, oldest first. A table with another limit takes the newest that it can hold."""

    def __init__(
        self, table: Table, links: Links, layout: RowLayout, saved: list[SavedPiece]
    ) -> None:
        super().__init__(Role.BULK)
        self._table, self._links, self._layout, self._saved = table, links, layout, saved

    def read(self) -> Values:
        table = self._table
        rows = np.empty((0, table.width), np.float32)
        return {
            **self._places(),
            "rows": table.read(table.newest(table.size)) if table.size else rows,
        }

    def read_for_disk(self) -> Values:
        table, open_steps = self._table, self._open_steps().values()
        if 4 * table.size * table.width <= LEAST_PIECE_BYTES:
            return self.read()
        held = range(table.rows_added - table.size, table.rows_added)
        changing = [number for number, _ in open_steps]  # They may yet get a sequel.
        form = (np.dtype(np.float32), table.width, table.limit)
        led_to = np.frombuffer(b"".join(state for _, state in open_steps), np.float32)
        return {
            **self._places(),
            "rows": LongRows(held, self._numbered, *form, self._saved, changing),
            "size": table.size,
            "led_to": led_to.reshape(-1, self._layout.state_width),
        }

    def check(self, values: Values) -> None:
        if isinstance(rows := values.get("rows", ()), StoredRows):
            check_keys(values, (*_KEYS, "size", "led_to"))
            fits = rows.width == self._table.width
        else:
            check_keys(values, _KEYS)
            fits = np.shape(rows)[1:] == (self._table.width,)
        if not fits:
            raise ValueError("its steps have another shape")

    def write(self, values: Values) -> None:
        table, rows = self._table, values["rows"]
        is_long = isinstance(rows, StoredRows)
        size = min(values["size"] if is_long else len(rows), table.limit)
        table.clear(values["position"] % table.limit if size == table.limit else 0)
        steps = [(env, age) for env, age, *_ in values["open_steps"]]  # Format 1 adds a checksum.
        if is_long:
            table.add_later(rows, size)
            shift = table.rows_added - rows.pieces[-1].end
            self._saved[:] = [each.renumbered(shift) for each in rows.shareable]
            led_to = values["led_to"]
        else:
            if size:
                table.add(rows[-size:])
                table.flush()
            led_to = self._layout.split(rows[[-age for _, age in steps]]).new_states
        self._links.open = {
            env: (table.rows_added - age, state.tobytes())
            for (env, age), state in zip(steps, led_to, strict=True)
            if age <= size
        }

    def _open_steps(self) -> dict[int, tuple[int, bytes]]:
        oldest = self._table.rows_added - self._table.size
        return {env: step for env, step in sorted(self._links.open.items()) if step[0] >= oldest}

    def _places(self) -> Values:
        table, steps = self._table, self._open_steps().items()
        ages = [[env, table.rows_added - number] for env, (number, _) in steps]
        return {"position": table.position, "open_steps": ages}

    def _numbered(self, numbers: Numbers) -> np.ndarray:
        table, rising = self._table, np.arange(numbers[0], numbers[-1] + 1)
        return table.read((rising + table.position - table.rows_added) % table.limit)
