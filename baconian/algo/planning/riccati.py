"""The backward pass that LQR and iLQR share, on float64 tensors. H is the horizon, D = O + A."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.tf.loops import repeat

_MOST_NEWTON_STEPS = 50
_NEWTON_STEP_SIZES = np.append(0.5 ** np.arange(16), 0)[:, None]


def feedback_laws(
    F: tf.Tensor,
    f: tf.Tensor,
    C: tf.Tensor,
    c: tf.Tensor,
    low: tf.Tensor,
    high: tf.Tensor,
    damping: Any = 0.0,
    reach: float = 1.0,
) -> tf.Tensor:
    """[H, A, O + 1]: K and k side by side, such that the best action at t is K[t] state + k[t].

    For z = [state; action] at step t, the next state is F[t] z + f[t] and the cost is
    zᵀC[t]z/2 + zᵀc[t]. F is [H, O, D], f [H, O], C [H, D, D] and c [H, D].

    `low` and `high`, both [H, A], limit k, and an action on one gets no feedback (Tassa et al.,
    2014). `damping` shortens the steps. It adds that share of the actions' mean curvature to each,
    or where the cost is flat, enough to keep a step within `reach` / `damping`.
    """
    times, states = tf.linalg.matvec, tf.shape(f)[1]

    def earlier(later: tuple[tf.Tensor, ...], step: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
        (V, v, _), (F, f, C, c, low, high) = later, step  # The cost to go is sᵀVs/2 + sᵀv.
        Q = C + tf.matmul(F, V @ F, transpose_a=True)
        q = c + times(F, times(V, f) + v, transpose_a=True)
        Q_aa, Q_as, q_a = Q[states:, states:], Q[states:, :states], q[states:]
        size = tf.maximum(tf.reduce_mean(tf.linalg.diag_part(Q_aa)), _largest(q_a) / reach)
        curvature = Q_aa + tf.linalg.diag(tf.ones_like(q_a) * (damping * size + 1e-12))
        K, k = _law_in_box(curvature, Q_as, q_a, low, high)
        closed_loop = tf.concat([tf.eye(states, dtype=tf.float64), K], axis=0)
        V = tf.matmul(closed_loop, Q @ closed_loop, transpose_a=True)
        v = times(closed_loop, q + times(Q[:, states:], k), transpose_a=True)
        now = ((V + tf.transpose(V)) / 2, v, tf.concat([K, k[:, None]], axis=1))
        return tuple(tf.ensure_shape(new, old.shape) for new, old in zip(now, later, strict=True))

    no_law = tf.zeros([tf.shape(low)[1], states + 1], tf.float64)
    at_the_end = (tf.zeros([states, states], tf.float64), tf.zeros_like(f[0]), no_law)
    steps = (F, f, C, c, low, high)
    return tf.scan(earlier, steps, at_the_end, parallel_iterations=1, reverse=True)[2]


def _law_in_box(
    curvature: tf.Tensor, coupling: tf.Tensor, slope: tf.Tensor, low: tf.Tensor, high: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """A convex quadratic's gain on the state, and its minimum, by projected Newton steps."""

    def improve(_: tf.Tensor, last: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
        point = last[1]
        gradient = tf.linalg.matvec(curvature, point) + slope
        is_held = ((point <= low) & (gradient >= 0)) | ((point >= high) & (gradient <= 0))
        free = tf.cast(~is_held, tf.float64)
        root = tf.linalg.cholesky(free * curvature * free[:, None] + tf.linalg.diag(1 - free))
        sides = free[:, None] * tf.concat([coupling, gradient[:, None]], axis=1)
        solved = -tf.linalg.cholesky_solve(root, sides)
        trials = tf.clip_by_value(point + _NEWTON_STEP_SIZES * solved[:, -1], low, high)
        costs = tf.reduce_sum(trials * (trials @ curvature / 2 + slope), axis=1)
        gains = costs[-1] - tf.reduce_min(costs) > 1e-12 * tf.abs(costs[-1])
        best = tf.where(gains, tf.gather(trials, tf.argmin(costs)), point)
        now = (solved[:, :-1], best, ~gains)
        return tuple(tf.ensure_shape(new, old.shape) for new, old in zip(now, last, strict=True))

    start = (tf.zeros_like(coupling), tf.clip_by_value(tf.zeros_like(slope), low, high), False)
    start = tuple(map(tf.convert_to_tensor, start))
    _, (gain, minimum, _) = repeat(_MOST_NEWTON_STEPS, improve, start, until=lambda last: last[2])
    return gain, minimum


def _largest(vector: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(tf.abs(vector))
