"""A Gaussian mixture over steps [state; action; new state], as a prior for linear fits.

N is the number of steps, D their width, and K the number of clusters.
"""

import math
from typing import Any

import numpy as np
from scipy.special import logsumexp

from baconian.algo.dynamics.regressor import standard_scale
from baconian.algo.dynamics.steps import StepRows
from baconian.common.checks import whole_number
from baconian.common.error import NotInitializedError
from baconian.common.samples import Samples
from baconian.common.seeding import RandomStream
from baconian.common.state import GrowingArrays, Parts, Role, Stateful
from baconian.core.blueprint import Rebuildable
from baconian.core.env import EnvSpec
from baconian.core.scope import current_scope

_MOST_ROUNDS = 100
_LEAST_GAIN = 1e-4
_RIDGE = 1e-6


class GaussianMixtureDynamicsPrior(Stateful, Rebuildable):
    """The prior of Levine and Abbeel (2014), which counts as `strength` steps of data.

    With `warmstart`, an update that keeps the number of clusters starts from the last ones.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        batch_data: Samples | None = None,
        *,
        warmstart: bool = True,
        min_samples_per_cluster: int = 40,
        max_clusters: int = 20,
        strength: float = 1,
        name: str = "gp_dynamics_model",
    ) -> None:
        self.env_spec, self.name, self.strength = env_spec, name, strength
        self.max_clusters = whole_number("max_clusters", max_clusters, minimum=2)
        self._cluster_size = whole_number("min_samples_per_cluster", min_samples_per_cluster, 1)
        self._first_data, self._starts_warm = batch_data, warmstart
        self._draws = RandomStream(current_scope().next_seed("mixture prior"))
        width = 2 * env_spec.flat_obs_dim + env_spec.flat_action_dim
        self.fewest_steps = 2 * width
        self.weights, self.means = np.zeros(0), np.zeros((0, width))
        self.covariances = np.zeros((0, width, width))

    def init(self) -> None:
        if self._first_data is not None:
            self.update(self._first_data)

    def update(self, batch_data: Samples) -> None:
        """Fits the mixture by expectation-maximisation."""
        points = StepRows.to_fit(batch_data, self.env_spec, "The prior", self.fewest_steps).whole
        count = min(max(len(points) // self._cluster_size, 2), self.max_clusters)
        divisor = standard_scale(points)[1]
        if self._starts_warm and count == len(self.weights):
            shares, _ = self.responsibilities(points)
        else:
            centres = self._draws.rng.choice(points, count, replace=False)
            distances = [(((points - centre) / divisor) ** 2).sum(axis=1) for centre in centres]
            shares = np.eye(count)[np.argmin(distances, axis=0)]
        likelihood = -math.inf
        for _ in range(_MOST_ROUNDS):
            self._maximise(points, shares, np.diag(_RIDGE * divisor**2))
            earlier, (shares, likelihood) = likelihood, self.responsibilities(points)
            if likelihood - earlier < _LEAST_GAIN:
                break

    def eval(self, batch_data: Samples) -> tuple[np.ndarray, np.ndarray, float, float]:
        """The normal-inverse-Wishart prior (mu0 [D], Phi [D, D], m, n0) for steps like these."""
        return self.prior_for(StepRows.to_fit(batch_data, self.env_spec, "The prior").whole)

    def prior_for(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
        weights = self.responsibilities(points)[0].mean(axis=0)
        mean = weights @ self.means
        offsets = self.means - mean
        spreads = self.covariances + offsets[:, :, None] * offsets[:, None, :]
        return mean, self.strength * np.tensordot(weights, spreads, 1), self.strength, self.strength

    def responsibilities(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        """Each cluster's share [N, K] in each point, and the points' mean log-likelihood."""
        if not len(self.weights):
            raise NotInitializedError("The prior has no clusters yet: call update() first.")
        whiteners, log_scales = whitening(self.covariances)
        whitened = (points - self.means[:, None]) @ whiteners
        joint = np.log(self.weights) + log_scales - 0.5 * (whitened**2).sum(axis=2).T
        totals = logsumexp(joint, axis=1, keepdims=True)
        return np.exp(joint - totals), float(totals.mean())

    def constructor_arguments(self) -> dict[str, Any]:
        return super().constructor_arguments() | {"batch_data": None, "epsilon": 0.0}

    def declare_state(self) -> Parts:
        clusters = GrowingArrays(self, Role.MODEL, "weights", "means", "covariances")
        return {"clusters": clusters, "draws": self._draws}

    def _maximise(self, points: np.ndarray, shares: np.ndarray, ridge: np.ndarray) -> None:
        shares = shares + 1e-12  # An empty cluster becomes the broad one, in place of 0 / 0.
        sizes = shares.sum(axis=0)
        self.weights, self.means = sizes / sizes.sum(), shares.T @ points / sizes[:, None]
        offsets = points - self.means[:, None]  # [K, N, D]
        scatter = (shares.T[:, :, None] * offsets).transpose(0, 2, 1) @ offsets
        self.covariances = scatter / sizes[:, None, None] + ridge


def whitening(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For [K, D, D]: matrices W that make `offsets @ W` standard, and the logarithms of det W."""
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1)
    return whiteners, np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1)
