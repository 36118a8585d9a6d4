"""An algorithm's `act` as session calls. B is the number of rows, and A of an action's numbers."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.checks import check_finite_output
from baconian.common.error import StateOrActionOutOfBoundError
from baconian.common.spaces import Box, Space
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Session

Act = Callable[[tf.Tensor, tf.Tensor, tf.Tensor | None], tuple[tf.Tensor, tf.Tensor]]
"""From states, a memory and perhaps a key, to actions [B, A] and the next memory."""


class Acting:
    """Calls the `act` of the algorithm `name`. Unless it `draws`, that is never given a key."""

    def __init__(
        self,
        name: str,
        act: Act,
        observations: ObservationInput,
        actions: Space,
        memory_size: int = 0,
        draws: bool = True,
    ) -> None:
        self._name, self._act, self._observations = name, act, observations
        self._actions, self._memory_size = actions, memory_size
        self._greedy = self._call_for(None, has_key=False)
        if draws:
            self._draw = self._call_for(None, has_key=True)
            self._draw_one = self._call_for(1, has_key=True)  # Half of a draw's ops fold away.

    def __call__(
        self, states: np.ndarray, key: np.ndarray | None, sess: Session | None, *memory: np.ndarray
    ) -> list[np.ndarray]:
        """The rows of the actions, and given a `memory`, the next one."""
        if key is None:
            results = self._greedy(states, *memory, sess=sess)
        else:
            call = self._draw_one if len(states) == 1 else self._draw
            results = call(states, *memory, key, sess=sess)
        check_finite_output(results[0], self._name)
        return results

    def packed(self, rows: np.ndarray) -> np.ndarray:
        """Actions inside the space, from rows of their numbers."""
        if isinstance(self._actions, Box):
            return self._actions.clip_rows(rows)
        actions = self._actions.from_numbers(rows)
        try:
            self._actions.check_choices(actions)
        except StateOrActionOutOfBoundError as error:
            raise type(error)(
                f"The method act of {self._name} gave a wrong action: {error}"
            ) from None
        return actions

    def _call_for(self, count: int | None, has_key: bool) -> GraphCall:
        states = self._observations.rows_placeholder("state", count)
        memory = tf.compat.v1.placeholder(tf.float32, [count, self._memory_size], "memory")
        key = tf.compat.v1.placeholder(tf.int32, [2], "key") if has_key else None
        inputs, outputs = [states, memory], self._act(states, memory, key)
        used = 2 if self._memory_size else 1
        return GraphCall([*inputs[:used], *([key] if has_key else [])], outputs[:used])
