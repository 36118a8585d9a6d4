"""How MPO draws actions from each kind of policy, and scores a new policy on them.

B is the number of states, and M of actions at each.
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from baconian.algo.maths import losses
from baconian.algo.policy import CategoricalMLPPolicy, MultivariateNormalMLPPolicy


class Candidates(NamedTuple):
    """Actions of the target policy, with their `values` and `log_priors`, both [B, M]."""

    values: tf.Tensor
    log_priors: tf.Tensor
    drawn: Any = ()
    """What else `score` needs."""

    @property
    def expected_values(self) -> tf.Tensor:
        return tf.reduce_sum(tf.exp(self.log_priors) * self.values, axis=1)


class Scores(NamedTuple):
    """Of the new policy: `log_likelihoods` [B, M], a KL [B] for each term, and `overshoots` [B]."""

    log_likelihoods: tf.Tensor
    kls: list[tf.Tensor]
    overshoots: tf.Tensor


class SampledActions:
    """A Gaussian's mean and covariance learn apart, each beside the target's other half."""

    TERMS = ("kl_mean", "kl_cov")

    def __init__(
        self,
        policy: MultivariateNormalMLPPolicy,
        target: MultivariateNormalMLPPolicy,
        critic: Any,
        count: int,
    ) -> None:
        self._policy, self._target, self._critic, self._count = policy, target, critic, count

    def candidates(
        self, states: tf.Tensor, allowed: tf.Tensor | None, key: tf.Tensor
    ) -> Candidates:
        old = self._target.gaussian(states)
        actions = old.sample(self._count, key)  # [B, M, A]
        low, high = self._policy.box.flat_bounds
        # The critic knows only the clipped actions that the environment got.
        taken = tf.clip_by_value(tf.reshape(actions, [-1, actions.shape[2]]), low, high)
        repeated = tf.reshape(tf.tile(states, [1, self._count]), [-1, states.shape[1]])
        values = tf.reshape(self._critic(repeated, taken), [-1, self._count])
        return Candidates(values, tf.zeros_like(values) - math.log(self._count), (old, actions))

    def score(self, states: tf.Tensor, candidates: Candidates) -> Scores:
        (old, actions), new = candidates.drawn, self._policy.gaussian(states)
        halves = old._replace(mean=new.mean), old._replace(factor=new.factor)
        return Scores(
            tf.add_n([half.log_prob(actions) for half in halves]),
            [old.kl_to_mean(new.mean), old.kl_to_factor(new.factor)],
            losses.overshoot(new.mean, self._policy.box),
        )


class AllActions:
    """Discrete actions are all tried, so their expectations are exact.

    A policy overshoots by as much as its log-probabilities fall below that of `floor`.
    """

    TERMS = ("kl",)

    def __init__(
        self, policy: CategoricalMLPPolicy, target: CategoricalMLPPolicy, critic: Any, floor: float
    ) -> None:
        self._policy, self._target, self._critic = policy, target, critic
        self._log_floor = math.log(floor) if floor else -math.inf

    def candidates(
        self, states: tf.Tensor, allowed: tf.Tensor | None, key: tf.Tensor
    ) -> Candidates:
        log_priors = tf.nn.log_softmax(self._target.outputs(states, allowed))
        values = self._critic.action_values(states)
        if allowed is not None:  # A forbidden action's value is never learned, and may be any.
            lowest = tf.reduce_min(tf.where(allowed, values, math.inf), axis=1, keepdims=True)
            values = tf.where(allowed, values, lowest)
        return Candidates(values, log_priors, () if allowed is None else (allowed,))

    def score(self, states: tf.Tensor, candidates: Candidates) -> Scores:
        old, masks = candidates.log_priors, candidates.drawn
        new = tf.nn.log_softmax(self._policy.outputs(states, *masks))
        kls = tf.reduce_sum(tf.exp(old) * (old - new), axis=1)
        shortfalls = tf.nn.relu(self._log_floor - (tf.where(*masks, new, 0.0) if masks else new))
        return Scores(new, [kls], 0.5 * tf.reduce_sum(tf.square(shortfalls), axis=1))
