"""The exact rewards, ends and equations of some gymnasium tasks, as functions of rows.

Each takes `states` [B, O] and `actions` [B, A], and the first two kinds take `new` [B, O] too.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting
from baconian.core.env import EnvSpec


def _angle(cos: Tensor, sin: Tensor) -> Tensor:
    """`tf.atan2(sin, cos)`, which on CPU takes a fifth of a decision, from the quicker `atan`."""
    is_steep = tf.abs(sin) > tf.abs(cos)
    slope = tf.math.divide_no_nan(tf.where(is_steep, -cos, sin), tf.where(is_steep, sin, cos))
    axis = tf.where(is_steep, math.pi / 2, tf.where(cos < 0, math.pi, 0.0))
    return tf.atan(slope) + tf.where(sin < 0, -axis, axis)


def _pendulum_reward(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    cos, sin, speed = tf.unstack(states, axis=1)
    torque = tf.clip_by_value(actions[:, 0], -2.0, 2.0)
    return -(_angle(cos, sin) ** 2 + 0.1 * speed**2 + 0.001 * torque**2)


def _pendulum_equations(states: Tensor, actions: Tensor) -> Tensor:
    cos, sin, speed = tf.unstack(states, axis=1)
    torque = tf.clip_by_value(actions[:, 0], -2.0, 2.0)
    speed = tf.clip_by_value(speed + 0.05 * (15 * sin + 3 * torque), -8.0, 8.0)
    turn_cos, turn_sin = tf.cos(0.05 * speed), tf.sin(0.05 * speed)
    return tf.stack([cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin, speed], 1)


def _cart_pole_ends(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    return (tf.abs(new[:, 0]) > 2.4) | (tf.abs(new[:, 2]) > math.radians(12))


def _cart_pole_equations(states: Tensor, actions: Tensor) -> Tensor:
    _, speed, angle, spin = tf.unstack(states, axis=1)
    mass, pole_mass, half_length = 1.1, 0.1, 0.5
    cos, sin = tf.cos(angle), tf.sin(angle)
    push = (20 * actions[:, 0] - 10 + pole_mass * half_length * spin**2 * sin) / mass
    spin_rate = (9.8 * sin - cos * push) / (half_length * (4 / 3 - pole_mass * cos**2 / mass))
    acceleration = push - pole_mass * half_length * spin_rate * cos / mass
    return states + 0.02 * tf.stack([speed, acceleration, spin, spin_rate], axis=1)


def _car_reaches(goal: float) -> Callable[..., Tensor]:
    return lambda states, actions, new: (new[:, 0] >= goal) & (new[:, 1] >= 0)


def _continuous_car_reward(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    has_arrived = _car_reaches(0.45)(states, actions, new)
    return 100 * tf.cast(has_arrived, tf.float32) - 0.1 * actions[:, 0] ** 2


def _acrobot_ends(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    cos_1, sin_1, cos_2, sin_2 = tf.unstack(new[:, :4], axis=1)
    return -cos_1 - (cos_1 * cos_2 - sin_1 * sin_2) > 1


def _inverted_pendulum_ends(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    return tf.abs(new[:, 1]) > 0.2


def _reacher_reward(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    # The small term keeps the gradient finite on the target.
    distance = tf.sqrt(tf.reduce_sum(new[:, 8:] ** 2, axis=1) + 1e-14)
    return -distance - tf.reduce_sum(actions**2, axis=1)


def _always(reward: float) -> Callable[..., Tensor]:
    return lambda states, actions, new: tf.fill(tf.shape(states)[:1], reward)


def _until(ends: Callable[..., Tensor], reward: float) -> Callable[..., Tensor]:
    return lambda *step: tf.where(ends(*step), 0.0, reward)


class _Task(NamedTuple):
    sizes: tuple[int, int]
    """The flat sizes of an observation and of an action."""
    reward: Callable[..., Tensor]
    terminal: Callable[..., Tensor] | None = None
    equations: Callable[..., Tensor] | None = None


_TASKS = {
    "Pendulum-v1": _Task((3, 1), _pendulum_reward, None, _pendulum_equations),
    "CartPole-v1": _Task((4, 2), _always(1.0), _cart_pole_ends, _cart_pole_equations),
    "MountainCar-v0": _Task((2, 3), _always(-1.0), _car_reaches(0.5)),
    "MountainCarContinuous-v0": _Task((2, 1), _continuous_car_reward, _car_reaches(0.45)),
    "Acrobot-v1": _Task((6, 3), _until(_acrobot_ends, -1.0), _acrobot_ends),
    "InvertedPendulum-v5": _Task(
        (4, 1), _until(_inverted_pendulum_ends, 1.0), _inverted_pendulum_ends
    ),
    "Reacher-v5": _Task((10, 2), _reacher_reward),
}
KNOWN_TASKS = tuple(_TASKS)


def known_part(task_id: Any, part: str, env_spec: EnvSpec | None = None) -> Any:
    """A task's "reward", its "equations", or its "terminal", which is None if it has no end."""
    ids = [name for name, task in _TASKS.items() if part != "equations" or task.equations]
    if task_id not in ids:
        raise InappropriateParameterSetting(
            f"We know the {part} of {', '.join(ids)}, and not of {task_id or 'this environment'}."
            f"{suggestion(task_id, ids)} Learn it, or give a function of your own."
        )
    task = _TASKS[task_id]
    if env_spec and (env_spec.flat_obs_dim, env_spec.flat_action_dim) != task.sizes:
        raise InappropriateParameterSetting(f"The task is {task_id}, which has not {env_spec}.")
    return getattr(task, part)
