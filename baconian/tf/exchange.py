"""Sums over the workers of a data-parallel run, whatever carries them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.checks import whole_number
from baconian.common.error import UsageError
from baconian.common.scalers import RunningStandardScaler
from baconian.tf.calls import call_host

AddUp = Callable[[np.ndarray], np.ndarray]
"""Takes one worker's array, waits for the others', and gives each of them the same sum."""


class Exchange:
    """An algorithm's link to its copies in the other `workers`. Alone, a sum is its one term.

    Every worker must ask for the same sums in the same order.
    """

    def __init__(self, workers: int = 1) -> None:
        self.workers = whole_number("workers", workers, minimum=1)
        self.rank = 0
        """This worker's number."""
        self._add_up: AddUp | None = None
        self._baton: tf.Tensor | None = None

    @contextlib.contextmanager
    def connected(self, add_up: AddUp) -> Iterator[None]:
        self._add_up = add_up
        try:
            yield
        finally:
            self._add_up = None

    def share_of(self, count: int) -> int:
        """Each worker's part of `count`, rounded up."""
        return -(-count // self.workers)

    def sum(self, values: Any) -> np.ndarray:
        if self.workers == 1:
            return np.asarray(values)
        if self._add_up is None:
            raise UsageError(
                f"workers is {self.workers}, but the others are not running. Train with "
                "baconian.train, resume or learn, which start them."
            )
        return np.asarray(self._add_up(np.asarray(values)))

    def sum_tensors(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Sums float32 tensors in one message. With several workers, XLA cannot compile this."""
        if self.workers == 1:
            return list(tensors)
        joined = tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0)
        with tf.control_dependencies([self._turn()]):
            total = call_host(self.sum, joined)
        with tf.control_dependencies([total]):
            self._turn()
        parts = tf.split(total, [t.shape.num_elements() for t in tensors])
        return [tf.reshape(part, like.shape) for part, like in zip(parts, tensors, strict=True)]

    def mean_tensors(self, tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        sums = self.sum_tensors(tensors)
        return sums if self.workers == 1 else [each / self.workers for each in sums]

    def mean(self, tensor: tf.Tensor) -> tf.Tensor:
        return self.mean_tensors([tensor])[0]

    def gathered(self, values: Sequence[float]) -> np.ndarray:
        """[workers, len(values)]: each one's `values`."""
        return self.sum(np.outer(np.arange(self.workers) == self.rank, values))

    def update_scaler(self, scaler: RunningStandardScaler, rows: np.ndarray) -> None:
        """Shows `scaler` the `rows` of all the workers."""
        if self.workers > 1:
            scaler.add_moments(*self.moments(rows))
        elif len(rows):
            scaler.update_scaler(rows)

    def moments(self, rows: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        """The count, mean and variance of all the workers' `rows`."""
        totals = self.sum(np.append(rows.sum(axis=0, dtype=np.float64), len(rows)))
        count = int(totals[-1])
        mean = totals[:-1] / max(count, 1)
        # Squares about the joint mean, since those about zero would cancel.
        return count, mean, self.sum(np.square(rows - mean).sum(axis=0)) / max(count, 1)

    def _turn(self) -> tf.Tensor:
        """An op that keeps its place among its like, as they all use one resource.

        Loops that share no variable may otherwise run in any order, and in another on each worker.
        """
        if self._baton is None:
            with tf.init_scope():
                name = tf.compat.v1.get_default_graph().unique_name("baton")
                self._baton = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name=name)
        return tf.raw_ops.VarIsInitializedOp(resource=self._baton)


ALONE = Exchange()
"""For what each worker does by itself."""
