"""A `TensorEnv` as an exact model: its step on flat observations [B, O] and actions [B, A]."""

import copy
from typing import Any

import gymnasium
import tensorflow as tf

from baconian.common.error import WrongTypeError
from baconian.core.blueprint import Unsaved
from baconian.core.env import EnvSpec
from baconian.envs.finding import tensor_env_in
from baconian.envs.tensor.steps import TensorSteps
from baconian.tf import draws

TASK = "task"
"""The name under which loading must be supplied with it."""
_BLOCK = 128


class TensorTask:
    """The attributes of `env` are taken as they now are."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        if (core := tensor_env_in(env)) is None:
            raise WrongTypeError(
                f"To be a model, {env} must be a TensorEnv that no wrapper or override adds to."
            )
        self.env, self._as_it_was = core, copy.copy(core)
        self._steps: dict[int, TensorSteps] = {}

    def check_fits(self, env_spec: EnvSpec) -> None:
        own = EnvSpec(self.env.observation_space, self.env.action_space)
        own.check_fits(env_spec, type(self.env).__name__, "the model")

    def step(
        self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, ...]:
        """New states [B, O], rewards [B] and ends [B] as float32. No `key` is a fixed one."""
        key = tf.constant([0, 0]) if key is None else key
        if (count := states.shape[0] or actions.shape[0]) is None:
            return self._in_blocks(states, actions, key)
        if count not in self._steps:
            self._steps[count] = TensorSteps(self._as_it_was, count)
        steps = self._steps[count]
        states, actions = (tf.ensure_shape(x, [count, None]) for x in (states, actions))
        new, rewards, ends, _ = steps.step(steps.states_of(states), actions, key)
        return tuple(tf.cast(x, tf.float32) for x in (steps.shown(new)[0], rewards, ends))

    def equations(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self.step(states, actions)[0]

    def reward(self, states: tf.Tensor, actions: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        return self.step(states, actions)[1]

    def terminal(self, states: tf.Tensor, actions: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
        return self.step(states, actions)[2]

    def _in_blocks(
        self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        """A task may count on knowing its number of rows as it is traced."""
        count = tf.shape(states)[0]

        @tf.autograph.experimental.do_not_convert  # `map_fn` would rewrite the user's functions.
        def step_of(block: tf.Tensor) -> tuple[tf.Tensor, ...]:
            rows = tf.ensure_shape((block * _BLOCK + tf.range(_BLOCK)) % count, [_BLOCK])
            own_key = draws.shifted(key, block * _BLOCK)
            return self.step(tf.gather(states, rows), tf.gather(actions, rows), own_key)

        blocks = tf.range(-(-count // _BLOCK))
        parts = tf.map_fn(step_of, blocks, fn_output_signature=(tf.float32,) * 3)
        return tuple(tf.reshape(x, [-1, *x.shape[2:]])[:count] for x in parts)


def task_of(given: Any) -> TensorTask | None:
    return TensorTask(given) if isinstance(given, gymnasium.Env) else None


def with_tasks_unsaved(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's, so that one name supplies the model, the reward and the ends."""
    return {k: Unsaved(TASK) if isinstance(x, gymnasium.Env) else x for k, x in arguments.items()}
