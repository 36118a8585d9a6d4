"""What PPO and AWR share: a stochastic policy and state values, learned from runs of steps."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import ModelFreeAlgo, SamplingPlan
from baconian.algo.encoders import Encoder, Encoders, check_takes, or_none
from baconian.algo.learners.acting import Acting
from baconian.algo.learners.settings import parameters_of, setting_placeholders
from baconian.algo.learners.value_unit import ValueUnit
from baconian.algo.memory.paths import Paths
from baconian.algo.networks.observation_input import ObservationInput
from baconian.algo.networks.viewpoint import Viewpoint
from baconian.algo.policy import NormalDistributionMLPPolicy
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import check_finite_results, whole_number
from baconian.common.memory import check_room
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.schedulers import linear_interpolation
from baconian.common.state import Parts
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import CompiledCall, Tensors, placeholders
from baconian.tf.loops import FEWEST_ROWS, pad_rows
from baconian.tf.network import check_one_mode
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.workspace import Session, default_session

# Storing this often lets a scaler find the observations' scale early in the first rollout.
_STORE_EVERY_PER_ENV = 128
_SCALAR: Any = (tf.float32, [])


class RolloutAlgo(ModelFreeAlgo, MultiPlaceholderInput):
    """A subclass's constructor sets `config`, calls `add_networks`, and ends with `compile`.

    In the graph, `settings` holds a placeholder for each number in the template that may change.
    Its `lr_fraction` is the share of the learning rates that their decay has left.
    """

    def act(
        self, states: tf.Tensor, memory: tf.Tensor, key: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions at scaled, flat `states`, drawn with `key` or else the likeliest."""
        return self.policy.propose(self.encoders.policy(states), key), memory

    def learn(self, paths: Paths, key: tf.Tensor) -> Tensors:
        """One whole update. Gives scalars to log."""
        raise NotImplementedError

    def distribution_at(self, states: tf.Tensor) -> Distribution:
        return self.policy.distribution(self.encoders.policy(states))

    def values_at(self, states: tf.Tensor) -> tf.Tensor:
        return self.value_func(self.encoders.value(states))

    @property
    def first_log_variance(self) -> float:
        raise NotImplementedError

    # What agents and scripts call.

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        return SamplingPlan(self.config("rollout_steps"), _STORE_EVERY_PER_ENV * num_envs)

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        with default_session(sess):
            for part in (*self._parts.values(), self.parameters):
                part.init()
            self.reset_deviation()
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
        return self.acting.packed(self.acting(self.observations(obs), key, sess)[0])

    def act_in_graph(self, numbers: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.act(self.observations.as_it_stands(numbers), memory, None)

    def warm_up(self, trajectory_data: TrajectoryData) -> None:
        self.observations.update(trajectory_data("state_set"))

    @register_counter_info_to_status_decorator(1, "test", under_status="TEST")
    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().test()

    save = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.save)
    load = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.load)

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "observations": self.observations,
            "unit": self.value_unit,
        }

    # What a subclass builds with.

    def add_networks(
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
        self.encoders = Encoders(or_none(encoder, spec), or_none(self.value_encoder, spec))
        for network in (policy, value_func):
            check_takes(network, self.encoders.policy.feature_spec)
            check_one_mode(network.network, type(self).__name__)
        self.observations = ObservationInput.from_config(
            spec.obs_space, self.config, bool(encoder), time_index
        )
        self.scaler = self.observations.scaler
        self.value_unit = ValueUnit(lambda: self.setting("gamma"))
        for owner, front in zip((policy, value_func), self.encoders, strict=True):
            owner.viewpoint = Viewpoint(spec.obs_space, self.observations, front.features_of)
            if isinstance(front, Encoder):
                front.viewpoint = Viewpoint(spec.obs_space, self.observations)
        with self.workspace.active(), tf.name_scope(self.name):
            self.settings = setting_placeholders(self) | placeholders({"lr_fraction": _SCALAR})
            self.acting = Acting(self.name, self.act, self.observations, spec.action_space)

    def compile(self, variables: Sequence[tf.Variable], inputs: Tensors, xla: bool) -> None:
        """Builds the call of `learn`, which may also read the placeholders `inputs`.

        `variables` are those that are saved beside the networks', such as the optimisers'.
        """
        states = (self.observations.dtype, [None, self.env_spec.flat_obs_dim])
        actions, column = (tf.float32, [None, self.policy.action_width]), (tf.float32, [None])
        kinds = Paths(states, states, actions, column, column, column, (tf.int32, []))._asdict()
        own = placeholders({**kinds, "key": (tf.int32, [2])})
        paths = Paths._make(own[name] for name in Paths._fields)
        self.uses_xla = xla and self.encoders.policy.suits_xla
        self._update = CompiledCall(
            lambda x: self.learn(paths, x["key"]), {**self.settings, **inputs, **own}, self.uses_xla
        )
        parameters = parameters_of(self, variables, self.settings, self._update.inputs)
        names = ("policy", "value_func", "encoder", "value_encoder")
        listed = [{"obj": part, "attr_name": key} for key in names if (part := getattr(self, key))]
        MultiPlaceholderInput.__init__(self, listed, parameters)

    def fed_settings(self, train_iter: int | None, steps_so_far: int) -> dict[str, Any]:
        """`train_iter` replaces both networks' settings that end in that name."""
        fed = dict(self.parameters.present_values())
        if train_iter is not None:
            count = whole_number("train_iter", train_iter, minimum=0)
            fed |= {key: count for key in fed if key.endswith("_train_iter")}
        progress = self.share_of_run(steps_so_far)
        return fed | {"lr_fraction": linear_interpolation(1.0, fed["final_lr_fraction"], progress)}

    def paths_of(self, steps: TransitionData) -> tuple[np.ndarray, Paths]:
        """The order of `chain`, and in that order the steps as arrays, without padding."""
        order, continues = steps.chain()
        states, next_states = steps.state_set[order], steps.new_state_set[order]
        actions = self.policy.encode_actions(steps.action_set[order])
        rewards, terminated = steps.reward_set[order], steps.terminated_set[order]
        return order, Paths(
            states, next_states, actions, rewards, terminated, continues, len(steps)
        )

    def update(
        self, paths: Paths, fed: Mapping[str, Any], sess: Session | None, rows: int = FEWEST_ROWS
    ) -> dict[str, np.ndarray]:
        """Calls `learn` on `paths`, padded to at least that many `rows`."""
        padded = {k: x if k == "count" else pad_rows(x, rows) for k, x in paths._asdict().items()}
        return self._update({**fed, **padded, "key": self.update_keys.next_key()}, sess)

    def check_update_fits(self, steps: int, steps_key: str, *batch_keys: str) -> None:
        """An update holds `steps`, or the whole run's, several times, and a minibatch too."""
        steps = min(steps, self.last_step or steps)
        rows = steps + max(self.config(key) or 0 for key in batch_keys)
        row_bytes = self.policy.network.bytes_per_row + 32 * self.env_spec.flat_obs_dim
        check_room(rows * row_bytes, "An update", " or ".join((steps_key, *batch_keys)))

    def reset_deviation(self) -> None:
        if isinstance(self.policy, NormalDistributionMLPPolicy):
            self.policy.set_log_variance(self.first_log_variance)

    @staticmethod
    def as_results(outputs: Mapping[str, np.ndarray], steps: int) -> dict[str, float]:
        results = {name: value.item() for name, value in outputs.items()}
        check_finite_results(results, steps)
        return results
