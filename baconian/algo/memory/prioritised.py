"""Proportional prioritised replay, of Schaul et al. (2016)."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.memory.buffer import BaseReplayBuffer
from baconian.algo.memory.sum_tree import SumTree
from baconian.common.checks import all_finite, typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Attributes, Parts, Role, Slot, Values, check_keys
from baconian.tf import draws
from baconian.tf.calls import GraphCall

_LEAST_PRIORITY = 1e-6  # added to each error, so that no step is shut out


class PrioritisedReplayBuffer(BaseReplayBuffer):
    """Draws a step in proportion to its priority to the power `alpha`.

    A new step has the highest priority seen so far. Importance weights are the probabilities to
    the power -`beta`, over the batch's largest. `beta` grows to 1, by `beta_increment` a batch.
    """

    _EXTRA_BYTES_PER_ROW = SumTree.BYTES_PER_VALUE

    @typechecked
    def __init__(
        self,
        limit: float,
        action_shape: Sequence[Any],
        observation_shape: Sequence[Any],
        alpha: float,
        beta: float,
        beta_increment: float,
        *,
        mask_size: int = 0,
    ) -> None:
        if not (alpha >= 0 and 0 <= beta <= 1 and beta_increment >= 0):
            raise InappropriateParameterSetting(
                "alpha and beta_increment must be at least 0, and beta from 0 to 1."
            )
        self._alpha, self.beta, self.beta_increment = float(alpha), beta, beta_increment
        super().__init__(limit, action_shape, observation_shape, mask_size=mask_size)  # type: ignore[arg-type]

    @property
    def alpha(self) -> float:
        return self._alpha

    def update_priorities(self, idxes: Any, priorities: Any) -> None:
        """Sets the priorities of the steps at `idxes`, as `sample` gave them in `index_set`."""
        places, values = np.ravel(idxes), np.ravel(priorities).astype(float)
        if len(places) != len(values) or not (all_finite(values) and (values > 0).all()):
            raise InappropriateParameterSetting("Give one finite priority above 0 for each index.")
        if ((places < 0) | (places >= self.nb_entries)).any():
            raise InappropriateParameterSetting(f"Indices must be from 0 to {self.nb_entries - 1}.")
        self._set_masses(places, values**self._alpha, sess=self.table.flush())

    def reset(self) -> None:
        super().reset()
        self.table.storage.restart()

    def draw(
        self, key: tf.Tensor, count: Any, size: tf.Tensor, beta: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # One draw from each of `count` equal slices of the total, which lowers the variance.
        slices = tf.cast(tf.range(count), tf.float32) + draws.uniform([count], key)
        places, masses = self._tree.find(slices / tf.cast(count, tf.float32))
        return places, (tf.reduce_min(masses) / masses) ** beta

    def declare_state(self) -> Parts:
        annealing = Attributes(self, Role.PROGRESS, "beta")
        return {**super().declare_state(), "priorities": _MassesSlot(self), "annealing": annealing}

    def _build(self) -> None:
        table = self.table
        self._tree = SumTree(self.limit, table.storage)
        self._largest_mass = table.storage.add(tf.constant(1.0))
        store = tf.function(self._store_masses, autograph=False)
        table.on_store.append(lambda new: store(new, tf.fill(tf.shape(new), self._largest_mass)).op)

        places = tf.compat.v1.placeholder(tf.int32, [None])
        masses = tf.compat.v1.placeholder(tf.float32, [None])
        self._set_masses = GraphCall([places, masses], [store(places, masses)])
        self._get_masses = GraphCall([places], [self._tree.get(places), self._largest_mass.value()])

    def take_beta(self, batches: int) -> float:
        beta, self.beta = self.beta, min(1.0, self.beta + batches * self.beta_increment)
        return beta

    def note_errors(self, places: tf.Tensor, td_errors: tf.Tensor) -> None:
        self._store_masses(places, (tf.abs(td_errors) + _LEAST_PRIORITY) ** self._alpha)

    def _store_masses(self, places: tf.Tensor, masses: tf.Tensor) -> tf.Tensor:
        """A mass is a priority to the power alpha."""
        self._tree.set(places, masses)
        largest = tf.maximum(self._largest_mass, tf.reduce_max(masses))
        self._largest_mass.assign(largest)
        return largest


class _MassesSlot(Slot):
    """In the order of the rows, which are written first."""

    def __init__(self, buffer: PrioritisedReplayBuffer) -> None:
        super().__init__(Role.BULK)
        self._buffer, self.table = buffer, buffer.table

    def read(self) -> Values:
        table = self.table
        masses, largest = self._buffer._get_masses(table.newest(table.size), sess=table.flush())
        return {"masses": masses, "largest": float(largest)}

    def check(self, values: Values) -> None:
        check_keys(values, ("masses", "largest"))

    def write(self, values: Values) -> None:
        buffer, table = self._buffer, self.table
        table.storage.restart(keep=table.rows)
        store = functools.partial(buffer._set_masses, sess=table.session())
        store([0], [values["largest"]])  # The largest is kept, and the leaf replaced.
        store([0], [0.0])
        store(table.newest(table.size), values["masses"][-table.limit :])
