"""iLQR's improvement of a path, as a function of tensors.

H is the horizon, N the number of paths tried at once, and D = O + A.
"""

import math
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.world import Act, World, path_returns
from baconian.algo.planning.planner import Planner
from baconian.algo.planning.proposals import colouring
from baconian.algo.planning.riccati import feedback_laws
from baconian.common.spaces import Box
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.loops import repeat
from baconian.tf.row_functions import row_jacobians

_AT_ONCE = 8
_STEP_SIZES = 0.5 ** np.arange(_AT_ONCE, dtype=np.float32)
_DAMPINGS = np.array([0.0, 0.1, 10.0, 1000.0])
_LEAST_GAIN = 1e-4
_NOISE_EXPONENT = 2.0
_SMALLEST_SECOND_DELTA = 0.02  # Below it, float32's rounding swamps a second difference.


class _Path(NamedTuple):
    cost: tf.Tensor
    states: tf.Tensor
    actions: tf.Tensor
    ends: tf.Tensor


class PathDescent(Planner):
    """It starts from the best of the guess and `random_starts` smooth random paths.

    Derivatives are exact, or for a `world` that calls the host, differences of size `delta`.
    """

    SETTINGS = MappingProxyType(
        {"gamma": tf.float32, "iterations": tf.int32, "random_starts": tf.int32}
    )

    def __init__(self, world: World, horizon: int, xla: bool = True, delta: float = 0.01) -> None:
        super().__init__(horizon, world.action_width, xla and not world.needs_host)
        self.world, space = world, world.env_spec.action_space
        assert isinstance(space, Box)
        self._delta = delta if world.needs_host else None
        self._low, self._high = space.flat_bounds
        self._centre, self._half_width = space.centre_and_half_width

    def _search(self, x: Tensors) -> Tensors:
        def improve(_: tf.Tensor, last: tuple[_Path, tf.Tensor]) -> tuple[_Path, tf.Tensor]:
            earlier, path = last[0], self._improved(x, last[0])
            return path, earlier.cost - path.cost <= _LEAST_GAIN * tf.abs(earlier.cost)

        first = self._first_path(x)
        start = (first, ~tf.math.is_finite(first.cost))
        _, (path, _) = repeat(x["iterations"], improve, start, lambda last: last[1])
        return {"path": path.actions, "return": -path.cost}

    def _first_path(self, x: Tensors) -> _Path:
        (horizon, width), random_starts = self.path_shape, x["random_starts"]
        guess = tf.where(x["has_guess"], x["guess"], self._centre)
        smoothing = colouring(horizon, _NOISE_EXPONENT).astype(np.float32)

        def try_group(group: tf.Tensor, best: _Path) -> _Path:
            noise = smoothing @ draws.planning_normal(
                [horizon, _AT_ONCE * width], draws.shifted(x["key"], group)
            )
            drawn = self._centre + self._half_width * tf.reshape(noise, [horizon, _AT_ONCE, width])
            # The guess is first in the last group, so it wins a tie.
            is_drawn = _AT_ONCE * group + np.arange(_AT_ONCE, dtype=np.int32)[::-1] < random_starts
            starts = tf.where(is_drawn[:, None], drawn, guess[:, None])
            return _cheaper(best, self._best_of(x, lambda step, _: tf.gather(starts, step)))

        states = tf.zeros([horizon, self.world.state_width])
        none = _Path(tf.constant(math.inf), states, tf.zeros(self.path_shape), tf.zeros(horizon))
        return repeat(random_starts // _AT_ONCE + 1, try_group, none)[1]

    def _improved(self, x: Tensors, path: _Path) -> _Path:
        """A cheaper path, or else the same one. A step that fails is tried again, more damped."""
        F, C, c = self._derivatives(path)
        reached = tf.math.cumprod(_precise(x["gamma"] * (1 - path.ends)), exclusive=True)
        # Dropping negative curvature makes each step of the backward pass a convex problem.
        curvatures, axes = tf.linalg.eigh((C + tf.linalg.matrix_transpose(C)) / 2)
        C = tf.matmul(axes * tf.nn.relu(curvatures)[:, None], axes, transpose_b=True)
        C, c = reached[:, None, None] * C, reached[:, None] * c
        low, high = (b.astype(float) - _precise(path.actions) for b in (self._low, self._high))

        def attempt(index: tf.Tensor, _: tuple[_Path, tf.Tensor]) -> tuple[_Path, tf.Tensor]:
            damping, reach = tf.gather(_DAMPINGS, index), float(self._half_width.max())
            laws = feedback_laws(F, tf.zeros_like(F[..., 0]), C, c, low, high, damping, reach)

            def act(step: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
                law = tf.cast(tf.gather(laws, step), tf.float32)
                away = states - tf.gather(path.states, step)
                feedback = tf.reduce_sum(away[:, None] * law[:, :-1], axis=2)
                return tf.gather(path.actions, step) + _STEP_SIZES[:, None] * law[:, -1] + feedback

            trial = self._best_of(x, act)
            return _cheaper(path, trial), trial.cost <= path.cost

        start = (path, tf.constant(False))
        return repeat(len(_DAMPINGS), attempt, start, until=lambda last: last[1])[1][0]

    def _best_of(self, x: Tensors, act: Act) -> _Path:
        """The cheapest of the N paths that `act` gives, within the bounds."""

        def bounded(step: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
            actions = tf.ensure_shape(act(step, states), [_AT_ONCE, len(self._low)])
            return tf.clip_by_value(actions, self._low, self._high)

        starts = tf.tile(x["state"][None], [_AT_ONCE, 1])
        paths = self.world.roll_out(starts, self._horizon, bounded)
        rewards, ends = self.world.outcomes(paths)
        returns = path_returns(rewards, ends, x["gamma"])
        costs = tf.where(tf.math.is_finite(returns), -returns, math.inf)
        chosen = (tf.gather(each, tf.argmin(costs), axis=1) for each in (*paths[:2], ends))
        return _Path(tf.reduce_min(costs), *chosen)

    def _derivatives(self, path: _Path) -> list[tf.Tensor]:
        """F, C and c, with 0 for what is not finite."""
        world = self.world
        widths = [world.state_width, world.action_width]

        def dynamics(rows: tf.Tensor) -> tf.Tensor:
            return world.model.next_states(*tf.split(rows, widths, axis=1))

        def cost(rows: tf.Tensor) -> tf.Tensor:
            states, actions = tf.split(rows, widths, axis=1)
            return -world.rewards(states, actions, dynamics(rows))[:, None]

        def slopes(rows: tf.Tensor, delta: float | None) -> tf.Tensor:
            return row_jacobians(cost, rows, 1, delta)[:, 0]

        rows = tf.concat([path.states, path.actions], axis=1)
        wide = self._delta and max(self._delta, _SMALLEST_SECOND_DELTA)
        parts = (
            row_jacobians(dynamics, rows, widths[0], self._delta),
            row_jacobians(lambda rows: slopes(rows, wide), rows, sum(widths), wide),
            slopes(rows, self._delta),
        )
        return [_precise(tf.where(tf.math.is_finite(part), part, 0.0)) for part in parts]


def _cheaper(path: _Path, rival: _Path) -> _Path:
    """`rival` wins a tie."""
    wins = rival.cost <= path.cost
    return _Path(*(tf.where(wins, new, old) for new, old in zip(rival, path, strict=True)))


def _precise(tensor: tf.Tensor) -> tf.Tensor:
    return tf.cast(tensor, tf.float64)
