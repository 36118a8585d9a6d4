"""Where the batches of a run of updates come from."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.memory.buffer import BaseReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.memory.rows import Batch, one_step_batch
from baconian.algo.memory.sequences import SequenceReplayBuffer
from baconian.config.dict_config import DictConfig
from baconian.tf.calls import Tensors, placeholders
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

    def of_drawn_steps(self, rows: tf.Tensor, x: Tensors, moment: Moment) -> tf.Tensor:
        """[B]: those of a batch's `rows` whose steps the buffer drew, and so gives priorities."""
        return rows

    def drawn_on_host(
        self, updates: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Places [U, B] as the buffer draws them, and their importance weights for a beta of 1."""
        buffer, shape = self._buffer, (updates, self._batch_size)
        if type(buffer).draw is UniformRandomReplayBuffer.draw:  # It needs no call into the graph.
            return rng.integers(buffer.nb_entries, size=shape, dtype=np.int32), np.ones(shape, "f")
        keys = rng.integers(2**31, size=(updates, 2), dtype=np.int32)
        places, weights = zip(*(buffer.drawn(each, shape[1], 1.0) for each in keys), strict=True)
        return np.stack(places), np.stack(weights)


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
        steps, runs = [None, None], [None, self._batch_size]
        return placeholders(
            {"places": (tf.int32, steps), "is_learned": (tf.float32, steps)}
            | {"drawn_rows": (tf.int32, runs), "importance": (tf.float32, runs)}
        )

    def feed(self, updates: int, key: Sequence[int]) -> dict[str, Any]:
        count = self._batch_size
        drawn, importance = self.drawn_on_host(updates, np.random.default_rng(key))
        around = self._buffer.sequences_around(drawn.ravel(), self._length, self._burn_in)
        # Short episodes need less padding. Each length compiles anew, so it is a power of two.
        longest = np.flatnonzero(around[1].any(axis=1))[-1] + 1
        length = min(1 << int(longest - 1).bit_length(), self._length)
        places, is_learned = (
            each[:length].reshape(length, updates, count).swapaxes(0, 1) for each in around
        )
        drawn_rows = (places == drawn[:, None]).argmax(axis=1) * count + np.arange(count)
        fed = {"places": places, "is_learned": is_learned}
        fed |= {"drawn_rows": drawn_rows, "importance": importance}
        return {name: pad_rows(each.reshape(updates, -1), at_least=1) for name, each in fed.items()}

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor, Batch]:
        places, mask, importance = (
            tf.gather(x[k], moment.index_in_call) for k in ("places", "is_learned", "importance")
        )
        return places, _runs_at(self._buffer, places, mask, importance ** x["priority_beta"], x)

    def of_drawn_steps(self, rows: tf.Tensor, x: Tensors, moment: Moment) -> tf.Tensor:
        return tf.gather(rows, tf.gather(x["drawn_rows"], moment.index_in_call))


class Slices(Source):
    """The first H = `horizon` steps from each of B drawn places, laid out as `Sequences` are.

    They are drawn inside the call. Where an episode has fewer steps left, the rest have no weight.
    """

    is_sequential = True

    def __init__(self, buffer: BaseReplayBuffer, config: DictConfig) -> None:
        super().__init__(buffer, config)
        self._length = config("horizon")

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor, Batch]:
        buffer, count = self._buffer, self._batch_size
        places, importance = buffer.draw(moment.new_key(), count, x["size"], x["priority_beta"])
        steps = [(tf.ones([count], tf.bool), places)]
        for _ in range(self._length - 1):
            steps.append(buffer.sequels_of(steps[-1][1], buffer.steps_at(steps[-1][1])))
        is_real, places = (tf.concat(each, axis=0) for each in zip(*steps, strict=True))
        return places, _runs_at(buffer, places, tf.cast(is_real, tf.float32), importance, x)

    def of_drawn_steps(self, rows: tf.Tensor, x: Tensors, moment: Moment) -> tf.Tensor:
        return rows[: self._batch_size]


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


def _runs_at(
    buffer: BaseReplayBuffer, places: tf.Tensor, mask: tf.Tensor, importance: tf.Tensor, x: Tensors
) -> Batch:
    """B runs of steps, each weighted by the `importance` [B] of its drawn step."""
    count = importance.shape[0]
    weights = tf.reshape(tf.reshape(mask, [-1, count]) * importance, [-1]) / tf.reduce_sum(mask)
    batch = buffer.batch_at(places, weights, x["gamma"], n_step=1)
    return batch._replace(states=batch.states[:count])
