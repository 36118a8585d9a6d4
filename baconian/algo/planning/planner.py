"""What the planners share: a whole search is one compiled call, from a state to a path.

H is the horizon, A an action's size, and M a mask's.
"""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.world import World
from baconian.common.checks import all_finite
from baconian.common.error import NonFiniteError
from baconian.core.env import EnvSpec
from baconian.tf.calls import CompiledCall, Tensors, placeholders


class Planner:
    """A subclass implements `_job`, and its constructor ends with `_compile`."""

    SETTINGS: ClassVar[tuple[str, ...]]
    """The numbers that each call is fed."""

    def __init__(self, world: World, horizon: int) -> None:
        self._world, self._horizon = world, horizon
        self.path_shape = (horizon, world.action_width)

    def __call__(
        self,
        state: np.ndarray,
        guess: np.ndarray | None,
        key: np.ndarray,
        settings: Mapping[str, float],
        allowed: np.ndarray | None = None,
    ) -> tuple[np.ndarray, float]:
        """The best path [H, A] from `state`, and its return, which is -inf if all have diverged.

        In a task with masks, `allowed` [M] is that of `state`.
        """
        start = {"guess": np.zeros(self.path_shape) if guess is None else guess, "state": state}
        others = {"has_guess": guess is not None, "key": key, "allowed": allowed}
        found = self._call({**settings, **start, **others})
        return found["path"], float(found["return"])

    def in_graph(self, start: Tensors, settings: Mapping[str, float]) -> Tensors:
        """The "path" and "return", from "state", "allowed", "guess", "has_guess" and "key"."""
        fed = {name: tf.constant(float(settings[name])) for name in self.SETTINGS}
        return self._call.in_graph({**start, **fed})

    def _job(self, x: Tensors) -> Tensors:
        raise NotImplementedError

    def _compile(self, xla: bool) -> None:
        kinds = {
            **dict.fromkeys(self.SETTINGS, (tf.float32, [])),
            "state": (tf.float32, [self._world.state_width]),
            "allowed": (tf.bool, [self._world.env_spec.choices.width]),
            "guess": (tf.float32, self.path_shape),
            "has_guess": (tf.bool, []),
            "key": (tf.int32, [2]),
        }
        self._call = CompiledCall(self._job, placeholders(kinds), xla)


def as_count(setting: tf.Tensor) -> tf.Tensor:
    """Settings are fed as floats, and a schedule gives fractions."""
    return tf.cast(tf.round(setting), tf.int32)


def checked_plan(state: np.ndarray, path: np.ndarray, path_return: float) -> np.ndarray:
    if not all_finite(state):
        raise NonFiniteError(f"Cannot plan from the observation {state}.")
    if not math.isfinite(path_return):
        raise NonFiniteError(
            f"Every path from {state} diverges: the model or the reward gives NaN or infinity. "
            "Check them, or shorten the horizon."
        )
    return path


def first_actions(env_spec: EnvSpec, paths: Sequence[np.ndarray]) -> np.ndarray:
    return env_spec.action_space.clip_rows(np.array([path[0] for path in paths]))


def shifted(path: np.ndarray) -> np.ndarray:
    """What is left of `path` after a step, with its last action held."""
    return np.concatenate([path[1:], path[-1:]])
