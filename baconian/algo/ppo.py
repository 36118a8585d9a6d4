"""Proximal policy optimisation, with a clipped objective or an adaptive KL penalty.

N is the padded number of an update's steps, and B that of a minibatch's.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.learners.default_networks import (
    default_stochastic_policy,
    default_value_function,
)
from baconian.algo.learners.rollout_algo import RolloutAlgo
from baconian.algo.maths import losses, returns
from baconian.algo.memory.fresh_steps import FreshSteps
from baconian.algo.memory.paths import Paths
from baconian.algo.memory.value_memory import ValueMemory
from baconian.algo.networks.descent import Descent
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting, MemoryBufferLessThanBatchSizeError
from baconian.common.running_returns import ReturnScaler
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples
from baconian.common.state import Attributes, Parts, Role, Signature
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import Tensors
from baconian.tf.loops import for_each_minibatch, repeat, row_mask
from baconian.tf.optimizers import Adam, clip_by_global_norm
from baconian.tf.workspace import Session

_KL_STOP_FACTOR = 4


class PolicyBatch(NamedTuple):
    """A minibatch for the policy. `weights` [B] average over its rows, and are 0 for padding."""

    states: tf.Tensor
    actions: tf.Tensor
    advantages: tf.Tensor
    old_log_likelihoods: tf.Tensor
    old_features: tf.Tensor
    """What `old_policy` takes: the encoder's features of the states before this update."""
    allowed: tf.Tensor | None
    """The states' action masks, if the task has any."""
    weights: tf.Tensor


