"""What PPO and AWR share: a stochastic policy and state values, learned from runs of steps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import ModelFreeAlgo, SamplingPlan
from baconian.algo.encoders import Encoder, Encoders, check_takes, or_none
from baconian.algo.learners.value_unit import ValueUnit
from baconian.algo.networks.observation_input import ObservationInput
from baconian.algo.networks.viewpoint import Viewpoint
from baconian.algo.policy import NormalDistributionMLPPolicy
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import check_finite_results, whole_number
from baconian.common.memory import check_room
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.schedulers import linear_interpolation
from baconian.common.state import Parts, Role
from baconian.config.dict_config import DictConfig
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import Tensors
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import Session, default_session

# Storing this often lets a scaler find the observations' scale early in the first rollout.
_STORE_EVERY_PER_ENV = 128


class RolloutAlgo(ModelFreeAlgo, MultiPlaceholderInput):
    """A subclass's constructor sets `config`, calls `_add_networks`, and ends with `_assemble`."""

    config: DictConfig

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        return SamplingPlan(self.config("rollout_steps"), _STORE_EVERY_PER_ENV * num_envs)

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        with default_session(sess):
            for part in (*self._parts.values(), self.parameters):
                part.init()
            self._reset_deviation()
            if source_obj is not None:
                self.copy_from(source_obj)
        super().init()

    @register_counter_info_to_status_decorator(1, "predict")
    def predict(
        self,
        obs: Any,
        sess: Session | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
    ) -> np.ndarray:
        """A batch of actions inside the space, of length 1 for a single observation."""
        key = None if deterministic else self.acting_keys.next_key()
        return self.policy._act(self._encoders.policy._features(self._input(obs), sess), key, sess)

    def act_in_graph(self, numbers: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = self._encoders.policy(self._input.as_it_stands(numbers))
        return self.policy.propose(features, None), memory

    def warm_up(self, trajectory_data: TrajectoryData) -> None:
        self._input.update(trajectory_data("state_set"))

    @register_counter_info_to_status_decorator(1, "test", under_status="TEST")
    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().test()

    save = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.save)
    load = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.load)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "observations": self._input, "unit": self._unit}

    def _add_networks(
        self,
        policy: StochasticMLPPolicy,
        value_func: MLPVValueFunc,
        encoder: Encoder | None,
        time_index: bool = False,
    ) -> None:
        """The values get a copy of `encoder`, since fitting them must not move the policy."""
        spec = self.env_spec
        self.policy, self.value_func, self.encoder = policy, value_func, encoder
        self.value_encoder = encoder and encoder.make_copy(name=f"{self.name}_value_encoder")
        self._encoders = Encoders(or_none(encoder, spec), or_none(self.value_encoder, spec))
        for network in (policy, value_func):
            check_takes(network, self._encoders.policy.feature_spec)
        self._input = ObservationInput.from_config(
            spec.obs_space, self.config, bool(encoder), time_index
        )
        self.scaler = self._input.scaler
        self._unit = ValueUnit(lambda: self._setting("gamma"))
        for owner, front in zip((policy, value_func), self._encoders, strict=True):
            owner._viewpoint = Viewpoint(spec.obs_space, self._input, front._features)
            if isinstance(front, Encoder):
                front._viewpoint = Viewpoint(spec.obs_space, self._input)

    def _check_update_fits(self, steps: int, steps_key: str, *batch_keys: str) -> None:
        """An update holds `steps`, or the whole run's, several times, and a minibatch too."""
        steps = min(steps, self._last_step or steps)
        rows = steps + max(self.config(key) or 0 for key in batch_keys)
        row_bytes = self.policy.network.bytes_per_row + 32 * self.env_spec.flat_obs_dim
        check_room(rows * row_bytes, "An update", " or ".join((steps_key, *batch_keys)))

    def _first_log_variance(self) -> float:
        raise NotImplementedError

    def _reset_deviation(self) -> None:
        if isinstance(self.policy, NormalDistributionMLPPolicy):
            self.policy.set_log_variance(self._first_log_variance())

    def _present_settings(self, keys: Iterable[str], train_iter: int | None) -> dict[str, Any]:
        """`train_iter` replaces both networks' settings that end in that name."""
        settings = {key: self._setting(key) for key in keys}
        if train_iter is not None:
            count = whole_number("train_iter", train_iter, minimum=0)
            settings |= {key: count for key in settings if key.endswith("_train_iter")}
        return settings

    @staticmethod
    def _as_results(outputs: Mapping[str, np.ndarray], steps: int) -> dict[str, float]:
        results = {name: value.item() for name, value in outputs.items()}
        check_finite_results(results, steps)
        return results

    def _lr_fraction(self, steps: int) -> float:
        return linear_interpolation(
            1.0, self._setting("final_lr_fraction"), self._share_of_run(steps)
        )

    def _path_kinds(self) -> dict[str, tuple[tf.DType, list[int | None]]]:
        """The types and shapes of the placeholders for steps, in the order of `chain`."""
        states = (self._input.dtype, [None, self.env_spec.flat_obs_dim])
        return {
            **dict.fromkeys(("states", "next_states"), states),
            **dict.fromkeys(("rewards", "terminated", "continues"), (tf.float32, [None])),
            "actions": (tf.float32, [None, self.policy.action_width]),
            "count": (tf.int32, []),
            "key": (tf.int32, [2]),
        }

    def _path_rows(self, steps: TransitionData) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The order of `chain`, and in that order the rows for those placeholders."""
        order, continues = steps.chain()
        return order, {
            "states": steps.state_set[order],
            "next_states": steps.new_state_set[order],
            "actions": self.policy.encode_actions(steps.action_set[order]),
            "rewards": steps.reward_set[order],
            "terminated": steps.terminated_set[order],
            "continues": continues,
        }

    def _assemble(self, learner_variables: Sequence[tf.Variable], fed_settings: Tensors) -> None:
        parameters = ParametersWithTensorflowVariable(
            tf_var_list=learner_variables,
            rest_parameters={},
            name=f"{self.name}_parameters",
            source_config=self.config,
            to_ph_parameter_dict=fed_settings,
            variable_role=Role.LEARNER,
        )
        names = ("policy", "value_func", "encoder", "value_encoder")
        listed = [{"obj": part, "attr_name": key} for key in names if (part := getattr(self, key))]
        MultiPlaceholderInput.__init__(self, listed, parameters)
