"""One whole PPO update as a function of tensors.

N is the padded number of samples, B a minibatch's, O the flat observation size and K the action's.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from baconian.algo.encoders import Encoders
from baconian.algo.maths import losses, returns
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.config.dict_config import DictConfig
from baconian.tf.calls import Tensors
from baconian.tf.loops import for_each_minibatch, repeat, row_mask
from baconian.tf.optimizers import Adam, clip_by_global_norm, gradients_of

_KL_STOP_FACTOR = 4


class PPOUpdate:
    """Estimates advantages, improves the policy, then fits the value function."""

    def __init__(
        self,
        policy: StochasticMLPPolicy,
        old_policy: StochasticMLPPolicy,
        value_func: MLPVValueFunc,
        encoders: Encoders,
        config: DictConfig,
    ) -> None:
        self._policy, self._old_policy, self._value_func = policy, old_policy, value_func
        self._encoders, self._config = encoders, config
        self.clips = config("clipping_range") is not None
        self.controls_kl = config("kl_control") or not self.clips
        policy_weights = [*policy.variables, *encoders.policy.variables]
        value_weights = [*value_func.variables, *encoders.value.variables]
        self._policy_adam = Adam("policy_adam", policy_weights, config("adam_epsilon"))
        self._value_adam = Adam("value_adam", value_weights, config("adam_epsilon"))
        self.variables = [*self._policy_adam.variables, *self._value_adam.variables]

    def __call__(self, x: Tensors) -> Tensors:
        weights = _mean_weights(x["states"], x["count"])  # [N]
        values, next_values = self._values(x["states"]), self._values(x["next_states"])
        steps = (x["rewards"], x["gamma"] * (1 - x["terminated"]), x["continues"])
        advantages = returns.generalised_advantages(*steps, values, next_values, x["lam"])
        if self._config("value_target") == "lambda":
            targets = advantages + values
        else:
            targets = returns.discounted_returns(*steps, next_values)

        policy_key, value_key = tf.unstack(tf.random.split(x["key"], alg="philox"))
        advantages = losses.standardise(advantages, weights) * row_mask(weights, x["count"])
        policy_results = self._improve_policy(x, advantages, weights, policy_key)
        value_loss = self._fit_values(x, targets, value_key)
        fitted = self._values(x["states"])
        return {
            **policy_results,
            "value_func_loss": value_loss,
            "value_func_policy_exp_var": losses.explained_variance(fitted, targets, weights),
            "value_func_policy_old_exp_var": losses.explained_variance(values, targets, weights),
            "value_targets": targets,
        }

    def _values(self, states: tf.Tensor) -> tf.Tensor:
        return self._value_func(self._encoders.value(states))

    def _distribution(self, states: tf.Tensor) -> Distribution:
        return self._policy.distribution(self._encoders.policy(states))

    def _improve_policy(
        self, x: Tensors, advantages: tf.Tensor, weights: tf.Tensor, key: tf.Tensor
    ) -> Tensors:
        policy, states = self._policy, x["states"]
        for old_weight, weight in zip(self._old_policy.variables, policy.variables, strict=True):
            old_weight.assign(weight)
        old_features = self._encoders.policy(states)  # These spare the encoder an old copy.
        old = self._old_policy.distribution(old_features)
        data: tuple[tf.Tensor, ...] = (
            states,
            x["actions"],
            advantages,
            policy.log_likelihood(old, x["actions"]),
        )
        data = data if self.clips else (*data, old_features)
        rate = x["policy_lr"] * x["lr_multiplier"] * x["lr_fraction"]
        step = _descent(x, self._policy_loss, self._policy_adam, rate)

        def mean_kl(new: Distribution) -> tf.Tensor:
            return losses.weighted_mean(old.kl_divergence(new), weights)

        def epoch(index: tf.Tensor, state: Tensors) -> Tensors:
            shuffle = tf.random.fold_in(key, index, alg="philox")
            loss = for_each_minibatch(step, data, x["count"], self._config("batch_size"), shuffle)
            kl = mean_kl(self._distribution(states)) if self.controls_kl else state["kl"]
            return {"loss_sum": state["loss_sum"] + loss, "kl": kl}

        epochs, last = repeat(
            x["policy_train_iter"],
            epoch,
            {"loss_sum": tf.constant(0.0), "kl": tf.constant(0.0)},
            until=lambda state: state["kl"] > _KL_STOP_FACTOR * x["kl_target"],
        )
        new = self._distribution(states)
        return {
            "policy_average_loss": last["loss_sum"] / tf.cast(tf.maximum(epochs, 1), tf.float32),
            "policy_average_kl": mean_kl(new),
            "policy_average_entropy": losses.weighted_mean(new.entropy(), weights),
            "policy_total_train_epoch": epochs,
        }

    def _policy_loss(self, x: Tensors, batch: Any, weights: tf.Tensor) -> tf.Tensor:
        states, actions, advantages, old_log_likelihoods, *old_features = batch
        new = self._distribution(states)
        log_ratios = self._policy.log_likelihood(new, actions) - old_log_likelihoods
        ratios = tf.exp(tf.where(weights > 0, log_ratios, 0.0))  # Padding must not overflow.
        if self.clips:
            below, above = tf.unstack(x["clipping_range"])
            surrogate = losses.clipped_surrogate_loss(ratios, advantages, below, above)
            loss = losses.weighted_mean(surrogate, weights)
        else:
            old = self._old_policy.distribution(*old_features)
            kl = losses.weighted_mean(old.kl_divergence(new), weights)
            loss = -losses.weighted_mean(ratios * advantages, weights)
            loss += losses.kl_penalty(kl, x["beta"], x["eta"], x["kl_target"])
        loss -= x["entropy_coef"] * losses.weighted_mean(new.entropy(), weights)
        loss += self._encoders.policy.regularisation(states, weights)
        return loss + self._policy.regularisation()

    def _fit_values(self, x: Tensors, targets: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Fits `value_states`, whose newest rows take their targets from this update."""
        is_new = x["value_sources"] >= 0
        new_targets = tf.gather(targets, tf.maximum(x["value_sources"], 0))
        data = (x["value_states"], tf.where(is_new, new_targets, x["value_old_targets"]))
        batch_size = self._config("value_func_train_batch_size") or self._config("batch_size")
        step = _descent(
            x, self._value_loss, self._value_adam, x["value_func_lr"] * x["lr_fraction"]
        )

        def epoch(index: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
            shuffle = tf.random.fold_in(key, index, alg="philox")
            return for_each_minibatch(step, data, x["value_count"], batch_size, shuffle)

        return repeat(x["value_func_train_iter"], epoch, tf.constant(0.0))[1]

    def _value_loss(self, x: Tensors, batch: Any, weights: tf.Tensor) -> tf.Tensor:
        states, targets = batch
        errors = tf.square(self._values(states) - targets)
        loss = losses.weighted_mean(errors, weights) + self._value_func.regularisation()
        return loss + self._encoders.value.regularisation(states, weights)


def _descent(
    x: Tensors,
    loss_of: Callable[[Tensors, Any, tf.Tensor], tf.Tensor],
    optimizer: Adam,
    rate: tf.Tensor,
) -> Callable[[Any, tf.Tensor], tf.Tensor]:
    def step(batch: Any, weights: tf.Tensor) -> tf.Tensor:
        loss, gradients = gradients_of(lambda: loss_of(x, batch, weights), optimizer.weights)
        optimizer.apply(clip_by_global_norm(gradients, x["max_grad_norm"]), rate)
        return loss

    return step


def _mean_weights(rows: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return row_mask(rows, count) / tf.cast(count, tf.float32)
