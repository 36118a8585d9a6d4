"""A run of off-policy updates as one compiled call: draw a batch, learn, move the targets."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.learners.replay_memory import ReplayMemory
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import GivenRows, Moment, Passes, Sequences, Source
from baconian.common.error import UsageError
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import CompiledCall, Tensors
from baconian.tf.loops import pad_rows, repeat

_RARELY = 2
_MOST_KEYS = 16  # in one update
_PEAK = "max_"
_MOST_LOGGED = 32  # A loop's state needs its shape before the body has named what it logs.


class Timing(NamedTuple):
    """How many `updates` a call makes, after `done` earlier ones, and when the targets move.

    They move after the call's update of index `first_move`, and after each `move_every` more.
    """

    updates: Any
    done: Any
    first_move: Any
    move_every: Any


class Sometimes(NamedTuple):
    """A scalar to log, whose mean is over the updates in which it `counts`."""

    value: tf.Tensor
    counts: tf.Tensor


Logs = Mapping[str, tf.Tensor | Sometimes]
"""Scalars by name. A call reports their means, or the highest of one whose name starts `max_`."""

Learn = Callable[[Batch, Moment], tuple[Logs, tf.Tensor]]
"""One update. It gives scalars to log, and each row's temporal-difference error."""


class ReplayUpdate:
    """Repeats `learn`, and after each gives `move_targets` the share to move by, which may be 0.

    `settings` holds a scalar placeholder for each number that may change, among them gamma, tau,
    priority_beta and the learning `rates`. A bonus learns by the first of those.
    """

    def __init__(
        self,
        learn: Learn,
        move_targets: Callable[[tf.Tensor], Any],
        settings: Tensors,
        rates: Sequence[str],
        memory: ReplayMemory,
        config: DictConfig,
        source: Source,
        xla: bool,
    ) -> None:
        self._learn, self._move_targets = learn, move_targets
        self._value_rate = settings[rates[0]]
        self._buffer, self._bonus, self._frames = memory.buffer, memory.bonus, memory.frames
        self._source = source
        self._inputs = {"moments": memory.observations}
        if memory.bonus is not None:
            self._inputs["bonus_moments"] = memory.bonus.observations
        counts = (*Timing._fields, "size")
        inputs = {
            **settings,
            **{name: tf.compat.v1.placeholder(tf.int32, [], name) for name in counts},
            "key": tf.compat.v1.placeholder(tf.int32, [2], "key"),
            **{name: each.moments_placeholder() for name, each in self._inputs.items()},
        }
        if not isinstance(source, Sequences):
            given = GivenRows(self._buffer, config)
            job = functools.partial(self._job, given)
            self._given = CompiledCall(job, {**inputs, **given.placeholders()}, xla)
        inputs |= source.placeholders()
        job, prelude = functools.partial(self._job, source), self._buffer.table.prelude
        self._moving = self._still = CompiledCall(job, inputs, xla, prelude)
        self.input_names = set(self._moving.inputs)
        moves_rarely = config("target_update_every") > _RARELY * config("train_iter")
        if moves_rarely and not isinstance(source, Passes):
            # Each variable that a call may write adds to its cost, written or not.
            still_job = functools.partial(job, moves_targets=False)
            self._still = CompiledCall(still_job, inputs, xla, prelude)

    def __call__(
        self, values: dict[str, Any], timing: Timing, key: np.ndarray, rows: np.ndarray | None
    ) -> dict[str, float]:
        """Learns from all of `rows`, or else from replay. Gives a summary of what `learn` logs.

        `values` holds those of the settings, and is filled up with the other inputs.
        """
        values.update(zip(Timing._fields, timing, strict=True), key=key)
        for name, each in self._inputs.items():
            if each.scales:
                values[name] = each.moments(self._buffer.origin.values)
        if rows is None:
            table = self._buffer.table
            call = self._moving if timing.first_move < timing.updates else self._still
            values.update(table.take_waiting(), size=table.size)
            values.update(self._source.feed(timing.updates, key))
        else:
            call = self._given
            values.update(rows=pad_rows(rows), size=len(rows))
        return self._summarised(call(values)["sums"].tolist(), timing.updates)

    def _summarised(self, sums: list[float], updates: int) -> dict[str, float]:
        results, remaining = {}, iter(sums)
        for name, is_sometimes in self._logged.items():
            total = next(remaining)
            if count := next(remaining) if is_sometimes else updates:
                results[name] = total if name.startswith(_PEAK) else total / count
        return results

    def _job(self, source: Source, x: Tensors, moves_targets: bool = True) -> Tensors:
        def update(index: tf.Tensor, sums: tf.Tensor) -> tf.Tensor:
            moment = Moment(_keys_of(x["key"], index).__next__, x["done"], index)
            places, batch = source.batch(x, moment)
            logs, td_errors = self._learn(self._seen(batch, x, "moments"), moment)
            if self._bonus is not None:
                if places is not None:  # A bonus is paid for single steps, so it learns from them.
                    batch = self._buffer.batch_at(places, batch.weights, x["gamma"], n_step=1)
                seen = self._seen(batch, x, "bonus_moments")
                logs = {**logs, **self._bonus.learn(seen, moment.new_key(), self._value_rate)}
            if places is not None:
                self._buffer.note_errors(places, td_errors)
            if moves_targets:
                since_first = index - x["first_move"]
                is_due = (since_first >= 0) & tf.equal(since_first % x["move_every"], 0)
                self._move_targets(tf.where(is_due, x["tau"], 0.0))
            self._logged = {name: isinstance(log, Sometimes) for name, log in logs.items()}
            return _added(sums, logs)

        return {"sums": repeat(x["updates"], update, tf.zeros(_MOST_LOGGED))[1]}

    def _seen(self, batch: Batch, x: Tensors, moments: str) -> Batch:
        def seen(stored: tf.Tensor) -> tf.Tensor:
            numbers = stored if self._frames is None else self._frames.expand_in_graph(stored)
            return self._inputs[moments].in_graph(numbers, x[moments])

        return batch._replace(states=seen(batch.states), next_states=seen(batch.next_states))


def _keys_of(key: tf.Tensor, index: tf.Tensor) -> Iterator[tf.Tensor]:
    """Keys for the update of that `index`. Neighbouring keys give unrelated draws."""
    for use in range(_MOST_KEYS):
        yield draws.shifted(key, index * _MOST_KEYS + use)
    raise UsageError(f"An update can take at most {_MOST_KEYS} keys. Draw more with each.")


def _added(sums: tf.Tensor, logs: Logs) -> tf.Tensor:
    latest, peaks = [], []
    for name, log in logs.items():
        peaks.append(name.startswith(_PEAK))
        if isinstance(log, Sometimes):
            latest += [tf.where(log.counts, log.value, 0.0), tf.cast(log.counts, tf.float32)]
            peaks.append(False)
        else:
            latest.append(log)
    if (spare := _MOST_LOGGED - len(latest)) < 0:
        raise UsageError(f"An update can log at most {_MOST_LOGGED} numbers: {', '.join(logs)}.")
    row = tf.stack([*latest, *[0.0] * spare])
    if not any(peaks):
        return sums + row
    return tf.where(np.pad(peaks, (0, spare)), losses.higher(sums, row), sums + row)
