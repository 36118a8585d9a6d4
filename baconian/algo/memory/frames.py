"""Images for replay: each different frame once, as bytes on the host, and its number in the rows.

B is the number of observations, S the count of one's numbers, and W the width that it is stored in.
"""

import heapq
import itertools
import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from baconian.algo.networks.observation_input import rows_dtype
from baconian.common.error import InappropriateParameterSetting
from baconian.common.images import ImageForm, image_form
from baconian.common.long_rows import LEAST_PIECE_BYTES, LongRows, Numbers, SavedPiece, StoredRows
from baconian.common.spaces import Space
from baconian.common.state import Parts, Role, Slot, Stateful, Values, check_keys
from baconian.tf.calls import call_host

_MOST_FRAMES = 2**24  # as many whole numbers as float32 tells apart
_COLOURS = 3
_SERIAL_BYTES = 8


class Frames(Stateful):
    """Shortens the observations of `space` to `width` numbers, and expands them again.

    Frames are matched by content, so stacks, repeats and steps in any order all share them. A frame
    goes when the last step that showed it has left the table.
    """

    def __init__(self, space: Space) -> None:
        self._space, self._dtype = space, rows_dtype(space)
        self._forms = [image_form(leaf) for leaf in space.leaves]
        self.widths = [
            _frame_count(form) if form else leaf.number_count
            for leaf, form in zip(space.leaves, self._forms, strict=True)
        ]
        self.width = sum(self.widths)
        self.bytes_per_step = sum(map(_new_bytes, filter(image_form, space.leaves)))
        self._frames: dict[int, bytes] = {}
        self._numbers: dict[bytes, int] = {}
        self._last_steps: OrderedDict[int, int] = OrderedDict()  # by number, the oldest first
        self._free: list[int] = []
        self._steps = 0
        self._lent: list[bytes] = []
        self._serials: dict[int, int] = {}  # by number. Unlike those, none is used twice.
        self._next_serial = 0
        self._saved: defaultdict[int, list[SavedPiece]] = defaultdict(list)  # by a frame's size
        self._unread: Values | None = None

    def __len__(self) -> int:
        self._fill()
        return len(self._frames)

    def keep(self, observations: np.ndarray, coming_steps: int) -> np.ndarray:
        """[B, W], for packed observations among the next `coming_steps` that go into the table."""
        self._fill()
        last_step = self._steps + coming_steps

        def number_of(frame: bytes) -> int:
            number = self._numbers.get(frame)
            number = self._add(frame) if number is None else number
            self._last_steps[number] = last_step
            self._last_steps.move_to_end(number)
            return number

        return self._shortened(observations, number_of)

    def note_stored(self, steps: int, table_size: int) -> None:
        """Forgets the frames that the table no longer shows, now that it has `steps` more."""
        self._fill()
        self._steps += steps
        while self._last_steps:
            number, last_step = next(iter(self._last_steps.items()))
            if last_step > self._steps - table_size:
                break
            del self._last_steps[number], self._serials[number]
            del self._numbers[self._frames.pop(number)]
            heapq.heappush(self._free, number)

    def lend(self, observations: np.ndarray) -> np.ndarray:
        """[B, W], for observations that are not stored. They expand until `end_loans`."""

        def number_of(frame: bytes) -> int:
            self._lent.append(frame)
            return -len(self._lent)

        return self._shortened(observations, number_of)

    def end_loans(self) -> None:
        self._lent = []

    def expand(self, rows: np.ndarray) -> np.ndarray:
        """From [B, W] to the observations' numbers [B, S]."""
        self._fill()
        pieces = np.split(rows, np.cumsum(self.widths[:-1], dtype=int), axis=1)
        for place, form in enumerate(self._forms):
            if form:
                numbers = pieces[place].astype(int).ravel().tolist()
                joined = b"".join([self._frames[n] if n >= 0 else self._lent[~n] for n in numbers])
                pixels = np.frombuffer(joined, np.uint8).reshape(*pieces[place].shape, -1)
                pixels = pixels.swapaxes(1, 2) if _stacks_last(form) else pixels
                pieces[place] = pixels.reshape(len(rows), -1)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, 1, dtype=self._dtype)

    def expand_in_graph(self, rows: tf.Tensor) -> tf.Tensor:
        numbers = call_host(self.expand, rows, dtype=self._dtype)
        return tf.ensure_shape(numbers, [rows.shape[0], self._space.number_count])

    def declare_state(self) -> Parts:
        return {"frames": _FramesSlot(self)}

    def _shortened(self, observations: np.ndarray, number_of: Callable[[bytes], int]) -> np.ndarray:
        space, count = self._space, len(observations)
        leaves = zip(space.leaves, space.split_leaves(observations), self._forms, strict=True)
        pieces = []
        for leaf, values, form in leaves:
            if form is None:
                pieces.append(leaf.to_numbers(values))
                continue
            frames = np.moveaxis(values, -1, 1) if _stacks_last(form) else values
            frames = frames.reshape(-1, _frame_bytes(form))
            pieces.append(np.reshape([number_of(each.tobytes()) for each in frames], (count, -1)))
        return np.hstack(pieces)

    def _add(self, frame: bytes) -> int:
        number = heapq.heappop(self._free) if self._free else len(self._frames)
        if number >= _MOST_FRAMES:
            raise InappropriateParameterSetting(
                f"Replay holds at most {_MOST_FRAMES:,} different frames. Lower replay_size."
            )
        self._frames[number], self._numbers[frame] = frame, number
        self._serials[number], self._next_serial = self._next_serial, self._next_serial + 1
        return number

    def _fill(self) -> None:
        """Takes in what a checkpoint has brought, which acting never needs."""
        if (values := self._unread) is None:
            return
        numbers = values["numbers"].tolist()
        serials = values["serials"].tolist() if "serials" in values else range(len(numbers))
        self._frames = dict(_frames_in(values, dict(zip(serials, numbers, strict=True))))
        self._numbers = {frame: number for number, frame in self._frames.items()}
        self._serials = dict(zip(numbers, serials, strict=True))
        self._last_steps = OrderedDict(zip(numbers, (-values["ages"]).tolist(), strict=True))
        self._free = sorted(set(range(max(numbers, default=0))) - set(numbers))
        self._next_serial = values.get("next_serial", len(numbers))
        self._steps, self._unread = 0, None


