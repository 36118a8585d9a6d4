"""Advantage-weighted regression."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config, OffPolicyAlgo, SamplingPlan
from baconian.algo.awr_update import AWRUpdate
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.learners.default_networks import (
    default_stochastic_policy,
    default_value_function,
)
from baconian.algo.learners.rollout_algo import RolloutAlgo
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import typechecked
from baconian.common.episode_files import load_episodes
from baconian.common.error import MemoryBufferLessThanBatchSizeError
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples, add_steps, separate_runs
from baconian.common.state import Attributes, Parts, Role
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import CompiledCall, placeholders
from baconian.tf.exchange import Exchange
from baconian.tf.flat_weights import get_flat, set_flat
from baconian.tf.loops import pad_rows
from baconian.tf.workspace import Session

_FED_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(("actor_train_iter", "critic_train_iter"), (tf.int32, [])),
    **dict.fromkeys(("gamma", "lam", "actor_lr", "critic_lr"), (tf.float32, [])),
    **dict.fromkeys(("temperature", "max_weight", "bound_penalty"), (tf.float32, [])),
}
_MOST_PADDING = 2**16  # Up to here, working on a filling buffer's blanks beats compiling again.


class AWR(RolloutAlgo, OffPolicyAlgo):
    """AWR (Peng et al., 2019) for Box, Discrete, MultiDiscrete and MultiBinary actions."""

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
        self._add_networks(policy, value_func, encoder)
        self.exchange = Exchange(config("workers"))
        self._paths = TransitionData(env_spec)
        self._has_fixed_data = config("data") is not None
        self._limit = self.exchange.share_of(config("replay_size"))
        self._new_steps = 0  # the newest of the paths, which no update has yet seen
        self._progress = 0  # in a run's steps
        self._error_weight = 1.0  # in the critic's loss

        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._job = AWRUpdate(policy, value_func, self._encoders, config, self.exchange)
            inputs = self._placeholders()
            self._uses_xla = (
                config("xla") and self.exchange.workers == 1 and self._encoders.policy.suits_xla
            )
            self._update = CompiledCall(self._job, inputs, self._uses_xla)
            self._assemble(self._job.variables, {key: inputs[key] for key in _FED_SETTINGS})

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

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        if not self._has_fixed_data:
            return dataclasses.replace(super().sampling_plan(num_envs), keeps_samples=True)
        steps = max(self.config("actor_train_iter"), 1)
        return SamplingPlan(steps, steps, takes_steps=False)

    def prepare_to_train(self) -> None:
        self._reset_deviation()  # Weights from another run came with its deviation.
        self._read_fixed_data()
        sampled = max(self._limit, self.exchange.share_of(self.config("rollout_steps")))
        kept = len(self._paths) if self._has_fixed_data else sampled
        self._check_update_fits(kept, "replay_size", "batch_size")

    @register_counter_info_to_status_decorator(1, "append_to_memory")
    def append_to_memory(self, samples: Samples) -> None:
        """A `TransitionData` continues the one before it. Each trajectory stands alone."""
        steps = self._joined(samples)
        self._paths.extend(steps.as_dict())
        self._new_steps += len(steps)
        if len(self._paths) > 2 * self._limit:  # Trimming copies, so it mostly waits for an update.
            self._forget_oldest()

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
        settings = self._fed_settings(train_iter)
        if batch_data is None:
            paths = self._paths_to_train_on(settings["actor_train_iter"])
        else:
            paths = self._joined(batch_data)
            if not self._input.is_fitted:
                self._input.update_jointly(paths.state_set, self.exchange)
        outputs = self._update(settings | self._fed_paths(paths), sess)
        return self._as_results(outputs, self._progress)

    def get_params(self, sess: Session | None = None) -> dict[str, np.ndarray]:
        """The weights of the `actor` and of the `critic`, each as one vector."""
        return get_flat(sess or self.workspace.session, self._job.weights)

    def set_params(self, params: Mapping[str, Any], sess: Session | None = None) -> None:
        """Takes either or both of the vectors that `get_params` gives."""
        set_flat(sess or self.workspace.session, self._job.weights, params)

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "paths": self._paths,
            "new_paths": Attributes(self, Role.BULK, "_new_steps"),
            "progress": Attributes(self, Role.PROGRESS, "_progress"),
            # A critic_lr that was stored without this weight is one for half the squared error.
            "critic_loss": Attributes(self, Role.LEARNER, added={"_error_weight": 0.5}),
        }

    def _first_log_variance(self) -> float:
        return 2 * math.log(self.config("action_std"))

    def _placeholders(self) -> dict[str, tf.Tensor]:
        kinds = {
            **_FED_SETTINGS,
            **dict.fromkeys(("total", "lr_fraction"), (tf.float32, [])),
            **dict.fromkeys(("reward_scale", "error_weight"), (tf.float32, [])),
            **self._path_kinds(),
        }
        return placeholders(kinds)

    def _joined(self, samples: Samples) -> TransitionData:
        """A checked copy."""
        joined = TransitionData(self.env_spec)
        for steps in separate_runs(samples):
            add_steps(joined, steps)
        joined.check_finite()
        self._input.precision.see(joined.state_set)
        self.policy.encode_actions(joined.action_set)
        return joined

    def _read_fixed_data(self) -> None:
        """Stores this worker's share of whole episodes, unless a checkpoint has brought it."""
        if self._has_fixed_data and not len(self._paths):
            steps = load_episodes(self.config("data"), self.env_spec)
            starts = np.maximum.accumulate(np.arange(len(steps)) * steps.start_set)
            is_ours = starts * self.exchange.workers // len(steps) == self.exchange.rank
            self.append_to_memory(steps.take(is_ours))

    def _forget_oldest(self) -> None:
        """Steps make room only for newer ones, and only once an update has seen them."""
        if self._new_steps and not self._has_fixed_data:
            self._paths.keep_newest(max(self._limit, self._new_steps))

    def _paths_to_train_on(self, actor_steps: int) -> TransitionData:
        self._read_fixed_data()
        self._forget_oldest()
        new_steps, self._new_steps = self._new_steps, 0
        oldest = max(len(self._paths) - new_steps, 0)
        self._input.update_jointly(self._paths.state_set[oldest:], self.exchange)
        self._progress += actor_steps if self._has_fixed_data else int(self.exchange.sum(new_steps))
        return self._paths

    def _fed_settings(self, train_iter: int | None) -> dict[str, Any]:
        fed = self._present_settings(_FED_SETTINGS, train_iter)
        return fed | {
            "temperature": fed["temperature"] or math.inf,
            "reward_scale": self._unit.reward_scale,
            "error_weight": self._error_weight,
            "lr_fraction": self._lr_fraction(self._progress),
        }

    def _fed_paths(self, paths: TransitionData) -> dict[str, Any]:
        if not (total := self.exchange.sum(len(paths))):
            raise MemoryBufferLessThanBatchSizeError(f"{self.name} has no samples to train on.")
        _, rows = self._path_rows(paths)
        rows |= {name: self._input(rows[name]) for name in ("states", "next_states")}
        keeps_shape = self._uses_xla and not self._has_fixed_data
        length = min(self._limit, _MOST_PADDING) if keeps_shape else max(len(paths), 1)
        padded = {name: pad_rows(values, length) for name, values in rows.items()}
        return {**padded, "count": len(paths), "total": total, "key": self.update_keys.next_key()}
