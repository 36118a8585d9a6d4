"""Earlier states and their value targets, for fitting values on more than one update's samples."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.state import GrowingArrays, Parts, Role, Stateful
from baconian.tf.calls import placeholders
from baconian.tf.loops import pad_rows


class ValueMemory(Stateful):
    """`feed` gives the values of `inputs`: a window of the latest rows, old and new."""

    def __init__(self, width: int, dtype: type[np.generic]) -> None:
        self.states = np.empty((0, width), dtype)
        self.targets = np.empty(0, np.float32)
        self.inputs = placeholders(
            {
                "value_states": (dtype, [None, width]),
                "value_old_targets": (tf.float32, [None]),
                # Each row's place among the update's steps, or -1 if its target is known.
                "value_sources": (tf.int32, [None]),
                "value_count": (tf.int32, []),
            }
        )

    def rows_with(self, new_targets: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], tf.Tensor]:
        """In the graph: the window's states and targets, and how many are not padding."""
        states, old_targets, sources, count = self.inputs.values()
        targets = tf.where(
            sources >= 0, tf.gather(new_targets, tf.maximum(sources, 0)), old_targets
        )
        return (states, targets), count

    def feed(self, new_states: np.ndarray, order: np.ndarray, size: int | None) -> dict[str, Any]:
        """For the latest `size` rows once `new_states` are added: all if -1, the new ones if None.

        The update takes the new steps in that `order`.
        """
        start = 0 if size == -1 else -(size or len(new_states))
        self._window = [
            np.concatenate([self.states, new_states])[start:],
            np.pad(self.targets, (0, len(new_states)))[start:],
            np.pad(np.argsort(order), (len(self.states), 0), constant_values=-1)[start:],
        ]
        values = [*map(pad_rows, self._window), len(self._window[0])]
        return dict(zip(self.inputs, values, strict=True))

    def keep(self, new_targets: np.ndarray) -> None:
        """Keeps the window that was last fed, with the targets that the update found."""
        self.states, old_targets, sources = self._window
        self.targets = np.where(sources >= 0, new_targets[sources], old_targets)

    def declare_state(self) -> Parts:
        return {"rows": GrowingArrays(self, Role.BULK, "states", "targets")}
