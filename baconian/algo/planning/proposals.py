"""The distributions that a sampling planner draws paths from, and refits to the good ones.

A path is H steps of A numbers, and N paths are a tensor [H, N, A]. A plan is any nest of tensors.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.spaces import Box, Space
from baconian.tf import draws


class Proposal:
    def __init__(self, horizon: int, low: np.ndarray, high: np.ndarray) -> None:
        self.horizon, self.low, self.high = horizon, low.astype("f"), high.astype("f")

    def uniform(self, count: int, key: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def first_plan(self, guess: tf.Tensor, deviation: tf.Tensor) -> Any:
        """A broad plan around the path `guess` [H, A]."""
        raise NotImplementedError

    def draw(self, plan: Any, count: int, key: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def fitted(self, plan: Any, paths: tf.Tensor, weights: tf.Tensor, narrows: bool) -> Any:
        """The plan of `paths` under `weights` [N]. Unless it `narrows`, it stays as broad."""
        raise NotImplementedError

    def likeliest(self, plan: Any) -> tf.Tensor:
        """[H, A]."""
        raise NotImplementedError

    def _uniform_shares(self, count: int, key: tf.Tensor) -> tf.Tensor:
        return draws.planning_uniform([self.horizon, count, len(self.low)], key)


class GaussianProposal(Proposal):
    """For a bounded Box. The noise's power falls with frequency to the power `exponent`."""

    def __init__(self, horizon: int, space: Box, exponent: float) -> None:
        super().__init__(horizon, space.low.ravel(), space.high.ravel())
        self._filter = colouring(horizon, exponent).astype("f") if exponent else None

    def uniform(self, count: int, key: tf.Tensor) -> tf.Tensor:
        return self.low + (self.high - self.low) * self._uniform_shares(count, key)

    def first_plan(self, guess: tf.Tensor, deviation: tf.Tensor) -> Any:
        return guess, tf.broadcast_to(deviation * (self.high - self.low) / 2, guess.shape)

    def draw(self, plan: Any, count: int, key: tf.Tensor) -> tf.Tensor:
        mean, deviation = plan
        noise = draws.planning_normal([self.horizon, count * len(self.low)], key)
        noise = noise if self._filter is None else tf.matmul(self._filter, noise)
        paths = mean[:, None] + deviation[:, None] * tf.reshape(noise, [self.horizon, count, -1])
        return tf.clip_by_value(paths, self.low, self.high)

    def fitted(self, plan: Any, paths: tf.Tensor, weights: tf.Tensor, narrows: bool) -> Any:
        mean = tf.reduce_sum(weights[:, None] * paths, axis=1)
        variance = tf.reduce_sum(weights[:, None] * (paths - mean[:, None]) ** 2, axis=1)
        return mean, tf.sqrt(variance) if narrows else plan[1]

    def likeliest(self, plan: Any) -> tf.Tensor:
        return plan[0]


class CategoricalProposal(Proposal):
    """For choices. Its plan holds their probabilities [H, A, C], for the widest choice's C."""

    def uniform(self, count: int, key: tf.Tensor) -> tf.Tensor:
        choices = tf.floor((self.high - self.low + 1) * self._uniform_shares(count, key))
        return tf.minimum(self.low + choices, self.high)

    def first_plan(self, guess: tf.Tensor, deviation: tf.Tensor) -> Any:
        sizes = (self.high - self.low + 1)[:, None]
        return tf.constant(
            np.stack([(np.arange(sizes.max()) < sizes) / sizes] * self.horizon), "float32"
        )

    def draw(self, plan: Any, count: int, key: tf.Tensor) -> tf.Tensor:
        is_beyond = self._uniform_shares(count, key)[..., None] >= tf.cumsum(plan, axis=2)[:, None]
        return tf.minimum(self.low + tf.reduce_sum(tf.cast(is_beyond, tf.float32), 3), self.high)

    def fitted(self, plan: Any, paths: tf.Tensor, weights: tf.Tensor, narrows: bool) -> Any:
        one_hot = tf.one_hot(tf.cast(paths - self.low, tf.int32), plan.shape[2])
        return tf.reduce_sum(weights[:, None, None] * one_hot, axis=1)

    def likeliest(self, plan: Any) -> tf.Tensor:
        return self.low + tf.cast(tf.argmax(plan, axis=2), tf.float32)


def proposal_for(space: Space, horizon: int, exponent: float) -> Proposal:
    if isinstance(space, Box):
        return GaussianProposal(horizon, space, exponent)
    assert space.options is not None
    firsts, sizes = space.options
    return CategoricalProposal(horizon, firsts, firsts + sizes - 1)


def colouring(length: int, exponent: float) -> np.ndarray:
    """The matrix that gives white noise a spectrum of 1 / f ** exponent, at the same variance."""
    # The mean counts as the slowest wave.
    frequencies = np.maximum(np.arange(length // 2 + 1), 1.0)
    response = np.fft.irfft(frequencies ** (-exponent / 2), length)
    steps = np.arange(length)
    return response[steps[:, None] - steps] / np.linalg.norm(response)
