"""A `TensorEnv`'s functions as session calls, in a small graph of their own."""

import functools
import weakref
from typing import Any

import numpy as np

import baconian.tf  # noqa: F401 - first, for its quick import of TensorFlow

import tensorflow as tf  # isort: skip

from baconian.common.choices import MASK
from baconian.common.seeding import keys_at
from baconian.envs.changes import marks_of_settings
from baconian.envs.outcomes import Shown
from baconian.envs.tensor.env import TensorEnv
from baconian.envs.tensor.steps import TensorSteps, Turn
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Workspace

Arrays = list[np.ndarray]
"""A state's, flattened."""


class TensorCalls:
    """For `count` environments of `env`, with the attributes that it has now."""

    def __init__(self, env: TensorEnv, count: int, time_limit: int | None = None) -> None:
        self.marks, self._workspace = marks_of_settings(env), Workspace(0, "cpu")
        with self._workspace.active():
            self.steps = steps = TensorSteps(env, count, time_limit)
            self._states = states = steps.state_placeholders()
            self._key = tf.compat.v1.placeholder(tf.int32, [2])
            width = steps.env_spec.action_space.number_count
            self._actions = tf.compat.v1.placeholder(tf.float32, [count, width])
            self._first = GraphCall([self._key], steps.first(self._key))
            self._shown = GraphCall(states, list(map(tf.identity, steps.shown(states))))
        self._spec = steps.env_spec

    def first_states(self, seed: int) -> Arrays:
        return self._first(keys_at(seed, 0, 1)[0])

    def shown(self, states: Arrays) -> Shown:
        return self._as_shown(*self._shown(*states))

    def turn(
        self, states: Arrays, lengths: np.ndarray, actions: np.ndarray, key: np.ndarray
    ) -> tuple[Arrays, Turn]:
        """The states after any resets, and the steps of these packed `actions`."""
        numbers = self._spec.action_space.to_numbers(actions)
        row, *states = self._turn(*states, lengths, numbers, key)
        return states, self.steps.from_rows(row)

    def as_one(self, shown: Shown) -> tuple[Any, dict[str, Any]]:
        """The first row, as gymnasium's observation and info."""
        observation = self._spec.obs_space.unpack(shown.observations[0])
        return observation, {} if shown.masks is None else {MASK: shown.masks[0].astype(np.int8)}

    def step_of_one(self, states: Arrays, action: Any, seed: int, number: int) -> tuple[Any, ...]:
        """The step of that `number`: the states, observation, reward, `terminated` and info."""
        space = self._spec.action_space
        inputs = (*states, space.to_numbers(space.pack(action)[None]), keys_at(seed, number, 1)[0])
        numbers, masks, rewards, terminated, metrics, *states = self._step(*inputs)
        observation, info = self.as_one(self._as_shown(numbers, masks))
        info.update(zip(self.steps.metric_names, metrics[0].tolist(), strict=True))
        return states, observation, rewards.item(), terminated.item(), info

    def _as_shown(self, numbers: np.ndarray, masks: np.ndarray) -> Shown:
        return Shown(self._spec.obs_space.from_numbers(numbers), masks != 0 if masks.size else None)

    @functools.cached_property
    def _step(self) -> GraphCall:
        with self._workspace.active():
            new, *outcome = self.steps.step(self._states, self._actions, self._key)
            outputs = map(tf.identity, (*self.steps.shown(new), *outcome, *new))
            return GraphCall([*self._states, self._actions, self._key], list(outputs))

    @functools.cached_property
    def _turn(self) -> GraphCall:
        with self._workspace.active():
            steps, states = self.steps, self._states
            lengths = tf.compat.v1.placeholder(tf.int32, [steps.count])
            new, _, turn = steps.turn(
                states, lengths, steps.shown(states), self._actions, self._key
            )
            return GraphCall(
                [*states, lengths, self._actions, self._key], [steps.as_row(turn), *new]
            )


# Kept outside each environment, which must stay fit to be copied and pickled.
_calls_for_one = weakref.WeakKeyDictionary[TensorEnv, TensorCalls]()


def calls_for_one(env: TensorEnv, heeds_changes: bool) -> TensorCalls:
    calls = _calls_for_one.get(env)
    if calls is None or (heeds_changes and calls.marks != marks_of_settings(env)):
        calls = _calls_for_one[env] = TensorCalls(env, 1)
    return calls
