"""Images for replay: each different frame once, as bytes on the host, and its number in the rows.

B is the number of observations, S the count of one's numbers, and W the width that it is stored in.
"""

import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from baconian.algo.networks.observation_input import rows_dtype
from baconian.common.error import InappropriateParameterSetting
from baconian.common.images import ImageForm, image_form
from baconian.common.spaces import Space
from baconian.common.state import Parts, Role, Slot, Stateful, Values, check_keys
from baconian.tf.calls import call_host

_MOST_FRAMES = 2**24  # as many whole numbers as float32 tells apart
_COLOURS = 3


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

    def __len__(self) -> int:
        return len(self._frames)

    def keep(self, observations: np.ndarray, coming_steps: int) -> np.ndarray:
        """[B, W], for packed observations among the next `coming_steps` that go into the table."""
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
        self._steps += steps
        while self._last_steps:
            number, last_step = next(iter(self._last_steps.items()))
            if last_step > self._steps - table_size:
                break
            del self._last_steps[number], self._numbers[self._frames.pop(number)]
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
        return number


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


class _FramesSlot(Slot):
    def __init__(self, frames: Frames) -> None:
        super().__init__(Role.BULK)
        self._owner = frames

    def read(self) -> Values:
        owner = self._owner
        frames = [owner._frames[number] for number in owner._last_steps]
        return {
            "numbers": np.array(list(owner._last_steps), np.int64),
            "ages": owner._steps - np.array(list(owner._last_steps.values()), np.int64),
            "sizes": np.array(list(map(len, frames)), np.int64),
            "pixels": np.frombuffer(b"".join(frames), np.uint8),
        }

    def check(self, values: Values) -> None:
        check_keys(values, ("numbers", "ages", "sizes", "pixels"))
        own_sizes = set(map(_frame_bytes, filter(None, self._owner._forms)))
        if not set(values["sizes"].tolist()) <= own_sizes:
            raise ValueError("its images have another size")

    def write(self, values: Values) -> None:
        owner, numbers = self._owner, values["numbers"].tolist()
        edges = itertools.pairwise([0, *np.cumsum(values["sizes"]).tolist()])
        frames = [values["pixels"][start:end].tobytes() for start, end in edges]
        owner._frames = dict(zip(numbers, frames, strict=True))
        owner._numbers = dict(zip(frames, numbers, strict=True))
        owner._last_steps = OrderedDict(zip(numbers, (-values["ages"]).tolist(), strict=True))
        owner._free = sorted(set(range(max(numbers, default=0))) - set(numbers))
        owner._steps = 0