class PPO(RolloutAlgo):
    """PPO (Schulman et al., 2017) for continuous, discrete and mixed actions."""

    template = "ppo"
    is_on_policy = True
    run_length = 1
    """How many neighbouring steps stay together in a minibatch."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        stochastic_policy: StochasticMLPPolicy,
        config_or_config_dict: Config,
        value_func: MLPVValueFunc,
        warm_up_trajectories_number: int = 5,
        use_time_index_flag: bool = False,
        name: str = "ppo",
        *,
        encoder: Encoder | None = None,
    ) -> None:
        self.config = config = construct_dict_config(config_or_config_dict, self)
        super().__init__(env_spec, name, warm_up_trajectories_number)
        self.add_networks(stochastic_policy, value_func, encoder, use_time_index_flag)
        self.old_policy = self.policy.make_copy(name=f"{name}_old_policy")
        """`policy` as it was when the update began."""
        self.add_noise(config("noise_colour"))
        self.clips = config("clipping_range") is not None
        self.controls_kl = config("kl_control") or not self.clips
        self._fresh = FreshSteps(env_spec, self.observations, self.exchange)
        self.trajectory_memory = self._fresh.stored
        self._return_scaler, self._trained_steps = ReturnScaler(), 0

        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._value_memory = ValueMemory(env_spec.flat_obs_dim, self.observations.dtype)
            self.settings.add("clipping_range", shape=[2])
            parts = (self.policy, self.encoders.policy)
            self.descend_policy = self._descent("policy", parts, "policy_lr", "lr_multiplier")
            others = (value_func, self.encoders.value)
            self.descend_values = self._descent("value", others, "value_func_lr")
            saved = (self.descend_policy, self.descend_values, self.old_policy)
            variables = [variable for part in saved for variable in part.variables]
            self.compile(variables, self.more_inputs())

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str = "ppo",
        *,
        network: Network | None = None,
    ) -> Self:
        encoder, seen = encoder_for(env_spec, config, name, network)
        policy = default_stochastic_policy(seen, config, name, config("log_var_speed"))
        value_func = default_value_function(seen, config, name)
        return cls(
            env_spec,
            policy,
            config,
            value_func,
            warm_up_trajectories_number=0,
            name=name,
            encoder=encoder,
        )

    # The update, as functions of tensors.

    def learn(self, paths: Paths, key: tf.Tensor) -> Tensors:
        weights, values = paths.weights(), self.values_at(paths.states)
        advantages, targets = self.advantages_and_targets(paths, values)
        advantages = losses.standardise(advantages, weights, self.exchange.mean)
        advantages *= row_mask(weights, paths.count)
        policy_key, value_key = tf.unstack(tf.random.split(key, alg="philox"))
        results = self.improve_policy(paths, advantages, policy_key)
        value_loss = self.fit_values(paths, targets, value_key)
        fitted = self.values_at(paths.states)
        return {
            **results,
            "value_func_loss": value_loss,
            "value_func_policy_exp_var": losses.explained_variance(fitted, targets, weights),
            "value_func_policy_old_exp_var": losses.explained_variance(values, targets, weights),
            "value_targets": targets,
        }

    def advantages_and_targets(self, paths: Paths, values: tf.Tensor) -> tuple[Any, Any]:
        """[N] each: generalised advantages (Schulman et al., 2016), and the values' targets."""
        next_values, lam = self.values_at(paths.next_states), self.settings["lam"]
        steps = (paths.rewards, self.settings["gamma"] * (1 - paths.terminated), paths.continues)
        advantages = returns.generalised_advantages(*steps, values, next_values, lam)
        if self.config("value_target") == "lambda":
            return advantages, advantages + values
        return advantages, returns.discounted_returns(*steps, next_values)

    def policy_loss(self, batch: PolicyBatch, new: Distribution) -> tf.Tensor:
        """The loss of the policy whose distribution at the batch's states is `new`."""
        log_ratios = self.policy.log_likelihood(new, batch.actions) - batch.old_log_likelihoods
        ratios = tf.exp(tf.where(batch.weights > 0, log_ratios, 0.0))  # Padding must not overflow.
        if self.clips:
            loss = self.clipped_loss(batch, ratios)
        else:
            loss = self.penalised_loss(batch, ratios, new)
        loss -= self.settings["entropy_coef"] * losses.weighted_mean(new.entropy(), batch.weights)
        loss += self.encoders.policy.regularisation(batch.states, batch.weights)
        return loss + self.policy.regularisation()

    def clipped_loss(self, batch: PolicyBatch, ratios: tf.Tensor) -> tf.Tensor:
        """The mean of -min(r A, clip(r, 1 - below, 1 + above) A)."""
        below, above = tf.unstack(self.settings["clipping_range"])
        terms = losses.clipped_surrogate_loss(ratios, batch.advantages, below, above)
        return losses.weighted_mean(terms, batch.weights)

    def penalised_loss(self, batch: PolicyBatch, ratios: tf.Tensor, new: Distribution) -> tf.Tensor:
        """The mean of -r A, plus beta KL + eta max(0, KL - 2 kl_target)²."""
        old, x = self.old_policy.distribution(batch.old_features, batch.allowed), self.settings
        kl = losses.weighted_mean(old.kl_divergence(new), batch.weights)
        loss = -losses.weighted_mean(ratios * batch.advantages, batch.weights)
        return loss + losses.kl_penalty(kl, x["beta"], x["eta"], x["kl_target"])

    def value_loss(self, states: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The mean of (V(s) - target)²."""
        errors = tf.square(self.values_at(states) - targets)
        loss = losses.weighted_mean(errors, weights) + self.value_func.regularisation()
        return loss + self.encoders.value.regularisation(states, weights)

    def improve_policy(self, paths: Paths, advantages: tf.Tensor, key: tf.Tensor) -> Tensors:
        """Epochs of minibatches. If it `controls_kl`, they stop once that is far too high."""
        states, actions, weights = paths.states, paths.actions, paths.weights()
        for old_weight, new in zip(self.old_policy.variables, self.policy.variables, strict=True):
            old_weight.assign(new)
        old_features = self.encoders.policy(states)  # These spare the encoder an old copy.
        old = self.old_policy.distribution(old_features, paths.allowed)
        old_log_likelihoods = self.policy.log_likelihood(old, actions)
        data = (states, actions, advantages, old_log_likelihoods, old_features, paths.allowed)
        size = self.own_share("batch_size")

        def step(rows: Any, row_weights: tf.Tensor) -> tf.Tensor:
            batch = PolicyBatch._make([*rows, row_weights])
            return self.descend_policy(
                lambda: self.policy_loss(batch, self.distribution_at(batch.states, batch.allowed))
            )

        def mean_kl(new: Distribution) -> tf.Tensor:
            return self.exchange.mean(losses.weighted_mean(old.kl_divergence(new), weights))

        def epoch(index: tf.Tensor, state: Tensors) -> Tensors:
            shuffle = tf.random.fold_in(key, index, alg="philox")
            loss = for_each_minibatch(step, data, paths.count, size, shuffle, self.run_length)
            kl = state["kl"]
            if self.controls_kl:
                kl = mean_kl(self.distribution_at(states, paths.allowed))
            return {"loss_sum": state["loss_sum"] + loss, "kl": kl}

        epochs, last = repeat(
            self.settings["policy_train_iter"],
            epoch,
            {"loss_sum": tf.constant(0.0), "kl": tf.constant(0.0)},
            until=lambda state: state["kl"] > _KL_STOP_FACTOR * self.settings["kl_target"],
        )
        new = self.distribution_at(states, paths.allowed)
        return {
            "policy_average_loss": last["loss_sum"] / tf.cast(tf.maximum(epochs, 1), tf.float32),
            "policy_average_kl": mean_kl(new),
            "policy_average_entropy": losses.weighted_mean(new.entropy(), weights),
            "policy_total_train_epoch": epochs,
        }

    def fit_values(self, paths: Paths, targets: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Epochs over the new `targets` and the remembered ones. Gives the last epoch's loss."""
        data, count = self.value_rows(paths, targets)
        batch_size = self.own_share("value_func_train_batch_size") or self.own_share("batch_size")

        def step(rows: Any, weights: tf.Tensor) -> tf.Tensor:
            return self.descend_values(lambda: self.value_loss(rows[0], rows[1], weights))

        def epoch(index: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
            shuffle = tf.random.fold_in(key, index, alg="philox")
            return for_each_minibatch(step, data, count, batch_size, shuffle, self.run_length)

        return repeat(self.settings["value_func_train_iter"], epoch, tf.constant(0.0))[1]

    def value_rows(self, paths: Paths, targets: tf.Tensor) -> tuple[Any, tf.Tensor]:
        """The states and targets to fit the values to, and how many are not padding."""
        return self._value_memory.rows_with(targets)

    def more_inputs(self) -> Tensors:
        """The placeholders that `learn` reads beside its paths, which `update_on` feeds."""
        return self._value_memory.inputs

    # On the host.

    def own_share(self, key: str) -> int | None:
        """This worker's part of that setting's count of steps, in whole runs."""
        if not (count := self.config(key)):
            return None
        return self.exchange.share_of(count // self.run_length) * self.run_length

    def update_on(
        self, steps: TransitionData, fed: dict[str, Any], sess: Session | None
    ) -> dict[str, float]:
        order, paths = self.paths_of(steps)
        fed |= self._value_memory.feed(steps.state_set, order, fed["value_func_memory_size"])
        outputs = self.learner.update(paths, fed, sess)
        targets = outputs.pop("value_targets")
        results = self.learner.as_results(outputs, self.steps_stored + len(steps))
        if fed["value_func_memory_size"]:
            self._value_memory.keep(targets)
        return results

    def paths_of(self, steps: TransitionData) -> tuple[np.ndarray, Paths]:
        """As the learner gives them, with the rewards scaled."""
        order, paths = self.learner.paths_of(steps)
        if self.config("reward_scaling") == "returns":
            self._return_scaler.update(steps, self.setting("gamma"), self.exchange.update_scaler)
        return order, paths._replace(rewards=paths.rewards / self.reward_unit)

    @property
    def reward_unit(self) -> float:
        if (scaling := self.config("reward_scaling")) == "returns":
            return self._return_scaler.divisor
        return 1 / self.value_unit.reward_scale if scaling == "horizon" else 1.0

    @property
    def steps_stored(self) -> int:
        return self._trained_steps

    def adapt_to(self, kl: float) -> None:
        """Steers the next KL to its target: by beta, and by the rate once beta is at a limit."""
        beta, multiplier = self.setting("beta"), self.setting("lr_multiplier")
        if kl > 2 * self.setting("kl_target"):
            beta = min(35.0, 1.5 * beta)
            if beta > 30 and multiplier > 0.1:
                multiplier /= 1.5
        elif kl < self.setting("kl_target") / 2:
            beta = max(1 / 35, beta / 1.5)
            if beta < 1 / 30 and multiplier < 10:
                multiplier *= 1.5
        # Through the config, so that a schedule on either one stays in force.
        self.config.set("beta", beta)
        self.config.set("lr_multiplier", multiplier)

    @property
    def first_log_variance(self) -> float:
        return self.config("log_var_init")

    def prepare_to_train(self) -> None:
        steps = self.exchange.share_of(self.config("rollout_steps"))
        batches = ("batch_size", "value_func_train_batch_size")
        self.learner.check_fits(steps, "rollout_steps", *batches)

    def append_to_memory(self, samples: Samples) -> None:
        """A `TransitionData` continues the one before it. Each trajectory stands alone."""
        self._fresh.append(samples)

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train", under_status="TRAIN")
    def train(
        self,
        trajectory_data: Samples | None = None,
        train_iter: int | None = None,
        sess: Session | None = None,
    ) -> dict[str, float]:
        """One update on `trajectory_data`, or else on the memory. Both are then emptied.

        `train_iter` replaces the number of epochs for the policy and for the value function.
        """
        super().train()
        if not len(steps := self._fresh.joined(trajectory_data)):
            raise MemoryBufferLessThanBatchSizeError(f"{self.name} has no samples to train on.")
        results = self.update_on(steps, self._fed(train_iter), sess)
        if self.controls_kl:
            self.adapt_to(results["policy_average_kl"])
        self._trained_steps += len(steps) * self.exchange.workers
        self.trajectory_memory.reset()
        if trajectory_data is not None:
            trajectory_data.reset()
        return results

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "objective": Signature(Role.LEARNER, clips=self.clips),
            "rewards": self._return_scaler,
            "memory": self.trajectory_memory,
            "value_memory": self._value_memory,
            "progress": Attributes(self, Role.PROGRESS, "_trained_steps"),
        }

    def _descent(self, role: str, parts: tuple[Any, ...], *rate: str) -> Descent:
        weights, x = [weight for part in parts for weight in part.variables], self.settings
        adam = Adam(f"{role}_adam", weights, self.config("adam_epsilon"))
        return self.add_descent(
            adam, *rate, adjust=lambda gradients: clip_by_global_norm(gradients, x["max_grad_norm"])
        )

    def _fed(self, train_iter: int | None) -> dict[str, Any]:
        fed = self.settings_for(train_iter)
        if (fed["clipping_range"] is not None) != self.clips:
            raise InappropriateParameterSetting(
                "clipping_range cannot change to or from null, which selects another loss: "
                "make a new PPO."
            )
        return fed | {
            "clipping_range": np.broadcast_to(fed["clipping_range"] or 0.0, 2),
            "max_grad_norm": fed["max_grad_norm"] or math.inf,
        }
