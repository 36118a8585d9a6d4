"""One whole AWR update as a function of tensors.

N is the padded number of this worker's steps, `count` the real number, and `total` that of all the
workers. Every mean is over the total, so each worker's losses and gradients are terms of a sum.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from baconian.algo.encoders import Encoders
from baconian.algo.maths import losses, returns
from baconian.algo.policy import NormalDistributionMLPPolicy
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.exchange import Exchange
from baconian.tf.loops import repeat, row_mask
from baconian.tf.optimizers import Adam, Momentum, gradients_of

_DEVIATION_EPSILON = 1e-5  # in the rewards' own unit
_CRITIC_EPSILON = 2e-8  # Twice the usual one, as is the gradient of a square that is not halved.

Step = Callable[[Tensors, Any, tf.Tensor], tf.Tensor]
"""Takes the inputs, a minibatch and its rows' weights; descends once, and gives the loss."""


class AWRUpdate:
    """Fits the values to lambda-returns, and then the policy to actions weighted by advantage."""

    def __init__(
        self,
        policy: StochasticMLPPolicy,
        value_func: MLPVValueFunc,
        encoders: Encoders,
        config: DictConfig,
        exchange: Exchange,
    ) -> None:
        self._policy, self._value_func, self._exchange = policy, value_func, exchange
        self._encoders = encoders
        self._batch_size = config("batch_size") and exchange.share_of(config("batch_size"))
        # The networks' variables alone, which leaves a Gaussian's deviation fixed.
        self.weights = {
            "actor": [*policy.network.variables, *encoders.policy.variables],
            "critic": [*value_func.network.variables, *encoders.value.variables],
        }

        def optimizer(role: str, **adam_options: Any) -> Adam | Momentum:
            if config("optimizer") == "adam":
                return Adam(f"{role}_optimizer", self.weights[role], **adam_options)
            return Momentum(f"{role}_optimizer", self.weights[role])

        self._actor_optimizer = optimizer("actor")
        self._critic_optimizer = optimizer("critic", epsilon=_CRITIC_EPSILON)
        self.variables = [*self._actor_optimizer.variables, *self._critic_optimizer.variables]

    def __call__(self, x: Tensors) -> Tensors:
        data: tuple[tf.Tensor, ...] = (x["states"], self.targets(x))
        critic_loss = self._repeat(self.critic_step, x, data, x["critic_train_iter"], stream=0)
        emphases = self.emphases(x)
        data = (x["states"], x["actions"], emphases)
        actor_loss = self._repeat(self.actor_step, x, data, x["actor_train_iter"], stream=1)
        is_capped = tf.cast(emphases >= x["max_weight"], tf.float32)
        terms = {
            "average_critic_loss": critic_loss,
            "average_actor_loss": actor_loss,
            "mean_weight": losses.weighted_mean(emphases, _weights(x)),
            "capped_weight_share": losses.weighted_mean(is_capped, _weights(x)),
        }
        return dict(zip(terms, self._exchange.sum_tensors(list(terms.values())), strict=True))

    def targets(self, x: Tensors) -> tf.Tensor:
        """[N]: the lambda-returns, times `reward_scale`."""
        values = self._values(x["states"])
        return values + self._advantages(x, values)

    def emphases(self, x: Tensors) -> tf.Tensor:
        """[N]: the weight of each action."""

        def mean(values: tf.Tensor) -> tf.Tensor:
            return self._exchange.sum_tensors([losses.weighted_mean(values, _weights(x))])[0]

        advantages = self._advantages(x, self._values(x["states"]))
        centred = advantages - mean(advantages)
        deviation = tf.sqrt(mean(tf.square(centred))) + _DEVIATION_EPSILON * x["reward_scale"]
        return tf.minimum(tf.exp(centred / deviation / x["temperature"]), x["max_weight"])

    def critic_step(self, x: Tensors, batch: Any, weights: tf.Tensor) -> tf.Tensor:
        states, targets = batch

        def costs() -> tf.Tensor:
            errors = self._values(states) - targets
            terms = x["error_weight"] * tf.square(errors) + self._value_func.regularisation()
            return terms + self._encoders.value.regularisation(states, weights)

        return self._descend(
            self._critic_optimizer, costs, weights, x["critic_lr"] * x["lr_fraction"]
        )

    def actor_step(self, x: Tensors, batch: Any, weights: tf.Tensor) -> tf.Tensor:
        (states, actions, emphases), policy = batch, self._policy

        def costs() -> tf.Tensor:
            distribution = policy.distribution(self._encoders.policy(states))
            terms = -emphases * policy.log_likelihood(distribution, actions)
            if isinstance(policy, NormalDistributionMLPPolicy):
                terms += x["bound_penalty"] * losses.overshoot(distribution.mean(), policy._box)
            terms += self._encoders.policy.regularisation(states, weights)
            return terms + policy.regularisation()

        return self._descend(
            self._actor_optimizer, costs, weights, x["actor_lr"] * x["lr_fraction"]
        )

    def _values(self, states: tf.Tensor) -> tf.Tensor:
        return self._value_func(self._encoders.value(states))

    def _advantages(self, x: Tensors, values: tf.Tensor) -> tf.Tensor:
        rewards, discounts = x["reward_scale"] * x["rewards"], x["gamma"] * (1 - x["terminated"])
        next_values = self._values(x["next_states"])
        return returns.generalised_advantages(
            rewards, discounts, x["continues"], values, next_values, x["lam"]
        )

    def _descend(
        self,
        optimizer: Adam | Momentum,
        costs: Callable[[], tf.Tensor],
        weights: tf.Tensor,
        rate: tf.Tensor,
    ) -> tf.Tensor:
        loss, own = gradients_of(lambda: losses.weighted_mean(costs(), weights), optimizer.weights)
        optimizer.apply(self._exchange.sum_tensors(own), rate)
        return loss

    def _repeat(
        self, step: Step, x: Tensors, data: Any, times: tf.Tensor, stream: int
    ) -> tf.Tensor:
        """The mean loss of that many steps. Minibatches are drawn with replacement."""
        size = self._batch_size

        def once(index: tf.Tensor, loss_sum: tf.Tensor) -> tf.Tensor:
            if size is None:
                return loss_sum + step(x, data, _weights(x))
            key = draws.shifted(x["key"], 2 * index + stream)
            rows = draws.integers([size], key, tf.maximum(x["count"], 1))
            minibatch = tf.nest.map_structure(lambda values: tf.gather(values, rows), data)
            share = tf.cast(x["count"], tf.float32) / x["total"]
            return loss_sum + step(x, minibatch, tf.fill([size], share / size))

        return repeat(times, once, tf.constant(0.0))[1] / tf.cast(tf.maximum(times, 1), tf.float32)


def _weights(x: Tensors) -> tf.Tensor:
    return row_mask(x["states"], x["count"]) / x["total"]
