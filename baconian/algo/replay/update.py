"""A run of off-policy updates as one compiled call: draw a batch, learn, move the targets."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.observation_input import ObservationInput
from baconian.algo.replay.buffer import BaseReplayBuffer
from baconian.algo.replay.rows import Batch, one_step_batch
from baconian.config.dict_config import DictConfig
from baconian.tf.calls import CompiledCall, Tensors
from baconian.tf.loops import pad_rows, repeat, row_mask


class Moment(NamedTuple):
    """What one update knows beside its batch. `number` counts the updates before it."""

    settings: Tensors
    key: tf.Tensor
    number: tf.Tensor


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


class ReplayUpdate:
    """Repeats `learn`, and blends the second variable of each of `targets` toward the first.

    The settings of those `names`, which include gamma, tau and beta, are fed as one vector, since
    each placeholder adds to the cost of a call.
    """

    def __init__(
        self,
        learn: Learn,
        targets: Sequence[tuple[tf.Variable, tf.Variable]],
        names: Sequence[str],
        buffer: BaseReplayBuffer,
        observations: ObservationInput,
        config: DictConfig,
    ) -> None:
        self._learn, self._targets, self._names = learn, targets, list(names)
        self._buffer, self._observations, self._config = buffer, observations, config
        inputs = {
            "settings": tf.compat.v1.placeholder(tf.float32, [len(names)], "settings"),
            "counts": tf.compat.v1.placeholder(tf.int32, [len(Timing._fields) + 1], "counts"),
            "key": tf.compat.v1.placeholder(tf.int32, [2], "key"),
            "moments": observations.moments_placeholder(),
        }
        rows = tf.compat.v1.placeholder(tf.float32, [None, buffer._layout.width], "rows")
        self._replayed = CompiledCall(self._job, inputs, config("xla"), buffer._table.prelude)
        self._given = CompiledCall(self._job, inputs | {"rows": rows}, config("xla"))

    def __call__(
        self, settings: Sequence[float], timing: Timing, key: np.ndarray, rows: np.ndarray | None
    ) -> dict[str, float]:
        """Learns from all of `rows`, or else from replay. Gives the sums of what `learn` logs."""
        values = {"settings": settings, "key": key, "moments": self._observations.moments}
        if rows is None:
            values["counts"] = (*timing, self._buffer.nb_entries)
            outputs = self._replayed(values | self._buffer._table.take_waiting())
        else:
            outputs = self._given(values | {"counts": (*timing, len(rows)), "rows": pad_rows(rows)})
        return dict(zip(self._logged, outputs["sums"].tolist(), strict=True))

    def _job(self, x: Tensors) -> Tensors:
        settings = dict(zip(self._names, tf.unstack(x["settings"]), strict=True))
        *counts, size = tf.unstack(x["counts"])
        timing = Timing(*counts)

        def update(index: tf.Tensor, sums: tf.Tensor) -> tf.Tensor:
            draw_key, learn_key = tf.unstack(keys_for(x["key"], index))
            if "rows" in x:
                places, batch = None, self._all_of(x["rows"], size, settings)
            else:
                places, batch = self._drawn(draw_key, size, settings)
            batch = batch._replace(
                states=self._observations.in_graph(batch.states, x["moments"]),
                next_states=self._observations.in_graph(batch.next_states, x["moments"]),
            )
            logs, td_errors = self._learn(batch, Moment(settings, learn_key, timing.done + index))
            if places is not None:
                self._buffer._note_errors(places, td_errors)
            since_first = index - timing.first_move
            is_due = (since_first >= 0) & tf.equal(since_first % timing.move_every, 0)
            blend(self._targets, tf.where(is_due, settings["tau"], 0.0))
            self._logged = list(logs)
            return sums + tf.pad(tf.stack(list(logs.values())), [[0, _MOST_LOGGED - len(logs)]])

        _, sums = repeat(timing.updates, update, tf.zeros(_MOST_LOGGED))
        return {"sums": sums[: len(self._logged)]}

    def _drawn(self, key: tf.Tensor, size: tf.Tensor, settings: Tensors) -> tuple[tf.Tensor, Batch]:
        count, n_step = self._config("batch_size"), self._config("n_step")
        places, weights = self._buffer.draw(key, count, size, settings["beta"])
        return places, self._buffer._batch_at(places, weights / count, settings["gamma"], n_step)

    def _all_of(self, rows: tf.Tensor, count: tf.Tensor, settings: Tensors) -> Batch:
        mask = row_mask(rows, count)
        # Padding repeats a real row, since zeros may lie far outside what the networks have seen.
        steps = self._buffer._layout.split(tf.where(mask[:, None] > 0, rows, rows[:1]))
        return one_step_batch(steps, settings["gamma"], mask / tf.cast(count, tf.float32))


_MOST_LOGGED = 16  # A loop's state needs its shape before the body has named what it logs.


def keys_for(key: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """[2, 2]: two keys that belong to this `index` alone."""
    return tf.random.split(tf.random.fold_in(key, index, alg="philox"), alg="philox")


def blend(pairs: Sequence[tuple[tf.Variable, tf.Variable]], tau: tf.Tensor) -> None:
    """Moves each target a share `tau` of the way to its source: exactly so for 0 and for 1."""
    for source, target in pairs:
        target.assign((1 - tau) * target + tau * source)