def _stacks_last(form: ImageForm) -> bool:
    return form.leading == 1 and form.trailing not in (1, _COLOURS)


def _frame_count(form: ImageForm) -> int:
    return form.trailing if _stacks_last(form) else form.leading


def _frame_bytes(form: ImageForm) -> int:
    return form.channels * form.height * form.width // _frame_count(form)


def _new_bytes(image: Space) -> int:
    """What a step adds: the last image of a stack, or all where an axis may be colours."""
    shape, form = image.item_shape, image_form(image)
    assert form is not None
    is_stack = len(shape) == 4 or (form.leading > 1 and form.leading != _COLOURS)
    return math.prod(shape[1:] if is_stack else shape)


def _frames_in(values: Values, numbers: dict[int, int]) -> Iterator[tuple[int, bytes]]:
    """Each frame with its number. `numbers` has those by serial."""
    if "pixels" in values:
        edges = itertools.pairwise([0, *np.cumsum(values["sizes"]).tolist()])
        frames = (values["pixels"][start:end].tobytes() for start, end in edges)
        yield from zip(numbers.values(), frames, strict=True)
    for rows in (value for value in values.values() if isinstance(value, StoredRows)):
        for row in itertools.chain.from_iterable(rows.blocks()):
            serial = int.from_bytes(row[:_SERIAL_BYTES].tobytes())
            if serial in numbers:
                yield numbers[serial], row[_SERIAL_BYTES:].tobytes()


class _FramesSlot(Slot):
    """Few frames are one array of `pixels`. Many are long rows, each a serial and a frame."""

    def __init__(self, frames: Frames) -> None:
        super().__init__(Role.BULK)
        self._owner = frames

    def read(self) -> Values:
        values = self._without_pixels()
        frames = map(self._owner._frames.__getitem__, self._owner._last_steps)
        return {**values, "pixels": np.frombuffer(b"".join(frames), np.uint8)}

    def read_for_disk(self) -> Values:
        owner, values = self._owner, self._without_pixels()
        if values["sizes"].sum() <= LEAST_PIECE_BYTES:
            return self.read()
        serials = np.fromiter(map(owner._serials.__getitem__, owner._last_steps), np.int64)
        long = {
            f"pixels_{size}": self._long(serials[is_own], values["numbers"][is_own], size)
            for size in self._sizes
            if (is_own := values["sizes"] == size).any()
        }
        return {**values, **long, "serials": serials, "next_serial": owner._next_serial}

    def check(self, values: Values) -> None:
        sizes = set(values.get("sizes", np.empty(0)).tolist())
        long = ("serials", "next_serial", *(f"pixels_{size}" for size in sizes))
        check_keys(
            values, ("numbers", "ages", "sizes", *(long if "serials" in values else ["pixels"]))
        )
        if not sizes <= self._sizes:
            raise ValueError("its images have another size")

    def write(self, values: Values) -> None:
        owner = self._owner
        owner._unread = values
        for size in self._sizes:
            rows = values.get(f"pixels_{size}")
            owner._saved[size][:] = rows.shareable if rows else []
        if "pixels" in values:
            owner._fill()

    @property
    def _sizes(self) -> set[int]:
        return set(map(_frame_bytes, filter(None, self._owner._forms)))

    def _without_pixels(self) -> dict[str, np.ndarray]:
        owner = self._owner
        owner._fill()
        return {
            "numbers": np.fromiter(owner._last_steps, np.int64),
            "ages": owner._steps - np.fromiter(owner._last_steps.values(), np.int64),
            "sizes": np.fromiter((len(owner._frames[n]) for n in owner._last_steps), np.int64),
        }

    def _long(self, serials: np.ndarray, numbers: np.ndarray, size: int) -> LongRows:
        order, frames = np.argsort(serials), self._owner._frames
        serials, numbers = serials[order], numbers[order]

        def read(some: Numbers) -> np.ndarray:
            pairs = zip(some, numbers[np.searchsorted(serials, some)].tolist(), strict=True)
            rows = (int(serial).to_bytes(_SERIAL_BYTES) + frames[n] for serial, n in pairs)
            return np.frombuffer(b"".join(rows), np.uint8).reshape(len(some), -1)

        form = (np.dtype(np.uint8), _SERIAL_BYTES + size)
        return LongRows(serials, read, *form, len(serials), self._owner._saved[size])
