"""Proximal policy optimisation, with a clipped objective or an adaptive KL penalty."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import OnPolicyAlgo
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.learners.default_networks import (
    default_stochastic_policy,
    default_value_function,
)
from baconian.algo.learners.rollout_algo import RolloutAlgo
from baconian.algo.memory.value_memory import ValueMemory
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.ppo_update import PPOUpdate
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting, MemoryBufferLessThanBatchSizeError
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.samples import Samples, add_steps, separate_runs
from baconian.common.scalers import ReturnScaler
from baconian.common.state import Attributes, Parts, Role, Signature
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import CompiledCall, placeholders
from baconian.tf.loops import pad_rows
from baconian.tf.workspace import Session

__all__ = ["PPO"]

_FED_SETTINGS = {
    **dict.fromkeys(("policy_train_iter", "value_func_train_iter"), (tf.int32, [])),
    **dict.fromkeys(("gamma", "lam", "entropy_coef", "max_grad_norm"), (tf.float32, [])),
    **dict.fromkeys(("policy_lr", "value_func_lr", "lr_multiplier"), (tf.float32, [])),
    **dict.fromkeys(("beta", "eta", "kl_target"), (tf.float32, [])),
    "clipping_range": (tf.float32, [2]),
}


class PPO(RolloutAlgo, OnPolicyAlgo):
    """PPO (Schulman et al., 2017) for Box, Discrete, MultiDiscrete and MultiBinary actions."""

    template = "ppo"

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        stochastic_policy: StochasticMLPPolicy,
        config_or_config_dict: DictConfig | Mapping[str, Any],
        value_func: MLPVValueFunc,
        warm_up_trajectories_number: int = 5,
        use_time_index_flag: bool = False,
        name: str = "ppo",
        *,
        encoder: Encoder | None = None,
    ) -> None:
        self.config = config = construct_dict_config(config_or_config_dict, self)
        super().__init__(env_spec, name, warm_up_trajectories_number)
        self._add_networks(stochastic_policy, value_func, encoder, use_time_index_flag)
        self.old_policy = self.policy.make_copy(name=f"{name}_old_policy")
        self.trajectory_memory = TrajectoryData(env_spec)
        self._return_scaler = ReturnScaler()
        self._value_memory = ValueMemory(env_spec.flat_obs_dim, self._input.dtype)
        self._trained_steps = 0

        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._job = PPOUpdate(self.policy, self.old_policy, value_func, self._encoders, config)
            inputs = self._placeholders()
            self._update = CompiledCall(
                self._job, inputs, config("xla") and self._encoders.policy.suits_xla
            )
            variables = [*self._job.variables, *self.old_policy.variables]
            self._assemble(variables, {key: inputs[key] for key in _FED_SETTINGS})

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
        options: dict[str, Any] = {
            "warm_up_trajectories_number": 0,
            "name": name,
            "encoder": encoder,
        }
        return cls(env_spec, policy, config, value_func, **options)

    def prepare_to_train(self) -> None:
        batches = ("batch_size", "value_func_train_batch_size")
        self._check_update_fits(self.config("rollout_steps"), "rollout_steps", *batches)

    def append_to_memory(self, samples: Samples) -> None:
        """Stores the samples as the policy saw them, and only then lets the scaler move.

        A `TransitionData` continues the one before it. Each trajectory stands alone.
        """
        pieces = separate_runs(samples)
        self.trajectory_memory.trajectories += [self._as_seen(steps) for steps in pieces]
        for steps in pieces:
            self._input.update(steps.state_set)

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
        seen = self.trajectory_memory
        if trajectory_data is not None and trajectory_data is not seen:
            seen = TrajectoryData(self.env_spec)
            seen.trajectories = [self._as_seen(steps) for steps in separate_runs(trajectory_data)]
        steps = seen.return_as_transition_data()
        if not len(steps):
            raise MemoryBufferLessThanBatchSizeError(f"{self.name} has no samples to train on.")

        results = self._update_on(steps, self._fed_settings(train_iter), sess)
        if self._job.controls_kl:
            self._adapt_to(results["policy_average_kl"])
        self._trained_steps += len(steps)
        self.trajectory_memory.reset()
        if trajectory_data is not None:
            trajectory_data.reset()
        return results

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "objective": Signature(Role.LEARNER, clips=self._job.clips),
            "rewards": self._return_scaler,
            "memory": self.trajectory_memory,
            "value_memory": self._value_memory,
            "progress": Attributes(self, Role.PROGRESS, "_trained_steps"),
        }

    def _first_log_variance(self) -> float:
        return self.config("log_var_init")

    def _placeholders(self) -> dict[str, tf.Tensor]:
        kinds = {
            **_FED_SETTINGS,
            **self._path_kinds(),
            "value_states": (self._input.dtype, [None, self.env_spec.flat_obs_dim]),
            "value_old_targets": (tf.float32, [None]),
            "value_sources": (tf.int32, [None]),
            "value_count": (tf.int32, []),
            "lr_fraction": (tf.float32, []),
        }
        return placeholders(kinds)

    def _as_seen(self, steps: TransitionData) -> TransitionData:
        """A copy of `steps` whose states are the networks' inputs."""
        steps.check_finite()
        self._input.precision.see(steps.state_set)
        seen = TransitionData(self.env_spec)
        add_steps(seen, steps)
        for name in ("state_set", "new_state_set"):
            seen.append_new_set(name, self._input(steps(name)), [self.env_spec.flat_obs_dim])
        return seen

    def _fed_settings(self, train_iter: int | None) -> dict[str, Any]:
        fed = self._present_settings(_FED_SETTINGS, train_iter)
        if (fed["clipping_range"] is not None) != self._job.clips:
            raise InappropriateParameterSetting(
                "clipping_range cannot change to or from null, which selects another loss: "
                "make a new PPO."
            )
        return fed | {
            "clipping_range": np.broadcast_to(fed["clipping_range"] or 0.0, 2),
            "max_grad_norm": fed["max_grad_norm"] or math.inf,
            "lr_fraction": self._lr_fraction(self._trained_steps),
        }

    def _update_on(
        self, steps: TransitionData, settings: Mapping[str, Any], sess: Session | None
    ) -> dict[str, float]:
        order, rows = self._path_rows(steps)
        window = self._value_memory.window(steps.state_set, self._setting("value_func_memory_size"))
        place = np.argsort(order)
        rows |= {
            "rewards": self._scaled_rewards(steps)[order],
            "value_states": window["states"],
            "value_old_targets": window["old_targets"],
            "value_sources": np.where(window["sources"] >= 0, place[window["sources"]], -1),
        }
        counts = {"count": len(steps), "value_count": len(window["states"])}
        padded = {name: pad_rows(values) for name, values in rows.items()}
        key = self.update_keys.next_key()
        outputs = self._update({**settings, **padded, **counts, "key": key}, sess)

        targets = outputs.pop("value_targets")[place]
        results = self._as_results(outputs, self._trained_steps + len(steps))
        if self._setting("value_func_memory_size"):
            self._value_memory.keep(window, targets)
        return results

    def _scaled_rewards(self, steps: TransitionData) -> np.ndarray:
        rewards, scaling = steps.reward_set, self.config("reward_scaling")
        if scaling == "returns":
            self._return_scaler.update(steps, self._setting("gamma"))
            return rewards / self._return_scaler.divisor
        return rewards * (self._unit.reward_scale if scaling == "horizon" else 1)

    def _adapt_to(self, kl: float) -> None:
        """Steers the next KL to its target: by beta, and by the rate once beta is at a limit."""
        beta, multiplier = self._setting("beta"), self._setting("lr_multiplier")
        if kl > 2 * self._setting("kl_target"):
            beta = min(35.0, 1.5 * beta)
            if beta > 30 and multiplier > 0.1:
                multiplier /= 1.5
        elif kl < self._setting("kl_target") / 2:
            beta = max(1 / 35, beta / 1.5)
            if beta < 1 / 30 and multiplier < 10:
                multiplier *= 1.5
        # Through the config, so that a schedule on either one stays in force.
        self.config.set("beta", beta)
        self.config.set("lr_multiplier", multiplier)
