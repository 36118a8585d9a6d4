"""The backward pass that LQR and iLQR share, in NumPy. H is the horizon, and D = O + A."""

from typing import NamedTuple

import numpy as np
import scipy.optimize


class LinearQuadratic(NamedTuple):
    """For z = [state; action] at step t: next state F[t] z + f[t], and cost zᵀC[t]z/2 + zᵀc[t].

    F is [H, O, D], f [H, O], C [H, D, D] and c [H, D].
    """

    F: np.ndarray
    f: np.ndarray
    C: np.ndarray
    c: np.ndarray


def feedback_laws(
    problem: LinearQuadratic,
    bounds: tuple[np.ndarray, np.ndarray] | None = None,
    damping: float = 0.0,
    reach: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """K [H, A, O] and k [H, A], such that the best action at step t is K[t] state + k[t].

    `bounds`, both [H, A], limit k, and an action on one gets no feedback (Tassa et al., 2014).
    `damping` shortens the steps. It adds that share of the actions' mean curvature to each, or
    where the cost is flat, enough to keep a step within `reach` / `damping`.
    """
    horizon, states, width = problem.F.shape
    gains = np.zeros((horizon, width - states, states))
    offsets = np.zeros((horizon, width - states))
    V, v = np.zeros((states, states)), np.zeros(states)  # The cost to go is sᵀVs/2 + sᵀv.
    identity = np.eye(width - states)
    for t in reversed(range(horizon)):
        F, f, C, c = (part[t] for part in problem)
        Q, q = C + F.T @ V @ F, c + F.T @ (V @ f + v)
        Q_aa, Q_as, q_a = Q[states:, states:], Q[states:, :states], q[states:]
        added = damping and damping * max(Q_aa.trace() / len(q_a), np.abs(q_a).max() / reach)
        curvature = Q_aa + (added + 1e-12) * identity
        solution = -np.linalg.solve(curvature, np.column_stack([Q_as, q_a]))
        K, k = solution[:, :-1], solution[:, -1]
        if bounds is not None and ((k < bounds[0][t]) | (k > bounds[1][t])).any():
            k, is_free = _minimum_in_box(curvature, q_a, k, bounds[0][t], bounds[1][t])
            K = np.zeros_like(K)
            if is_free.any():
                K[is_free] = -np.linalg.solve(curvature[is_free][:, is_free], Q_as[is_free])
        gains[t], offsets[t] = K, k
        closed_loop = np.vstack([np.eye(states), K])
        V = closed_loop.T @ Q @ closed_loop
        V, v = (V + V.T) / 2, closed_loop.T @ (q + Q[:, states:] @ k)
    return gains, offsets


def _minimum_in_box(
    curvature: np.ndarray, slope: np.ndarray, free: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A convex quadratic's minimum, given its `free` one outside, and which entries are inside."""
    point = np.clip(free, low, high)
    gradient = curvature @ point + slope
    if not (((point == low) & (gradient >= 0)) | ((point == high) & (gradient <= 0))).all():
        root = np.linalg.cholesky(curvature)
        bounds = (low, np.maximum(high, np.nextafter(low, np.inf)))
        point = scipy.optimize.lsq_linear(root.T, -np.linalg.solve(root, slope), bounds, "bvls").x
    return point, (point > low) & (point < high)
