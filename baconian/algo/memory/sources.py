"""Where the batches of a run of updates come from."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.memory.buffer import BaseReplayBuffer
from baconian.algo.memory.rows import Batch, one_step_batch
from baconian.algo.memory.sequences import SequenceReplayBuffer
from baconian.config.dict_config import DictConfig
from baconian.tf.calls import Tensors
from baconian.tf.loops import pad_rows, row_mask


class Moment(NamedTuple):
    """What one update knows beside its batch."""

    new_key: Callable[[], tf.Tensor]
    """Gives a key for a stateless draw, and another on each call."""
    updates_before_call: tf.Tensor
    index_in_call: tf.Tensor

    def is_multiple_of(self, period: int) -> tf.Tensor:
        """Whether this update's number, counted from 1, is."""
        return tf.equal((self.updates_before_call + self.index_in_call + 1) % period, 0)


class Source:
    """The host may plan a call's batches in `feed`, which gives the values of `placeholders`."""

    is_sequential = False
    """Whether a batch holds runs of steps, which only the table can give."""

    def __init__(self, buffer: BaseReplayBuffer, config: DictConfig) -> None:
        self._buffer = buffer
        self._batch_size = config("batch_size")
        self.n_step = 1 if self.is_sequential else config("n_step")  # rewards summed in a row

    def placeholders(self) -> Tensors:
        return {}

    def feed(self, updates: int, key: Sequence[int]) -> dict[str, Any]:
        return {}

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor | None, Batch]:
        """One update's places in the table, if it has any, and its batch."""
        raise NotImplementedError


class Draws(Source):
    """Steps as the buffer draws them, inside the call."""

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor, Batch]:
        count, key = self._batch_size, moment.new_key()
        places, weights = self._buffer.draw(key, count, x["size"], x["priority_beta"])
        return places, self._buffer.batch_at(places, weights / count, x["gamma"], self.n_step)


class Passes(Source):
    """Shuffled passes over the whole table."""

    @property
    def batches_in_a_pass(self) -> int:
        return math.ceil(self._buffer.nb_entries / self._batch_size)

    def placeholders(self) -> Tensors:
        return {"order": tf.compat.v1.placeholder(tf.int32, [None, self._batch_size], "order")}

    def feed(self, updates: int, key: Sequence[int]) -> dict[str, Any]:
        """`order` holds places in the table. A pass that ends short is filled with ~place.

        Those rows have no weight, but differ, since a batch's statistics count them.
        """
        rng, size = np.random.default_rng(key), self._buffer.nb_entries
        passes = [rng.permutation(size) for _ in range(updates // self.batches_in_a_pass)]
        order = np.pad(passes, [(0, 0), (0, -size % self._batch_size)], mode="wrap")
        order[:, size:] = ~order[:, size:]
        return {"order": pad_rows(order.reshape(updates, -1))}

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor, Batch]:
        places = tf.gather(x["order"], moment.index_in_call)
        is_real = tf.cast(places >= 0, tf.float32)
        places, weights = tf.maximum(places, ~places), is_real / tf.reduce_sum(is_real)
        return places, self._buffer.batch_at(places, weights, x["gamma"], self.n_step)


class Sequences(Source):
    """B sequences of T single steps, as T * B rows in the order of time.

    Each step starts where the last one led, so `states` holds only the B first.
    """

    _buffer: SequenceReplayBuffer
    is_sequential = True

    def __init__(self, buffer: BaseReplayBuffer, config: DictConfig) -> None:
        super().__init__(buffer, config)
        self._length, self._burn_in = config("sequence_length"), config("burn_in")

    def placeholders(self) -> Tensors:
        kinds = {"places": tf.int32, "is_learned": tf.float32}
        return {name: tf.compat.v1.placeholder(kinds[name], [None, None], name) for name in kinds}

    def feed(self, updates: int, key: Sequence[int]) -> dict[str, Any]:
        count, rng = self._batch_size, np.random.default_rng(key)
        drawn = self._buffer.draw_sequences(updates * count, self._length, self._burn_in, rng)
        # Short episodes need less padding. Each length compiles anew, so it is a power of two.
        longest = np.flatnonzero(drawn[1].any(axis=1))[-1] + 1
        length = min(1 << int(longest - 1).bit_length(), self._length)
        places, is_learned = (
            pad_rows(each[:length].reshape(length, updates, count).swapaxes(0, 1), at_least=1)
            for each in drawn
        )
        rows = (-1, length * count)
        return {"places": places.reshape(rows), "is_learned": is_learned.reshape(rows)}

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor, Batch]:
        places, mask = (tf.gather(x[k], moment.index_in_call) for k in ("places", "is_learned"))
        batch = self._buffer.batch_at(places, mask / tf.reduce_sum(mask), x["gamma"], self.n_step)
        return places, batch._replace(states=batch.states[: self._batch_size])


class Slices(Source):
    """The first H = `horizon` steps from each of B uniform places, laid out as `Sequences` are.

    They are drawn inside the call. Where an episode has fewer steps left, the rest have no weight.
    """

    is_sequential = True

    def __init__(self, buffer: BaseReplayBuffer, config: DictConfig) -> None:
        super().__init__(buffer, config)
        self._length = config("horizon")

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor, Batch]:
        buffer, count = self._buffer, self._batch_size
        places = buffer.draw(moment.new_key(), count, x["size"], tf.constant(0.0))[0]
        steps = [(tf.ones([count], tf.bool), places)]
        for _ in range(self._length - 1):
            steps.append(buffer.sequels_of(steps[-1][1], buffer.steps_at(steps[-1][1])))
        is_real, places = (tf.concat(each, axis=0) for each in zip(*steps, strict=True))
        mask = tf.cast(is_real, tf.float32)
        batch = buffer.batch_at(places, mask / tf.reduce_sum(mask), x["gamma"], self.n_step)
        return places, batch._replace(states=batch.states[:count])


class GivenRows(Source):
    """All of the `rows` that the caller feeds, of which the first `size` are real."""

    def placeholders(self) -> Tensors:
        width = self._buffer.layout.width
        return {"rows": tf.compat.v1.placeholder(tf.float32, [None, width], "rows")}

    def batch(self, x: Tensors, moment: Moment) -> tuple[None, Batch]:
        rows, mask = x["rows"], row_mask(x["rows"], x["size"])
        # Padding repeats a real row, since zeros may lie far outside what the networks have seen.
        steps = self._buffer.layout.split(tf.where(mask[:, None] > 0, rows, rows[:1]))
        return None, one_step_batch(steps, x["gamma"], mask / tf.cast(x["size"], tf.float32))
