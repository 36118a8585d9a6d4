"""Hindsight replay (Andrychowicz et al., 2017), with goals from later in a step's episode.

U is the number of updates in a call, and B the rows in a batch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.memory.buffer import BaseReplayBuffer
from baconian.algo.memory.futures import Futures
from baconian.algo.memory.rows import Batch, one_step_batch
from baconian.algo.memory.sources import Moment, Passes, Source
from baconian.config.dict_config import DictConfig
from baconian.tf.calls import Tensors, placeholders
from baconian.tf.loops import pad_rows


class Hindsight(Source):
    """Steps as the buffer draws them, or as `passes` order them, of which a `share` get new goals.

    Those have one-step returns, since the steps after them were taken for another goal.
    """

    relabel: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """A `Relabelling`. It is set apart, so that a new environment needs no new compiled call."""

    def __init__(
        self, buffer: BaseReplayBuffer, config: DictConfig, share: float, passes: Passes | None
    ) -> None:
        super().__init__(buffer, config)
        self._share, self._passes, self._futures = share, passes, Futures(buffer)

    def placeholders(self) -> Tensors:
        shape = [None, self._batch_size]
        kinds = {"places": tf.int32, "weights": tf.float32, "is_relabelled": tf.bool}
        rows = {"relabelled": (tf.float32, [*shape, self._buffer.layout.width])}
        return placeholders({name: (kind, shape) for name, kind in kinds.items()} | rows)

    def feed(self, updates: int, key: Sequence[int]) -> dict[str, Any]:
        table, rng = self._buffer.table, np.random.default_rng([*key, 1])  # apart from the passes'
        places, weights = self._drawn(updates, key, rng)
        is_relabelled = rng.random(places.shape) < self._share
        rows = np.zeros((*places.shape, table.width), np.float32)
        if len(chosen := places[is_relabelled]):
            stored = table.read(np.concatenate([chosen, self._futures.draw(chosen, rng)]))
            rows[is_relabelled] = self.relabel(stored[: len(chosen)], stored[len(chosen) :])
        fed = {"places": places, "weights": weights, "is_relabelled": is_relabelled}
        fed["relabelled"] = rows
        return {name: pad_rows(each, at_least=1) for name, each in fed.items()}

    def batch(self, x: Tensors, moment: Moment) -> tuple[tf.Tensor, Batch]:
        names = ("places", "weights", "is_relabelled", "relabelled")
        places, weights, is_relabelled, rows = (
            tf.gather(x[k], moment.index_in_call) for k in names
        )
        if self._passes is None:
            weights = weights ** x["priority_beta"] / self._batch_size
        stored = self._buffer.batch_at(places, weights, x["gamma"], self.n_step)
        steps, bonuses = self._buffer.layout.split(rows), self._buffer.bonuses_at(places)
        relabelled = one_step_batch(steps, x["gamma"], weights, bonuses)

        def either(new: tf.Tensor | None, old: tf.Tensor) -> tf.Tensor | None:
            if new is None:
                return None
            return tf.where(
                is_relabelled[:, None] if new.shape.rank > 1 else is_relabelled, new, old
            )

        return places, tf.nest.map_structure(either, relabelled, stored)

    def _drawn(
        self, updates: int, key: Sequence[int], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Places [U, B], and their weights: a pass's own, or else those for a beta of 1."""
        if self._passes is not None:
            order = self._passes.feed(updates, key)["order"][:updates].astype(np.int32)
            is_real = (order >= 0).astype(np.float32)
            return np.maximum(order, 0), is_real / is_real.sum(axis=1, keepdims=True)
        return self.drawn_on_host(updates, rng)
