"""A memory behind an encoder, for rows that bring along what the memory held before them.

N is the number of rows, which are in the order of time, and S the size of a memory.
"""

from collections.abc import Sequence

import tensorflow as tf

from baconian.algo.encoders.encoder import Encoder, NoEncoder, check_takes
from baconian.algo.encoders.recurrent import RecurrentEncoder


def with_memories(
    states: tf.Tensor, follows: tf.Tensor, memories: Sequence[tf.Tensor]
) -> tf.Tensor:
    """The rows that a `Remembering` takes. `follows` [N] is 1 where a row follows the last."""
    return tf.concat([tf.cast(states, tf.float32), follows[:, None], *memories], axis=1)


class Remembering:
    """Takes the place of `encoder`, whose states have that `width`. It reads the memory at `place`.

    Gradients flow back through runs of `run_length` rows.
    """

    def __init__(
        self,
        encoder: Encoder | NoEncoder,
        memory: RecurrentEncoder,
        width: int,
        place: int,
        run_length: int,
    ) -> None:
        check_takes(memory, encoder.feature_spec)
        self._encoder, self._memory = encoder, memory
        self._width, self._run_length = width, run_length
        self._start = width + 1 + place * memory.state_size
        self.variables = [*encoder.variables, *memory.variables]
        self.suits_xla = encoder.suits_xla

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        """The features [N, F]."""

        def by_step(values: tf.Tensor) -> tf.Tensor:
            runs = tf.reshape(values, [-1, self._run_length, values.shape[1]])
            return tf.transpose(runs, [1, 0, 2])

        encoded = self._encoder(rows[:, : self._width])
        held = rows[:, self._start : self._start + self._memory.state_size]
        follows = by_step(rows[:, self._width : self._width + 1])
        states = self._memory.states_along(by_step(encoded), follows, by_step(held))
        states = tf.reshape(tf.transpose(states, [1, 0, 2]), [-1, self._memory.state_size])
        return self._memory.features(states, encoded)

    def regularisation(self, rows: tf.Tensor, weights: tf.Tensor) -> tf.Tensor | float:
        return self._encoder.regularisation(rows[:, : self._width], weights)

    def step(self, states: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The features of one more step, and the next memory."""
        return self._memory.step_in_graph(self._encoder(states), None, memory)

    def recalled(
        self, states: tf.Tensor, follows: tf.Tensor, first: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """[N, S] each: the memory before and after each row. One that follows none has `first`."""
        sequence = (self._encoder(states), follows[:, None], first)
        after = self._memory.states_along(*(each[:, None] for each in sequence))[:, 0]
        return tf.where(follows[:, None] > 0, tf.pad(after[:-1], [[1, 0], [0, 0]]), first), after
