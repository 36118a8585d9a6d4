"""A model with its reward and its ends, as a `TensorEnv`. N is the number of environments."""

import copy
import functools
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.world import World
from baconian.common.error import InappropriateParameterSetting
from baconian.envs.tensor.env import TensorEnv
from baconian.tf import draws
from baconian.tf.calls import GraphCall, call_host, extending
from baconian.tf.workspace import current_workspace

_ENDS = 2**19  # from a step's key to that of its ends, past any that a model shifts to


class WorldEnv(TensorEnv):
    """Steps `world` as it is at that moment. An episode begins at one of the observations `starts`.

    In the model's own graph a step is plain ops. Any other graph reaches it through the host.
    """

    def __init__(
        self, world: World, starts: Any = None, max_episode_steps: int | None = None
    ) -> None:
        spec = world.env_spec
        self.observation_space, self.action_space = spec.obs_space, spec.action_space
        self.max_episode_steps = max_episode_steps
        self._starts = None if starts is None else spec.obs_space.as_batch(starts)[0].astype("f")
        self._stepper = _Stepper(world)

    def reset_batch(self, count: int, key: tf.Tensor) -> tf.Tensor:
        if self._starts is None:
            raise InappropriateParameterSetting("To begin an episode, a WorldEnv needs starts.")
        return tf.gather(self._starts, draws.integers([count], key, len(self._starts)))

    def step_batch(self, state: tf.Tensor, actions: Any, key: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The reward is NaN where the model has diverged."""
        count = state.shape[0] or tf.shape(state)[0]
        rows = [_flat(part) for part in tf.nest.flatten(actions)]
        new_states, rewards, chances = self._stepper(_flat(state), tf.concat(rows, axis=1), key)
        ends = chances > draws.uniform([count], draws.shifted(key, _ENDS))
        return tf.reshape(new_states, [count, *state.shape[1:]]), rewards, ends


class _Stepper:
    """`World.step` for any graph, and any number of rows."""

    def __init__(self, world: World) -> None:
        self._world = world

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies of an environment share the model."""
        return copy.copy(self)

    def __call__(self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> Any:
        world = self._world
        if current_workspace() is world.model.workspace:
            return self._in_own_graph(states, actions, key)
        rows = call_host(self._on_host, states, actions, key)
        rows = tf.ensure_shape(rows, [states.shape[0], world.state_width + 2])
        return rows[:, :-2], rows[:, -2], rows[:, -1]

    def _in_own_graph(self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> list[Any]:
        """The members take equal blocks of rows, so any that are missing are made up."""
        world, count = self._world, tf.shape(states)[0]
        if (members := world.model.members) == 1:
            return list(world.step(states, actions, key))
        rows = tf.range(count + -count % members) % count
        step = world.step(tf.gather(states, rows), tf.gather(actions, rows), key)
        return [tf.ensure_shape(x[:count], [states.shape[0], *x.shape[1:]]) for x in step]

    def _on_host(self, *arrays: np.ndarray) -> np.ndarray:
        self._world.reward.check_trained()
        return np.column_stack(self._call(*arrays))

    @functools.cached_property
    def _call(self) -> GraphCall:
        model = self._world.model
        with extending(model.workspace):
            inputs = [*model.input_placeholders(), tf.compat.v1.placeholder(tf.int32, [2], "key")]
            return GraphCall(inputs, self._in_own_graph(*inputs))


def _flat(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.cast(values, tf.float32), [-1, values.shape[1:].num_elements()])
