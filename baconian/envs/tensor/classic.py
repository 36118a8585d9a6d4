"""gymnasium's five classic control tasks, whose state here is their observation.

`equations`, `reward` and `terminal` take rows [B, O] and [B, A], so planners use them too.
"""

import math
from typing import Any, ClassVar

import baconian.tf  # noqa: F401 - first, for its quick import of TensorFlow

# isort: split

import numpy as np
import tensorflow as tf
from gymnasium.envs import classic_control
from tensorflow import Tensor

from baconian.envs.tensor.env import TensorEnv
from baconian.tf import draws


class ClassicTask(TensorEnv):
    """It takes its spaces and its pictures from gymnasium's `original`."""

    original: ClassVar[Any]
    first_range: ClassVar[tuple[Any, Any]]
    """Of the numbers that a reset draws evenly, as the `original` has them."""

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self._artist = self.original(render_mode=render_mode)
        self.observation_space = self._artist.observation_space
        self.action_space = self._artist.action_space

    def __init_subclass__(cls) -> None:
        cls.metadata = cls.original.metadata

    def equations(self, states: Tensor, actions: Tensor) -> Tensor:
        raise NotImplementedError

    def reward(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        raise NotImplementedError

    def terminal(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        return tf.zeros(tf.shape(states)[:1], tf.bool)

    def reset_batch(self, count: int, key: Tensor) -> Tensor:
        low, high = np.array(self.first_range, np.float32)
        return self.as_observed(low + (high - low) * draws.uniform([count, len(low)], key))

    def step_batch(self, state: Tensor, actions: Tensor, key: Tensor) -> tuple[Tensor, ...]:
        rows = tf.cast(tf.reshape(actions, [-1, 1]), tf.float32)
        step = (state, rows, self.equations(state, rows))
        return step[2], self.reward(*step), self.terminal(*step)

    def as_observed(self, originals: Tensor) -> Tensor:
        """From the `original`'s states."""
        return originals

    def as_original(self, observation: np.ndarray) -> Any:
        return observation

    def render(self) -> Any:
        self._artist.state, self._artist.last_u = self.as_original(self.present_state()), None
        return self._artist.render()

    def close(self) -> None:
        self._artist.close()


class CartPole(ClassicTask):
    original = classic_control.CartPoleEnv
    first_range = ([-0.05] * 4, [0.05] * 4)

    def equations(self, states: Tensor, actions: Tensor) -> Tensor:
        _, speed, angle, spin = tf.unstack(states, axis=1)
        mass, pole_mass, half_length = 1.1, 0.1, 0.5
        cos, sin = tf.cos(angle), tf.sin(angle)
        push = (20 * actions[:, 0] - 10 + pole_mass * half_length * spin**2 * sin) / mass
        spin_rate = (9.8 * sin - cos * push) / (half_length * (4 / 3 - pole_mass * cos**2 / mass))
        acceleration = push - pole_mass * half_length * spin_rate * cos / mass
        return states + 0.02 * tf.stack([speed, acceleration, spin, spin_rate], axis=1)

    def reward(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        return tf.ones(tf.shape(states)[:1])

    def terminal(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        return (tf.abs(new[:, 0]) > 2.4) | (tf.abs(new[:, 2]) > math.radians(12))


class Pendulum(ClassicTask):
    original = classic_control.PendulumEnv
    first_range = ([-math.pi, -1.0], [math.pi, 1.0])

    def __init__(self, render_mode: str | None = None, g: float = 10.0) -> None:
        super().__init__(render_mode)
        self.g = g

    def equations(self, states: Tensor, actions: Tensor) -> Tensor:
        cos, sin, speed = tf.unstack(states, axis=1)
        torque = tf.clip_by_value(actions[:, 0], -2.0, 2.0)
        speed = tf.clip_by_value(speed + 0.05 * (1.5 * self.g * sin + 3 * torque), -8.0, 8.0)
        turn_cos, turn_sin = tf.cos(0.05 * speed), tf.sin(0.05 * speed)
        return tf.stack(
            [cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin, speed], 1
        )

    def reward(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        cos, sin, speed = tf.unstack(states, axis=1)
        torque = tf.clip_by_value(actions[:, 0], -2.0, 2.0)
        return -(_angle(cos, sin) ** 2 + 0.1 * speed**2 + 0.001 * torque**2)

    def as_observed(self, originals: Tensor) -> Tensor:
        angle, speed = tf.unstack(originals, axis=1)
        return tf.stack([tf.cos(angle), tf.sin(angle), speed], axis=1)

    def as_original(self, observation: np.ndarray) -> Any:
        return np.array([math.atan2(observation[1], observation[0]), observation[2]])


class MountainCar(ClassicTask):
    original: ClassVar[Any] = classic_control.MountainCarEnv
    first_range = ([-0.6, 0.0], [-0.4, 0.0])
    goal = 0.5

    def push(self, actions: Tensor) -> Tensor:
        return 0.001 * (actions - 1)

    def equations(self, states: Tensor, actions: Tensor) -> Tensor:
        position, speed = tf.unstack(states, axis=1)
        speed += self.push(actions[:, 0]) - 0.0025 * tf.cos(3 * position)
        speed = tf.clip_by_value(speed, -0.07, 0.07)
        position = tf.clip_by_value(position + speed, -1.2, 0.6)
        return tf.stack([position, tf.where((position <= -1.2) & (speed < 0), 0.0, speed)], axis=1)

    def reward(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        return tf.fill(tf.shape(states)[:1], -1.0)

    def terminal(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        return (new[:, 0] >= self.goal) & (new[:, 1] >= 0)


class ContinuousMountainCar(MountainCar):
    original = classic_control.Continuous_MountainCarEnv
    goal = 0.45

    def push(self, actions: Tensor) -> Tensor:
        return 0.0015 * tf.clip_by_value(actions, -1.0, 1.0)

    def reward(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        has_arrived = tf.cast(self.terminal(states, actions, new), tf.float32)
        return 100 * has_arrived - 0.1 * actions[:, 0] ** 2


class Acrobot(ClassicTask):
    """Two links of mass 1, length 1 and inertia 1, as in Sutton and Barto's book."""

    original = classic_control.AcrobotEnv
    first_range = ([-0.1] * 4, [0.1] * 4)

    def equations(self, states: Tensor, actions: Tensor) -> Tensor:
        cos_1, sin_1, cos_2, sin_2, *spins = tf.unstack(states, axis=1)
        now = tf.stack([_angle(cos_1, sin_1), _angle(cos_2, sin_2), *spins], axis=1)
        torque, step = actions[:, 0] - 1, 0.2
        slopes = [self._rates(now, torque)]
        for share in (0.5, 0.5, 1.0):  # Runge and Kutta's
            slopes.append(self._rates(now + share * step * slopes[-1], torque))
        new = now + step / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        limits = np.array([np.inf, np.inf, 4 * math.pi, 9 * math.pi], np.float32)
        return self.as_observed(tf.clip_by_value(new, -limits, limits))

    def reward(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        return tf.where(self.terminal(states, actions, new), 0.0, -1.0)

    def terminal(self, states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
        cos_1, sin_1, cos_2, sin_2 = tf.unstack(new[:, :4], axis=1)
        return -cos_1 - (cos_1 * cos_2 - sin_1 * sin_2) > 1

    def as_observed(self, originals: Tensor) -> Tensor:
        first, second, *spins = tf.unstack(originals, axis=1)
        return tf.stack([tf.cos(first), tf.sin(first), tf.cos(second), tf.sin(second), *spins], 1)

    def as_original(self, observation: np.ndarray) -> Any:
        return np.append(np.arctan2(observation[1:4:2], observation[0:4:2]), observation[4:])

    @staticmethod
    def _rates(originals: Tensor, torque: Tensor) -> Tensor:
        first, second, spin_1, spin_2 = tf.unstack(originals, axis=1)
        cos, sin = tf.cos(second), tf.sin(second)
        inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
        outer_pull = 4.9 * tf.sin(first + second)
        pull = 14.7 * tf.sin(first) + outer_pull - sin * spin_2 * (0.5 * spin_2 + spin_1)
        drive = torque + coupling / inertia * pull - 0.5 * spin_1**2 * sin - outer_pull
        rate_2 = drive / (1.25 - coupling**2 / inertia)
        return tf.stack([spin_1, spin_2, -(coupling * rate_2 + pull) / inertia, rate_2], axis=1)


def _angle(cos: Tensor, sin: Tensor) -> Tensor:
    """`tf.atan2(sin, cos)`, which on CPU takes a fifth of a decision, from the quicker `atan`."""
    is_steep = tf.abs(sin) > tf.abs(cos)
    slope = tf.math.divide_no_nan(tf.where(is_steep, -cos, sin), tf.where(is_steep, sin, cos))
    axis = tf.where(is_steep, math.pi / 2, tf.where(cos < 0, math.pi, 0.0))
    return tf.atan(slope) + tf.where(sin < 0, -axis, axis)
