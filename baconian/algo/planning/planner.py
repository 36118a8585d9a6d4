"""What the planners share: an `act` that searches a model, as a function of tensors.

B is the number of rows, H the horizon, and O, A and M the sizes of a state, an action and a mask.
"""

import math
import zlib
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from baconian.common.checks import all_finite
from baconian.common.error import NonFiniteError
from baconian.tf import draws
from baconian.tf.calls import Tensors

_KEYS_FOR_A_ROW = 1_000_003  # A search shifts its key for each step of each round.


class Planner:
    """A subclass implements `_search`, which with `xla` is one XLA computation."""

    SETTINGS: ClassVar[Mapping[str, tf.DType]]
    """The scalars that a search reads."""

    def __init__(self, horizon: int, action_width: int, xla: bool) -> None:
        self._horizon, self.path_shape = horizon, (horizon, action_width)
        self.memory_size = plan_size(*self.path_shape)
        # Every way of acting calls this one function, so it is traced and compiled once.
        self._traced = tf.function(self._search, jit_compile=xla, autograph=False)

    def act(
        self,
        states: tf.Tensor,
        allowed: tf.Tensor | None,
        memory: tf.Tensor,
        key: tf.Tensor | None,
        settings: Any,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The first actions [B, A] of the best paths from `states`, and those paths as the memory.

        A search starts from what is left of its row's `memory`, unless that is zeros. Without a
        `key`, its draws are from `greedy_keys`. An action is NaN if every path diverges.
        """
        size = self.memory_size - 1

        def plan(row: Tensors) -> tf.Tensor:
            last = tf.reshape(row["memory"][:size], self.path_shape)
            guess = tf.concat([last[1:], last[-1:]], axis=0)
            start = {name: x for name, x in row.items() if name != "memory"}
            found = self.best_path(
                {**start, "guess": guess, "has_guess": row["memory"][size] > 0}, settings
            )
            return tf.reshape(
                tf.where(tf.math.is_finite(found["return"]), found["path"], math.nan), [size]
            )

        if key is None:
            keys = self.greedy_keys(states)
        else:
            keys = draws.shifted(key, _KEYS_FOR_A_ROW * tf.range(tf.shape(states)[0])[:, None])
        rows = {"state": states, "memory": memory, "key": keys}
        rows |= {} if allowed is None else {"allowed": allowed}
        paths = tf.map_fn(
            plan, rows, fn_output_signature=tf.TensorSpec([size]), parallel_iterations=1
        )
        return paths[:, : self.path_shape[1]], tf.pad(paths, [[0, 0], [0, 1]], constant_values=1)

    def greedy_keys(self, states: tf.Tensor) -> tf.Tensor:
        """[B, 2]: each state decides its own."""
        return keys_of_states(states)

    def best_path(self, start: Tensors, settings: Any) -> Tensors:
        """The "path" [H, A], and its "return", which is -inf if all have diverged.

        `start` has a "state" [O], a "key", a "guess" [H, A], whether it "has_guess", and in a task
        with masks what is "allowed" [M]. `settings[name]` gives each of the `SETTINGS`.
        """
        scalars = {name: tf.cast(settings[name], kind) for name, kind in self.SETTINGS.items()}
        return self._traced({**start, **scalars})

    def _search(self, x: Tensors) -> Tensors:
        raise NotImplementedError


def plan_size(horizon: int, action_width: int) -> int:
    """The numbers in a planner's memory: its last path, and then 1 if there is one."""
    return horizon * action_width + 1


def no_path_error(states: np.ndarray) -> NonFiniteError:
    """Why a planner's actions at `states` [B, O] are not all finite."""
    for state in states:
        if not all_finite(state):
            return NonFiniteError(f"Cannot plan from the observation {state}.")
    start = states[0] if len(states) == 1 else f"one of {len(states)} observations"
    return NonFiniteError(
        f"Every path from {start} diverges: the model or the reward gives NaN or infinity. "
        "Check them, or shorten the horizon."
    )


def keys_of_states(states: tf.Tensor) -> tf.Tensor:
    """[B, 2]: 0, and 31 bits of a row's CRC-32. Each bit of a row flips its own set of those."""
    words, places = states.shape[1], np.arange(32, dtype=np.int32)

    def checksum(row: np.ndarray) -> int:
        return zlib.crc32(row.tobytes()) >> 1

    def bits_of(numbers: Any) -> tf.Tensor:
        return tf.bitwise.right_shift(numbers[..., None], places) & 1

    blank = checksum(np.zeros(words, np.int32))
    alone = (np.eye(1, words, word, np.int32) << place for word in range(words) for place in places)
    flips = np.array([checksum(row) ^ blank for row in alone], np.int32)
    is_set = tf.reshape(bits_of(tf.bitcast(states, tf.int32)), [-1, 32 * words, 1])
    parities = tf.reduce_sum(is_set * (flips[:, None] >> places & 1), axis=1) % 2
    flipped = tf.reduce_sum(tf.bitwise.left_shift(parities, places), axis=1)
    return tf.stack([tf.zeros_like(flipped), tf.bitwise.bitwise_xor(flipped, blank)], axis=1)
