"""A search through a model of latents, as TD-MPC2 makes it."""

from types import MappingProxyType
from typing import Any, Protocol

import tensorflow as tf

from baconian.algo.dynamics.world import path_returns
from baconian.algo.planning.search import SampledSearch
from baconian.common.error import InappropriateParameterSetting
from baconian.common.spaces import Box
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import Tensors


class LatentModel(Protocol):
    """Functions of N latents [N, L], and of actions [N, A]."""

    def next_latents(self, latents: tf.Tensor, actions: tf.Tensor) -> tf.Tensor: ...

    def outcomes(self, latents: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[N] each: the reward, and the chance that the step ends its episode."""

    def propose(self, latents: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Actions that a policy draws."""

    def final_values(self, latents: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """[N]: the return from there on."""


class LatentSearch(SampledSearch):
    """The MPPI of Hansen et al. (2024): short paths in `model`, each of which ends in a value.

    The policy's own paths join every round. The first action gets noise, of the last plan's
    deviation times the setting `action_noise`.
    """

    SETTINGS = MappingProxyType(
        dict.fromkeys(("gamma", "deviation", "min_deviation", "temperature"), tf.float32)
        | {"action_noise": tf.float32, "iterations": tf.int32}
    )

    def __init__(self, model: LatentModel, space: Box, config: DictConfig) -> None:
        super().__init__(space, config, "elite-mppi", config("xla"))
        self._model, self._proposed = model, config("policy_paths")
        self._half_width = space.centre_and_half_width[1]
        if self._proposed >= self._count:
            raise InappropriateParameterSetting("policy_paths must be below paths.")

    def greedy_keys(self, states: tf.Tensor) -> tf.Tensor:
        """All alike, since the last bits of a latent depend on the batch that it was encoded in."""
        return tf.zeros([tf.shape(states)[0], 2], tf.int32)

    def _search(self, x: Tensors) -> Tensors:
        # The rounds shift the key upwards.
        noise_key, policy_key = draws.shifted(x["key"], -1), draws.shifted(x["key"], -2)
        x = {**x, "smoothing": tf.constant(0.0), "proposed": self._policy_paths(x, policy_key)}
        found, (_, deviation) = self._refined(x)
        noise = x["action_noise"] * deviation[:1] * draws.normal(deviation[:1].shape, noise_key)
        path = found["path"] + tf.pad(noise, [[0, self._horizon - 1], [0, 0]])
        return {**found, "path": tf.clip_by_value(path, self._proposal.low, self._proposal.high)}

    def _policy_paths(self, x: Tensors, key: tf.Tensor) -> tf.Tensor:
        latents = tf.tile(x["state"][None], [self._proposed, 1])
        steps = [self._model.propose(latents, key)]
        for step in range(1, self._horizon):
            latents = self._model.next_latents(latents, steps[-1])
            steps.append(self._model.propose(latents, draws.shifted(key, -step)))
        return tf.stack(steps)

    def _drawn(self, x: Tensors, plan: Any, index: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        drawn = self._proposal.draw(plan, self._count - self._proposed, key)
        return tf.concat([drawn, x["proposed"]], axis=1)

    def _returns(self, x: Tensors, paths: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        model, latents = self._model, [tf.tile(x["state"][None], [paths.shape[1], 1])]
        for actions in tf.unstack(paths):
            latents.append(model.next_latents(latents[-1], actions))
        outcomes = model.outcomes(
            tf.concat(latents[:-1], 0), tf.reshape(paths, [-1, paths.shape[2]])
        )
        rewards, ends = (tf.reshape(each, paths.shape[:2]) for each in outcomes)
        # The value counts as the reward of one more step.
        rewards = tf.concat([rewards, model.final_values(latents[-1], key)[None]], axis=0)
        return path_returns(rewards, tf.pad(ends, [[0, 1], [0, 0]]), x["gamma"])

    def _refitted(
        self, x: Tensors, plan: Any, paths: tf.Tensor, returns: tf.Tensor, elites: tf.Tensor
    ) -> Any:
        mean, deviation = super()._refitted(x, plan, paths, returns, elites)
        return mean, tf.maximum(deviation, x["min_deviation"] * self._half_width)
