"""The backward pass that LQR and iLQR share, on float64 tensors. H is the horizon, D = O + A."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.tf.loops import repeat

_MOST_CHANGES = 200  # of the actions that are held on a bound


class _Search(NamedTuple):
    """`sides` is 1 for an action that is held on its upper bound, -1 on its lower, and else 0."""

    gain: tf.Tensor
    point: tf.Tensor
    sides: tf.Tensor
    is_done: tf.Tensor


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
    """A convex quadratic's gain on the state, and its minimum, by the primal active-set method."""

    def advance(_: tf.Tensor, last: _Search) -> _Search:
        free = tf.cast(tf.equal(last.sides, 0), tf.float64)
        gradient = tf.linalg.matvec(curvature, last.point) + slope
        root = tf.linalg.cholesky(free * curvature * free[:, None] + tf.linalg.diag(1 - free))
        solved = -tf.linalg.cholesky_solve(
            root, free[:, None] * tf.concat([coupling, gradient[:, None]], axis=1)
        )
        step = solved[:, -1]
        # Go as far as the first bound in the way, and hold that action there.
        bound = tf.where(step > 0, high, low)
        never = tf.constant(np.inf, tf.float64)
        shares = tf.where(tf.equal(step, 0), never, (bound - last.point) / step)
        share = tf.minimum(tf.reduce_min(shares), 1)
        is_met = (shares <= share) & (share < 1)
        point = tf.where(is_met, bound, last.point + share * step)
        # With none in the way, let go of the action that pulls hardest from its bound.
        pulls = last.sides * (tf.linalg.matvec(curvature, point) + slope)
        is_let_go = (share >= 1) & (pulls > 0) & (pulls >= tf.reduce_max(pulls))
        sides = tf.where(is_met, tf.sign(step), last.sides * tf.cast(~is_let_go, tf.float64))
        now = (solved[:, :-1], point, sides, ~tf.reduce_any(is_met | is_let_go))
        return _Search(*(tf.ensure_shape(x, y.shape) for x, y in zip(now, last, strict=True)))

    point = tf.clip_by_value(tf.zeros_like(slope), low, high)
    sides = tf.cast(point >= high, tf.float64) - tf.cast((point <= low) & (low < high), tf.float64)
    start = _Search(tf.zeros_like(coupling), point, sides, tf.constant(False))
    _, found = repeat(_MOST_CHANGES, advance, start, until=lambda last: last.is_done)
    return found.gain, found.point


def _largest(vector: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(tf.abs(vector))
