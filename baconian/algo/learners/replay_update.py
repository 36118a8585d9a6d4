"""A run of off-policy updates as one compiled call: draw a batch, learn, move the targets."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.learners.replay_memory import ReplayMemory
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import GivenRows, Moment, Passes, Sequences, Source
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import CompiledCall, Tensors
from baconian.tf.loops import pad_rows, repeat

_RARELY = 2
_MOST_KEYS = 16  # in one update
_MOST_LOGGED = 16  # A loop's state needs its shape before the body has named what it logs.


class Timing(NamedTuple):
    """How many `updates` a call makes, after `done` earlier ones, and when the targets move.

    They move after the call's update of index `first_move`, and after each `move_every` more.
    """

    updates: Any
    done: Any
    first_move: Any
    move_every: Any


Learn = Callable[[Batch, Moment], tuple[Tensors, tf.Tensor]]
"""One update. It gives scalars to log, and each row's temporal-difference error."""


def is_peak(name: str) -> bool:
    """Whether a call keeps the highest of what is logged under `name`, in place of the sum."""
    return name.startswith("max_")


class ReplayUpdate:
    """Repeats `learn`, and after each gives `move_targets` the share to move by, which may be 0.

    `settings` holds a scalar placeholder for each number that may change, among them gamma, tau,
    priority_beta and the one named `value_rate`, which a bonus learns by.
    """

    def __init__(
        self,
        learn: Learn,
        move_targets: Callable[[tf.Tensor], None],
        settings: Tensors,
        value_rate: str,
        memory: ReplayMemory,
        config: DictConfig,
        source: Source,
        xla: bool,
    ) -> None:
        self._learn, self._move_targets, self._settings = learn, move_targets, settings
        self._value_rate = settings[value_rate]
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
        job, prelude = functools.partial(self._job, source), self._buffer._table.prelude
        self._moving = self._still = CompiledCall(job, inputs, xla, prelude)
        moves_rarely = config("target_update_every") > _RARELY * config("train_iter")
        if moves_rarely and not isinstance(source, Passes):
            # Each variable that a call may write adds to its cost, written or not.
            still_job = functools.partial(job, moves_targets=False)
            self._still = CompiledCall(still_job, inputs, xla, prelude)

    def __call__(
        self, values: dict[str, Any], timing: Timing, key: np.ndarray, rows: np.ndarray | None
    ) -> dict[str, float]:
        """Learns from all of `rows`, or else from replay. Gives the sums of what `learn` logs.

        `values` holds those of the settings, and is filled up with the other inputs.
        """
        values.update(zip(Timing._fields, timing, strict=True), key=key)
        for name, each in self._inputs.items():
            if each.scales:
                values[name] = each.moments(self._buffer._origin.values)
        if rows is None:
            table = self._buffer._table
            call = self._moving if timing.first_move < timing.updates else self._still
            values.update(table.take_waiting(), size=table.size)
            values.update(self._source.feed(timing.updates, key))
        else:
            call = self._given
            values.update(rows=pad_rows(rows), size=len(rows))
        return dict(zip(self._logged, call(values)["sums"].tolist(), strict=False))

    def _job(self, source: Source, x: Tensors, moves_targets: bool = True) -> Tensors:
        def update(index: tf.Tensor, sums: tf.Tensor) -> tf.Tensor:
            moment = Moment(self._settings, _keys_of(x["key"], index).__next__, x["done"], index)
            places, batch = source.batch(x, moment)
            logs, td_errors = self._learn(self._seen(batch, x, "moments"), moment)
            if self._bonus is not None:
                if places is not None:  # A bonus is paid for single steps, so it learns from them.
                    batch = self._buffer._batch_at(places, batch.weights, x["gamma"], n_step=1)
                seen = self._seen(batch, x, "bonus_moments")
                logs = {**logs, **self._bonus.learn(seen, moment.new_key(), self._value_rate)}
            if places is not None:
                self._buffer._note_errors(places, td_errors)
            if moves_targets:
                since_first = index - x["first_move"]
                is_due = (since_first >= 0) & tf.equal(since_first % x["move_every"], 0)
                self._move_targets(tf.where(is_due, x["tau"], 0.0))
            self._logged = list(logs)
            latest = tf.stack([*logs.values(), *[0.0] * (_MOST_LOGGED - len(logs))])
            peaks = np.pad(list(map(is_peak, logs)), (0, _MOST_LOGGED - len(logs)))
            if peaks.any():
                return tf.where(peaks, losses.higher(sums, latest), sums + latest)
            return sums + latest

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


def blend(pairs: Sequence[tuple[tf.Variable, tf.Variable]], tau: Any) -> list[Any]:
    """Moves each target a share `tau` of the way to its source: exactly so for 0 and for 1."""
    return [target.assign((1 - tau) * target + tau * source) for source, target in pairs]
