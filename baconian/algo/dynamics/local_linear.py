"""Many linear fits, each to a few steps under a mixture prior. G is their number, I = O + A."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.linear import LinearModel
from baconian.algo.dynamics.mixture_prior import GaussianMixtureDynamicsPrior, whitening
from baconian.algo.dynamics.model import LocalDynamicsModel, TrainableDynamicsModel
from baconian.algo.dynamics.steps import StepRows
from baconian.common.checks import typechecked, whole_number
from baconian.common.error import InappropriateParameterSetting, MemoryBufferLessThanBatchSizeError
from baconian.common.recorded.subsets import places_in_episodes
from baconian.common.samples import Samples
from baconian.common.state import Parts
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.tf.variables import assign, get_variable

_UNUSED = -1e30


class LocalLinearDynamicsModel(LinearModel, LocalDynamicsModel, TrainableDynamicsModel):
    """A linear fit for each of an episode's first `horizon` steps, or else for each cluster.

    LQR takes fits by time in their order. A prediction knows no time, so it comes from the fit
    whose data makes the state and the action likeliest.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        horizon: int | None = None,
        prior: GaussianMixtureDynamicsPrior | None = None,
        name: str = "local_linear_model",
    ) -> None:
        super().__init__(env_spec, name=name)
        self.horizon = None if horizon is None else whole_number("horizon", horizon, minimum=1)
        self.prior = prior or GaussianMixtureDynamicsPrior(env_spec)
        fits, width = self.horizon or self.prior.max_clusters, self._input_width
        self._blank = {
            "maps": np.stack([self._standing_still()] * fits),
            "centres": np.zeros((fits, width), np.float32),
            "whiteners": np.zeros((fits, width, width), np.float32),
            "log_scales": np.full(fits, _UNUSED, np.float32),
        }
        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._fits = {key: get_variable(key, v, False) for key, v in self._blank.items()}
        self.parameters.set_tf_var_list(list(self._fits.values()))

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        fits, inputs = self._fits, self._inputs(states, actions)
        whitened = tf.matmul(inputs - fits["centres"][:, None], fits["whiteners"])  # [G, B, I]
        likelihoods = fits["log_scales"][:, None] - 0.5 * tf.reduce_sum(whitened**2, axis=2)
        maps = tf.gather(tf.identity(fits["maps"]), tf.argmax(likelihoods))  # [B, O, I + 1]
        return self._clipped(tf.reduce_sum(maps[..., :-1] * inputs[:, None], 2) + maps[..., -1])

    def linear_steps(self, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        if horizon > (self.horizon or 0):
            raise InappropriateParameterSetting(
                f"LQR over {horizon} steps needs {self.name} to have a horizon of that or more."
            )
        maps = self.workspace.session.run(self._fits["maps"])[:horizon].astype(float)
        return maps[..., :-1], maps[..., -1]

    @record_return_decorator(which_recorder="self")
    def train(self, batch_data: Samples, **_: Any) -> dict[str, float]:
        """Fits the prior to all of `batch_data`, and then each linear model to its own steps."""
        steps = StepRows.to_fit(batch_data, self.env_spec, self.name, self.prior.fewest_steps)
        times = places_in_episodes(~np.roll(steps.continues, 1))
        if self.horizon and times.max() < self.horizon - 1:
            raise MemoryBufferLessThanBatchSizeError(
                f"{self.name} has too little data: it needs an episode of {self.horizon} steps."
            )
        self.prior.update(batch_data)
        points = steps.whole
        groups = times if self.horizon else self.prior.responsibilities(points)[0].argmax(axis=1)
        fits = {key: value.copy() for key, value in self._blank.items()}
        for group in np.unique(groups[groups < len(fits["maps"])]):
            for key, value in zip(fits, self._fit(points[groups == group]), strict=True):
                fits[key][group] = value
        assign(self.workspace.session, list(self._fits.values()), list(fits.values()))
        return {"clusters": len(self.prior.weights)}

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "prior": self.prior}

    def _fit(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """One entry of each of `_fits`: the new state given the input, under the posterior."""
        prior_mean, scatter, mean_strength, strength = self.prior.prior_for(points)
        count, width = len(points), self._input_width
        offsets, shift = points - points.mean(axis=0), points.mean(axis=0) - prior_mean
        pull = count * mean_strength / (count + mean_strength)
        covariance = (scatter + offsets.T @ offsets + pull * np.outer(shift, shift)) / (
            count + strength
        )
        mean = prior_mean + shift * count / (count + mean_strength)
        slopes = np.linalg.solve(covariance[:width, :width], covariance[:width, width:]).T
        both = np.column_stack([slopes, mean[width:] - slopes @ mean[:width]])
        (whitener,), (log_scale,) = whitening(covariance[None, :width, :width])
        return both, mean[:width], whitener, log_scale + np.log(count)
