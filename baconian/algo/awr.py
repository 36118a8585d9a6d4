"""Advantage-weighted regression.

N is the padded number of this worker's steps. Every mean is over the steps of all the workers, so
each worker's losses and gradients are terms of a mean.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config, SamplingPlan
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.learners.default_networks import (
    default_stochastic_policy,
    default_value_function,
)
from baconian.algo.learners.reward_unit import RewardUnit
from baconian.algo.learners.rollout_algo import RolloutAlgo
from baconian.algo.maths import losses, returns
from baconian.algo.memory.paths import Paths
from baconian.algo.memory.stored_paths import StoredPaths
from baconian.algo.networks.descent import Descent
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import typechecked
from baconian.common.error import MemoryBufferLessThanBatchSizeError
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples
from baconian.common.state import Attributes, Parts, Role
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.flat_weights import get_flat, set_flat
from baconian.tf.loops import gathered, repeat
from baconian.tf.optimizers import Adam, Momentum
from baconian.tf.workspace import Session

_DEVIATION_EPSILON = 1e-5  # in the unit of rewards
_CRITIC_EPSILON = 2e-8  # Twice the usual one, as is the gradient of a square that is not halved.
_MOST_PADDING = 2**16  # Up to here, working on a filling buffer's blanks beats compiling again.


class AWR(RolloutAlgo):
    """AWR (Peng et al., 2019) for continuous, discrete and mixed actions."""

    template = "awr"

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: MLPVValueFunc,
        policy: StochasticMLPPolicy,
        name: str = "awr",
        *,
        encoder: Encoder | None = None,
    ) -> None:
        self.config = config = construct_dict_config(config_or_config_dict, self)
        super().__init__(env_spec, name)
        self.add_networks(policy, value_func, encoder)
        self.memory = StoredPaths(env_spec, config, self.exchange, self._check_steps)
        self.data_set = self.memory.data_set
        self._rewards = RewardUnit(config)
        self._progress = 0  # in a run's steps
        self._error_weight = 1.0  # in the critic's loss

        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            for scalar in ("mean_count", "reward_scale", "error_weight"):
                self.settings.add(scalar)
            # The networks' variables alone, which leaves a Gaussian's deviation fixed.
            self.descend_actor = self._descent("actor", policy.network, self.encoders.policy)
            self.descend_critic = self._descent(
                "critic", value_func.network, self.encoders.value, epsilon=_CRITIC_EPSILON
            )
            variables = [*self.descend_actor.variables, *self.descend_critic.variables]
            self.compile(variables, {})
        self._weights = {"actor": self.descend_actor.weights, "critic": self.descend_critic.weights}

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str = "awr",
        *,
        network: Network | None = None,
    ) -> Self:
        encoder, seen = encoder_for(env_spec, config, name, network)
        policy = default_stochastic_policy(seen, config, name)
        # First values of the usual size would drown rewards that are scaled by 1 - gamma.
        value_func = default_value_function(seen, config, name, output_gain=0.01)
        return cls(env_spec, config, value_func, policy, name, encoder=encoder)

    # The update, as functions of tensors.

    def learn(self, paths: Paths, key: tf.Tensor) -> Tensors:
        x = self.settings
        data: tuple[tf.Tensor | None, ...] = (paths.states, self.targets(paths))
        keys = key, draws.shifted(key, 1)  # Each loop takes every second one from there.
        critic_loss = self._repeat(self.critic_step, x["critic_train_iter"], paths, data, keys[0])
        emphases = self.emphases(paths)
        data = (paths.states, paths.actions, emphases, paths.allowed)
        actor_loss = self._repeat(self.actor_step, x["actor_train_iter"], paths, data, keys[1])
        is_capped = tf.cast(emphases >= x["max_weight"], tf.float32)
        weights = paths.weights(x["mean_count"])
        terms = {
            "average_critic_loss": critic_loss,
            "average_actor_loss": actor_loss,
            "mean_weight": losses.weighted_mean(emphases, weights),
            "capped_weight_share": losses.weighted_mean(is_capped, weights),
        }
        return dict(zip(terms, self.exchange.mean_tensors(list(terms.values())), strict=True))

    def advantages(self, paths: Paths, values: tf.Tensor) -> tf.Tensor:
        """[N]: the lambda-returns less the `values`, in the critic's unit."""
        x, next_values = self.settings, self.values_at(paths.next_states)
        steps = (x["reward_scale"] * paths.rewards, x["gamma"] * (1 - paths.terminated))
        return returns.generalised_advantages(
            *steps, paths.continues, values, next_values, x["lam"]
        )

    def targets(self, paths: Paths) -> tf.Tensor:
        """[N]: the lambda-returns."""
        values = self.values_at(paths.states)
        return values + self.advantages(paths, values)

    def emphases(self, paths: Paths) -> tf.Tensor:
        """[N]: min(exp(A / temperature), max_weight), for standardised advantages A."""
        x = self.settings

        def mean(values: tf.Tensor) -> tf.Tensor:
            return self.exchange.mean(losses.weighted_mean(values, paths.weights(x["mean_count"])))

        advantages = self.advantages(paths, self.values_at(paths.states))
        centred = advantages - mean(advantages)
        deviation = tf.sqrt(mean(tf.square(centred))) + _DEVIATION_EPSILON * x["reward_scale"]
        return tf.minimum(tf.exp(centred / deviation / x["temperature"]), x["max_weight"])

    def critic_loss(self, states: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The mean of (V(s) - target)²."""
        errors = self.values_at(states) - targets
        terms = self.settings["error_weight"] * tf.square(errors) + self.value_func.regularisation()
        terms += self.encoders.value.regularisation(states, weights)
        return losses.weighted_mean(terms, weights)

    def actor_loss(
        self,
        states: tf.Tensor,
        actions: tf.Tensor,
        emphases: tf.Tensor,
        allowed: tf.Tensor | None,
        weights: tf.Tensor,
    ) -> tf.Tensor:
        """The mean of -emphasis log pi(a | s), and a penalty on a mean beyond the bounds."""
        policy, distribution = self.policy, self.distribution_at(states, allowed)
        terms = -emphases * policy.log_likelihood(distribution, actions)
        terms += self.settings["bound_penalty"] * policy.overshoot(distribution)
        terms += self.encoders.policy.regularisation(states, weights)
        return losses.weighted_mean(terms + policy.regularisation(), weights)

    def critic_step(self, *minibatch: tf.Tensor) -> tf.Tensor:
        return self.descend_critic(lambda: self.critic_loss(*minibatch))

    def actor_step(self, *minibatch: tf.Tensor) -> tf.Tensor:
        return self.descend_actor(lambda: self.actor_loss(*minibatch))

    # On the host.

    @property
    def first_log_variance(self) -> float:
        return 2 * math.log(self.config("action_std"))

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        if not self.memory.is_fixed:
            return dataclasses.replace(super().sampling_plan(num_envs), keeps_samples=True)
        steps = max(self.config("actor_train_iter"), 1)
        return SamplingPlan(steps, steps, takes_steps=False)

    def prepare_to_train(self) -> None:
        self.reset_deviation()  # Weights from another run came with its deviation.
        self._rewards.warn_if_overruled()
        self.memory.read_file(self.exchange)
        sampled = max(self.memory.limit, self.exchange.share_of(self.config("rollout_steps")))
        kept = len(self.memory.steps) if self.memory.is_fixed else sampled
        self.learner.check_fits(kept, "replay_size", "batch_size")

    @register_counter_info_to_status_decorator(1, "append_to_memory")
    def append_to_memory(self, samples: Samples) -> None:
        """A `TransitionData` continues the one before it. Each trajectory stands alone."""
        self.memory.append(samples)

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train", under_status="TRAIN")
    def train(
        self,
        batch_data: Samples | None = None,
        train_iter: int | None = None,
        sess: Session | None = None,
    ) -> dict[str, float]:
        """One update on the stored paths, or else on `batch_data`, which is not stored.

        `train_iter` replaces the number of steps for the policy and for the value function.
        """
        super().train()
        fed = self.settings_for(train_iter)
        if batch_data is None:
            steps = self._stored_steps(fed["actor_train_iter"])
        else:
            steps = self.memory.checked_copy(batch_data)
            if not self.observations.is_fitted:
                self.observations.update(steps.state_set, self.exchange)
            if not self._rewards.is_known:
                self._rewards.update(steps.reward_set, self.exchange)
        if not (total := self.exchange.sum(len(steps))):
            raise MemoryBufferLessThanBatchSizeError(f"{self.name} has no samples to train on.")
        _, paths = self.learner.paths_of(steps)
        states, next_states = map(self.observations, paths[:2])
        paths = paths._replace(
            states=states, next_states=next_states, rewards=paths.rewards / self._rewards.value
        )
        keeps_shape = self.learner.uses_xla and not self.memory.is_fixed
        rows = min(self.memory.limit, _MOST_PADDING) if keeps_shape else max(len(steps), 1)
        fed["mean_count"] = total / self.exchange.workers
        outputs = self.learner.update(paths, fed, sess, rows)
        return self.learner.as_results(outputs, self._progress)

    @property
    def steps_stored(self) -> int:
        return self._progress

    @property
    def reward_unit(self) -> float:
        return super().reward_unit * self._rewards.value

    def steady_settings(self) -> dict[str, Any]:
        fed = super().steady_settings()
        return fed | {
            "temperature": fed["temperature"] or math.inf,
            "reward_scale": self.value_unit.reward_scale,
            "error_weight": self._error_weight,
        }

    def get_params(self, sess: Session | None = None) -> dict[str, np.ndarray]:
        """The weights of the `actor` and of the `critic`, each as one vector."""
        return get_flat(sess or self.workspace.session, self._weights)

    def set_params(self, params: Mapping[str, Any], sess: Session | None = None) -> None:
        """Takes either or both of the vectors that `get_params` gives."""
        set_flat(sess or self.workspace.session, self._weights, params)

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            **self.memory.declare_state(),
            "rewards": self._rewards,
            "progress": Attributes(self, Role.PROGRESS, "_progress"),
            # A critic_lr that was stored without this weight is one for half the squared error.
            "critic_loss": Attributes(self, Role.LEARNER, added={"_error_weight": 0.5}),
        }

    def _descent(self, role: str, *parts: Any, **adam_options: Any) -> Descent:
        name, weights = f"{role}_optimizer", [weight for part in parts for weight in part.variables]
        is_adam = self.config("optimizer") == "adam"
        optimizer = Adam(name, weights, **adam_options) if is_adam else Momentum(name, weights)
        return self.add_descent(optimizer, f"{role}_lr")

    def _repeat(
        self, step: Callable[..., tf.Tensor], times: tf.Tensor, paths: Paths, data: Any, key: Any
    ) -> tf.Tensor:
        """The mean loss of that many steps. Minibatches are drawn with replacement."""
        size, mean_count = self.config("batch_size"), self.settings["mean_count"]

        def once(index: tf.Tensor, loss_sum: tf.Tensor) -> tf.Tensor:
            if size is None:
                return loss_sum + step(*data, paths.weights(mean_count))
            own = self.exchange.share_of(size)
            rows = draws.integers([own], draws.shifted(key, 2 * index), tf.maximum(paths.count, 1))
            weights = tf.fill([own], tf.cast(paths.count, tf.float32) / mean_count / own)
            return loss_sum + step(*gathered(data, rows), weights)

        return repeat(times, once, tf.constant(0.0))[1] / tf.cast(tf.maximum(times, 1), tf.float32)

    def _check_steps(self, steps: TransitionData) -> None:
        self.observations.precision.see(steps.state_set)
        self.policy.encode_actions(steps.action_set)

    def _stored_steps(self, actor_steps: int) -> TransitionData:
        """All of them, once the scaler has seen the new ones."""
        self.memory.read_file(self.exchange)
        new, steps = self.memory.take_new(), self.memory.steps
        first = max(len(steps) - new, 0)
        self.observations.update(steps.state_set[first:], self.exchange)
        self._rewards.update(steps.reward_set[first:], self.exchange)
        self._progress += actor_steps if self.memory.is_fixed else int(self.exchange.sum(new))
        return steps
