"""iLQR's improvement of a path: derivatives and rollouts in the graph, Riccati on the host.

H is the horizon, N the number of paths tried at once, and D = O + A.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.world import World, path_returns
from baconian.algo.planning.proposals import colouring
from baconian.algo.planning.riccati import LinearQuadratic, feedback_laws
from baconian.common.spaces import Box
from baconian.tf.calls import CompiledCall, Tensors
from baconian.tf.row_functions import row_jacobians

_STEP_SIZES = 0.5 ** np.arange(8)
_DAMPINGS = (0.0, 0.1, 10.0, 1000.0)
_LEAST_GAIN = 1e-4
_NOISE_EXPONENT = 2.0
_SMALLEST_SECOND_DELTA = 0.02  # Below it, float32's rounding swamps a second difference.


class _Path(NamedTuple):
    cost: float
    states: np.ndarray
    actions: np.ndarray
    ends: np.ndarray


class PathDescent:
    """Derivatives are exact, or for a `world` that calls the host, differences of size `delta`."""

    def __init__(self, world: World, horizon: int, xla: bool = True, delta: float = 0.01) -> None:
        space = world.env_spec.action_space
        assert isinstance(space, Box)
        self._world, self._horizon = world, horizon
        self._delta = delta if world.needs_host else None
        with np.errstate(over="ignore"):
            self._low, self._high = (bound.ravel().astype(np.float32) for bound in space.bounds)
        self._centre, self._half_width = space.centre_and_half_width
        self._filter = colouring(horizon, _NOISE_EXPONENT)

        states, actions = world.state_width, world.action_width
        shapes = {
            "state": [states],
            "states": [horizon, states],
            "actions": [horizon, actions],
            "offsets": [horizon, len(_STEP_SIZES), actions],
            "gains": [horizon, actions, states],
            "gamma": [],
        }
        inputs = {name: tf.compat.v1.placeholder(tf.float32, s, name) for name, s in shapes.items()}
        xla = xla and not world.needs_host
        self._try = CompiledCall(self._trials, inputs, xla)
        self._expand = CompiledCall(self._derivatives, inputs, xla)

    def __call__(
        self,
        state: np.ndarray,
        guess: np.ndarray | None,
        iterations: int,
        gamma: float = 1.0,
        random_starts: int = 0,
        rng: np.random.Generator | None = None,
    ) -> tuple[np.ndarray, float]:
        """The actions [H, A] from `state` and their return, which is -inf if all have diverged.

        It starts from the best of `guess` and `random_starts` smooth random paths.
        """
        path = self._first_path(state, guess, gamma, random_starts, rng or np.random.default_rng(0))
        for _ in range(iterations if math.isfinite(path.cost) else 0):
            earlier, path = path, self._improved(path, gamma)
            if earlier.cost - path.cost <= _LEAST_GAIN * abs(earlier.cost):
                break
        return path.actions, -path.cost

    def _first_path(
        self,
        state: np.ndarray,
        guess: np.ndarray | None,
        gamma: float,
        random_starts: int,
        rng: np.random.Generator,
    ) -> _Path:
        shape = (self._horizon, len(_STEP_SIZES), len(self._centre))
        count = math.ceil((1 + random_starts) / shape[1]) * shape[1]
        noise = np.tensordot(self._filter, rng.standard_normal((shape[0], count, shape[2])), 1)
        starts = self._centre + self._half_width * noise
        starts[:, random_starts:] = self._centre if guess is None else guess[:, None]
        still = _Path(0.0, np.stack([state] * shape[0]), np.zeros(shape[::2]), np.zeros(shape[0]))
        gains = np.zeros((shape[0], shape[2], len(state)))
        groups = np.split(starts[:, ::-1], count // shape[1], axis=1)  # The guess wins a tie.
        return min((self._best(still, each, gains, gamma) for each in groups), key=lambda p: p.cost)

    def _improved(self, path: _Path, gamma: float) -> _Path:
        """A cheaper path, or else the same one. A step that fails is tried again, more damped."""
        parts = self._expand({"states": path.states, "actions": path.actions})
        reached = np.cumprod(np.append(1.0, gamma * (1 - path.ends[:-1])))
        F, C, c = (np.nan_to_num(parts[k].astype(float), posinf=0, neginf=0) for k in "FCc")
        # Dropping negative curvature makes each step of the backward pass a convex problem.
        curvatures, axes = np.linalg.eigh((C + C.transpose(0, 2, 1)) / 2)
        C = (axes * np.maximum(curvatures, 0)[:, None]) @ axes.transpose(0, 2, 1)
        problem = LinearQuadratic(
            F, np.zeros(path.states.shape), reached[:, None, None] * C, reached[:, None] * c
        )
        bounds = (self._low - path.actions.astype(float), self._high - path.actions.astype(float))
        for damping in _DAMPINGS:
            with contextlib.suppress(np.linalg.LinAlgError):
                gains, step = feedback_laws(problem, bounds, damping, self._half_width.max())
                trial = self._best(path, _STEP_SIZES[:, None] * step[:, None], gains, gamma)
                if trial.cost <= path.cost:
                    return trial
        return path

    def _best(self, around: _Path, offsets: np.ndarray, gains: np.ndarray, gamma: float) -> _Path:
        fed = {"state": around.states[0], "states": around.states, "actions": around.actions}
        with np.errstate(over="ignore"):
            tried = self._try({**fed, "offsets": offsets, "gains": gains, "gamma": gamma})
        costs = np.where(np.isfinite(tried["returns"]), -tried["returns"], np.inf)
        best = costs.argmin()
        return _Path(float(costs[best]), *(tried[name][:, best] for name in _Path._fields[1:]))

    def _trials(self, x: Tensors) -> Tensors:
        def act(step: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
            now = {
                name: tf.gather(x[name], step) for name in ("states", "actions", "offsets", "gains")
            }
            feedback = tf.reduce_sum((states - now["states"])[:, None] * now["gains"], axis=2)
            return tf.clip_by_value(
                now["actions"] + now["offsets"] + feedback, self._low, self._high
            )

        starts = tf.tile(x["state"][None], [len(_STEP_SIZES), 1])
        paths = self._world.roll_out(starts, self._horizon, act)
        rewards, ends = self._world.outcomes(paths)
        returns = path_returns(rewards, ends, x["gamma"])
        return {"returns": returns, "states": paths.states, "actions": paths.actions, "ends": ends}

    def _derivatives(self, x: Tensors) -> Tensors:
        world = self._world
        widths = [world.state_width, world.action_width]

        def dynamics(rows: tf.Tensor) -> tf.Tensor:
            return world.model.next_states(*tf.split(rows, widths, axis=1))

        def cost(rows: tf.Tensor) -> tf.Tensor:
            states, actions = tf.split(rows, widths, axis=1)
            return -world.rewards(states, actions, dynamics(rows))[:, None]

        def slopes(rows: tf.Tensor, delta: float | None) -> tf.Tensor:
            return row_jacobians(cost, rows, 1, delta)[:, 0]

        rows = tf.concat([x["states"], x["actions"]], axis=1)
        wide = self._delta and max(self._delta, _SMALLEST_SECOND_DELTA)
        return {
            "F": row_jacobians(dynamics, rows, widths[0], self._delta),
            "C": row_jacobians(lambda rows: slopes(rows, wide), rows, sum(widths), wide),
            "c": slopes(rows, self._delta),
        }
