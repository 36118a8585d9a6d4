"""What the algorithms that learn from replay share: all but their networks and their losses."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from baconian.algo import losses
from baconian.algo.action_kinds import check_action_space
from baconian.algo.algo import ModelFreeAlgo, OffPolicyAlgo, SamplingPlan
from baconian.algo.bonus import ExplorationBonus, bonus_for
from baconian.algo.mlp_owner import MLPOwner
from baconian.algo.observation_input import ObservationInput
from baconian.algo.replay.buffer import BaseReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.replay.prioritised import PrioritisedReplayBuffer
from baconian.algo.replay.rows import Batch, Columns, RowLayout
from baconian.algo.replay.update import Moment, ReplayUpdate, Timing
from baconian.algo.sample_processor import Samples, separate_runs
from baconian.common.checks import all_finite, whole_number
from baconian.common.error import (
    InappropriateParameterSetting,
    MemoryBufferLessThanBatchSizeError,
    NonFiniteError,
)
from baconian.common.sample_data import TransitionData
from baconian.common.schedules import linear_interpolation
from baconian.common.seeding import RandomStream, derive_seed
from baconian.common.state import Attributes, Parts, Role
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.config.template import load_template
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import Tensors
from baconian.tf.optimizers import Adam, clip_by_global_norm, gradients_of
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable, default_session
from baconian.tf.workspace import Session

Config = DictConfig | Mapping[str, Any]
Schedules = Sequence[Mapping[str, Any]]

_SCALER_REFRESH_STEPS = 256
_NEVER = 2**31 - 1


class ReplayAlgo(ModelFreeAlgo, OffPolicyAlgo, MultiPlaceholderInput):
    """A subclass's constructor adds its networks and optimisers, and ends with `_assemble`.

    It implements `_learn` and `_act`, and names its `_RATES`.
    """

    _RATES: ClassVar[tuple[str, ...]]
    """Learning rates, which decay over the run. The first is that of the action values."""

    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        name: str,
        replay_buffer: BaseReplayBuffer | None,
        bonus: ExplorationBonus | None,
    ) -> None:
        self.config = config = construct_dict_config(config_or_config_dict, self)
        self._check_actions(env_spec)
        super().__init__(env_spec, name)
        self._input = ObservationInput.from_config(env_spec.obs_space, config)
        self.scaler = self._input.scaler
        self._warm_up_steps, self._batch_size = config("warm_up_steps"), config("batch_size")
        self._links_steps = config("n_step") > 1
        self._has_own_buffer = replay_buffer is None
        self.replay_buffer = self._checked(replay_buffer or self._default_buffer())
        self.bonus = bonus or bonus_for(env_spec, config, name)
        if self.bonus is not None and self.bonus.needs_scaled_states and not self._input.scales:
            raise InappropriateParameterSetting(f"{self.bonus.name} needs scale_observations.")
        seed_for = self.workspace.scope.seed_for
        self._training_draws = RandomStream(seed_for("exploring", name))
        self._testing_draws = RandomStream(seed_for("exploring in tests", name))
        self._networks: dict[str, MLPOwner] = {}
        self._target_networks: list[tuple[MLPOwner, MLPOwner]] = []
        self._target_pairs: list[tuple[tf.Variable, tf.Variable]] = []
        self._learner_variables: list[tf.Variable] = []
        self._session: Session | None = None
        self._updates = self._calls = self._scaled_steps = 0

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        every = self.config("train_every")
        return SamplingPlan(every, every, self._fewest_steps())

    def prepare_to_train(self) -> None:
        self.replay_buffer._table.reserve()

    def seed_testing(self, seed: int) -> None:
        super().seed_testing(seed)
        self._testing_draws.restart(derive_seed(seed, "exploring in tests"))

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        self._session = sess  # `append_to_memory` takes none, and must fill this one's table.
        with default_session(sess):
            for part in (*self._networks.values(), self.parameters, *filter(None, [self.bonus])):
                part.init()
            for network, target in self._target_networks:
                target.copy_from(network)
            if source_obj is not None:
                self.copy_from(source_obj)
        super().init()

    @register_counter_info_to_status_decorator(1, "append_to_memory")
    def append_to_memory(self, samples: Samples) -> None:
        """A `TransitionData` continues the one before it. Each trajectory stands alone."""
        with default_session(self._session):
            for steps in separate_runs(samples):
                self.replay_buffer._add(self._rows_of(steps, is_new=True))
                if self._links_steps:
                    self.replay_buffer._link(steps)
            self._refresh_scaler()

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train", under_status="TRAIN")
    def train(
        self,
        batch_data: Samples | None = None,
        train_iter: int | None = None,
        sess: Session | None = None,
        update_target: bool = True,
    ) -> dict[str, float]:
        """Makes `train_iter` updates, each on a new batch from replay or on all of `batch_data`.

        Returns the means of the updates' losses and statistics.
        """
        self.set_status("TRAIN")
        settings = self.parameters.present_values()
        updates = settings["train_iter"] if train_iter is None else train_iter
        timing = self._timing(settings, whole_number("train_iter", updates, 1), update_target)
        with default_session(sess or self._session):
            rows = None if batch_data is None else self._given_rows(batch_data)
            if rows is None:
                self._check_replay()
            fed = self._fed_settings(settings, timing.updates if rows is None else 0)
            sums = self._update(fed, timing, self.update_keys.next_key(), rows)
            results = self._summarised(sums, timing)
            for name, value in results.items():
                if not math.isfinite(value):
                    raise NonFiniteError(f"{name} is {value} after {self._steps} steps.")
            if self.bonus is not None:
                results |= self.bonus.after_updates(results)
        self._updates += timing.updates
        self._calls += 1
        return results

    @register_counter_info_to_status_decorator(1, "test", under_status="TEST")
    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().test()

    save = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.save)
    load = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.load)

    def constructor_arguments(self) -> dict[str, Any]:
        # A schedule's clock is a closure, and loading must not depend on it.
        return super().constructor_arguments() | {"schedule_param_list": None}

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            **({} if self.bonus is None else {"bonus": self.bonus}),
            "observations": self._input,
            "replay": self.replay_buffer,
            "training_draws": self._training_draws,
            "testing_draws": self._testing_draws,
            "progress": Attributes(self, Role.PROGRESS, "_updates", "_calls", "_scaled_steps"),
        }

    # What a subclass implements.

    def _learn(self, batch: Batch, moment: Moment) -> tuple[Tensors, tf.Tensor]:
        """One update. Gives scalars to log, and each row's temporal-difference error."""
        raise NotImplementedError

    def _act(self, states: np.ndarray, explores: bool, sess: Session | None) -> np.ndarray:
        """Packed actions for the networks' inputs `states`."""
        raise NotImplementedError

    def _summarised(self, sums: dict[str, float], timing: Timing) -> dict[str, float]:
        return {name: total / timing.updates for name, total in sums.items()}

    # What a subclass builds with.

    @classmethod
    def _check_actions(cls, env_spec: EnvSpec) -> None:
        kinds = load_template(cls.template or "").actions
        check_action_space(cls.__name__, kinds, env_spec.action_space)

    def _add_network(self, role: str, network: Any, target_name: str | None = None) -> Any:
        """Makes `network` a part. Given a name, it gets a target, which is returned."""
        self._networks[role] = network
        if target_name is None:
            return None
        self._networks[f"target_{role}"] = target = network.make_copy(name=target_name)
        self._target_networks.append((network, target))
        self._target_pairs += zip(network.variables, target.variables, strict=True)
        return target

    def _add_optimizer(self, role: str, weights: Sequence[tf.Variable]) -> Adam:
        with self.workspace.active(), tf.compat.v1.variable_scope(self.name):
            adam = Adam(f"{role}_adam", weights, self.config("adam_epsilon"), join_small=True)
        self._learner_variables += adam.variables
        return adam

    def _assemble(self, schedule_param_list: Schedules | None) -> None:
        with self.workspace.active(), tf.name_scope(self.name):
            settings = {
                name: tf.compat.v1.placeholder(tf.float32, [], name)
                for name in self.config.changeable()
                if "number" in load_template(self.template or "").settings[name].get("type", "")
            }
            self._update = ReplayUpdate(
                self._learn_with_bonus,
                self._target_pairs,
                settings,
                self.replay_buffer,
                self._input,
                self.config,
            )
            parameters = ParametersWithTensorflowVariable(
                tf_var_list=self._learner_variables,
                rest_parameters={},
                name=f"{self.name}_parameters",
                source_config=self.config,
                to_scheduler_param_tuple=schedule_param_list,
                variable_role=Role.LEARNER,
            )
        parts = [{"obj": network, "attr_name": role} for role, network in self._networks.items()]
        MultiPlaceholderInput.__init__(self, parts, parameters)

    def _td_loss(self, errors: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        terms = losses.huber(errors) if self.config("loss") == "huber" else tf.square(errors)
        mean = losses.weighted_mean(terms, weights)
        if self.config("loss_reduction") == "mean":
            return mean
        return mean * tf.reduce_sum(tf.cast(weights > 0, tf.float32))

    def _descend(
        self,
        loss_of: Callable[[], tuple[tf.Tensor, Any]],
        optimizer: Adam,
        rate: tf.Tensor,
        variable_norm: float | None = None,
    ) -> tuple[tf.Tensor, Any]:
        """One step down the first of `loss_of()`, which is returned whole."""
        outputs, gradients = gradients_of(loss_of, optimizer.weights)
        if variable_norm is not None:
            gradients = [clip_by_global_norm([each], variable_norm)[0] for each in gradients]
        optimizer.apply(gradients, rate, self._clipped)
        return outputs

    def _clipped(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        if limit := self.config("max_grad_value"):
            gradients = [tf.clip_by_value(each, -limit, limit) for each in gradients]
        if limit := self.config("max_grad_norm"):
            gradients = clip_by_global_norm(gradients, limit)
        return gradients

    def _actions(self, obs: Any, deterministic: bool, sess: Session | None) -> np.ndarray:
        states = self._input(obs)
        if not (deterministic or self.is_testing) and self._steps < self._warm_up_steps:
            return self.env_spec.action_space.sample_batch(len(states), self._rng)
        return self._act(states, not deterministic, sess or self._session)

    @property
    def _rng(self) -> np.random.Generator:
        return (self._testing_draws if self.is_testing else self._training_draws).rng

    @property
    def _steps(self) -> int:
        return self.replay_buffer.steps_added

    # The rest is this class's own.

    def _learn_with_bonus(self, batch: Batch, moment: Moment) -> tuple[Tensors, tf.Tensor]:
        logs, td_errors = self._learn(batch, moment)
        if self.bonus is not None:
            rate = moment.settings[self._RATES[0]]
            logs = {**logs, **self.bonus.learn(batch, moment.new_key(), rate)}
        return logs, td_errors

    def _default_buffer(self) -> BaseReplayBuffer:
        spec, setting = self.env_spec, self.config
        shape = (spec.obs_space.number_count,) if spec.obs_space.shape is None else spec.obs_shape
        arguments = (setting("replay_size"), spec.action_shape, shape)
        if setting("prioritised"):
            return PrioritisedReplayBuffer(*arguments, setting("priority_alpha"), 1.0, 0.0)
        return UniformRandomReplayBuffer(*arguments)

    def _checked(self, buffer: BaseReplayBuffer) -> BaseReplayBuffer:
        needed = RowLayout([self.env_spec.obs_space.number_count], self.env_spec.action_shape)
        if vars(buffer._layout) != vars(needed):
            raise InappropriateParameterSetting(
                f"The replay buffer's shapes do not fit {self.env_spec}."
            )
        if buffer.limit < self.config("batch_size"):
            raise InappropriateParameterSetting(
                f"replay_size is {buffer.limit}, below batch_size, {self.config('batch_size')}."
            )
        return buffer

    def _fewest_steps(self) -> int:
        return max(self._warm_up_steps, self._batch_size)

    def _check_replay(self) -> None:
        is_warm = self._steps >= self._warm_up_steps
        if not is_warm or self.replay_buffer.nb_entries < self._batch_size:
            raise MemoryBufferLessThanBatchSizeError(
                f"{self.name} trains once its replay buffer has had {self._fewest_steps()} steps."
            )
        self._refresh_scaler()  # A script may have filled the buffer itself.

    def _given_rows(self, samples: Samples) -> np.ndarray:
        runs = separate_runs(samples)
        if not runs:
            raise MemoryBufferLessThanBatchSizeError(f"{self.name} has no samples to train on.")
        rows = np.concatenate([self._rows_of(steps, is_new=False) for steps in runs])
        if not self._input.is_fitted:
            self._input.update_with_numbers(self.replay_buffer._layout.split(rows).states)
        return rows

    def _rows_of(self, steps: TransitionData, is_new: bool) -> np.ndarray:
        """New steps get their bonus, once and for all."""
        observations, actions = self.env_spec.obs_space, self.env_spec.action_space
        rows = RowLayout.join(
            Columns(
                observations.to_numbers(steps.state_set),
                observations.to_numbers(steps.new_state_set),
                actions.to_numbers(steps.action_set),
                steps.reward_set,
                steps.terminated_set,
            )
        )
        if not all_finite(rows):
            steps.check_finite()
            raise NonFiniteError("The samples hold a number that is too large for float32.")
        if is_new and self.bonus is not None:
            bonuses = self.bonus(self._input(steps.state_set), self._input(steps.new_state_set))
            if not all_finite(bonuses):
                raise NonFiniteError(f"The bonus is not finite after {self._steps} steps.")
            self.replay_buffer._layout.split(rows).rewards[:] += (
                self._setting("bonus_scale") * bonuses
            )
        return rows

    def _refresh_scaler(self) -> None:
        """Shows the scaler the new states: often at first, and later in cheap, large groups."""
        unseen = self._steps - self._scaled_steps
        if unseen and unseen >= min(_SCALER_REFRESH_STEPS, self._scaled_steps):
            self._scaled_steps = self._steps
            if self._input.scales:
                newest = self.replay_buffer._newest(min(unseen, self.replay_buffer.nb_entries))
                self._input.update_with_numbers(newest.states)

    def _timing(self, settings: Mapping[str, Any], updates: int, moves_targets: bool) -> Timing:
        every = settings["target_update_every"]
        if not moves_targets:
            first_move = _NEVER
        elif settings["target_update_unit"] == "call":
            first_move = _NEVER if self._calls % every else updates - 1
        else:
            first_move = -(self._updates + 1) % every
        return Timing(updates, self._updates % _NEVER, first_move, every)

    def _fed_settings(self, settings: Mapping[str, Any], batches: int) -> dict[str, Any]:
        """The settings as the graph takes them, for that many `batches` from replay."""
        fed, progress = dict(settings), self._share_of_run(self._steps)
        if fed["target_decay"] is not None:
            fed["tau"] = 1 - fed["target_decay"]
        if self._has_own_buffer:
            fed["priority_beta"] = linear_interpolation(fed["priority_beta"], 1.0, progress)
        else:
            fed["priority_beta"] = self.replay_buffer._take_beta(batches)
        for name in self._RATES:
            fed[name] *= linear_interpolation(1.0, fed["final_lr_fraction"], progress)
        return fed
