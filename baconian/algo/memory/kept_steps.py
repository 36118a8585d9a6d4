"""The newest steps of a stream, on the host. Checkpoints hold many of them in pieces."""

import numpy as np

from baconian.common.long_rows import LEAST_PIECE_BYTES, LongRows, Numbers, SavedPiece, StoredRows
from baconian.common.sample_data import TransitionData
from baconian.common.samples import add_steps
from baconian.common.state import Role, Slot, Values, check_keys, walk
from baconian.core.env import EnvSpec


class KeptSteps(Slot):
    """Steps are added at one end and forgotten at the other. None is ever changed."""

    def __init__(self, env_spec: EnvSpec) -> None:
        super().__init__(Role.BULK)
        self._steps = TransitionData(env_spec)
        ((_, self._whole),) = walk(self._steps.declare_state())
        sets = self._steps.as_dict().items()
        self._record = np.dtype([(name, rows.dtype, rows.shape[1:]) for name, rows in sets])
        self._held = range(0)  # their numbers in the stream
        self._saved: list[SavedPiece] = []
        self._unread: StoredRows | None = None

    @property
    def steps(self) -> TransitionData:
        """Those of a checkpoint are read only now, so that evaluating never does."""
        if self._unread is not None:
            self._steps.reset()
            self._steps.reserve(len(self._held))
            for _, block in self._unread.newest(len(self._held)):
                records = block.view(self._record)[:, 0]
                self._steps.extend({name: records[name] for name in self._record.names or ()})
            self._unread = None
        if len(self._steps) != len(self._held):  # A script has added or removed some.
            self._held = range(self._held.stop, self._held.stop + len(self._steps))
        return self._steps

    def add(self, new: TransitionData) -> None:
        add_steps(self.steps, new)
        self._held = range(self._held.start, self._held.stop + len(new))

    def keep_newest(self, count: int) -> None:
        self.steps.keep_newest(count)
        self._held = range(self._held.stop - len(self._steps), self._held.stop)

    def read(self) -> Values:
        return self.steps.as_dict()

    def read_for_disk(self) -> Values:
        count, width = len(self.steps), self._record.itemsize
        if count * width <= LEAST_PIECE_BYTES:
            return self.read()
        rows = LongRows(self._held, self._bytes_of, np.dtype(np.uint8), width, count, self._saved)
        return {"records": rows, "size": count}

    def check(self, values: Values) -> None:
        if "records" not in values:
            self._whole.check(values)
            return
        check_keys(values, ("records", "size"))
        if values["records"].width != self._record.itemsize:
            raise ValueError("its steps have another shape")

    def write(self, values: Values) -> None:
        self._unread = stored = values.get("records")
        if stored is None:
            self._whole.write(values)
            self._held, self._saved[:] = range(len(self._steps)), []
        else:
            self._steps.reset()
            end = stored.pieces[-1].end
            self._held, self._saved[:] = range(end - values["size"], end), stored.shareable

    def _bytes_of(self, numbers: Numbers) -> np.ndarray:
        records, first = np.empty(len(numbers), self._record), numbers[0] - self._held.start
        for name in self._record.names or ():
            records[name] = self._steps(name)[first : first + len(numbers)]
        return records.view(np.uint8)
