"""What the algorithms that learn from replay share: all but their networks and their losses."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config, ModelFreeAlgo, OffPolicyAlgo, SamplingPlan
from baconian.algo.encoders import Encoder, check_takes, or_none
from baconian.algo.exploration import ExplorationBonus, bonus_for
from baconian.algo.learners.descent import Descent
from baconian.algo.learners.replay_memory import ReplayMemory
from baconian.algo.learners.replay_update import ReplayUpdate, Timing, blend, is_peak
from baconian.algo.memory.buffer import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Draws, Moment, Passes, Source
from baconian.algo.networks.mlp_owner import MLPOwner
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.algo.networks.viewpoint import Viewpoint
from baconian.common.checks import check_finite_results, whole_number
from baconian.common.files import PathLike
from baconian.common.memory import check_room
from baconian.common.samples import Samples
from baconian.common.schedulers import linear_interpolation
from baconian.common.seeding import RandomStream, derive_seed
from baconian.common.state import Attributes, Parts, Role
from baconian.config.dict_config import construct_dict_config
from baconian.config.template import load_template
from baconian.core.env import EnvSpec
from baconian.core.per_asker import StreamPerAsker
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import Tensors
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import Session

Schedules = Sequence[Mapping[str, Any]]

_NEVER = 2**31 - 1


class ReplayAlgo(ModelFreeAlgo, OffPolicyAlgo, MultiPlaceholderInput):
    """A subclass's constructor adds its networks and optimisers, and ends with `_assemble`.

    It implements `_learn` and `_act`, and names its `_RATES`. Flat observations reach its networks
    through `_encoder`, or for the target networks through `_target_encoder`.
    """

    _RATES: ClassVar[tuple[str, ...]]
    """Learning rates, which decay over the run. The first is that of the action values."""
    _source_kind: type[Source] = Draws
    """With `Passes`, `train` makes the set number of `passes` over the table, and empties it."""

    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        name: str,
        replay_buffer: BaseReplayBuffer | None,
        bonus: ExplorationBonus | None,
        encoder: Encoder | None,
    ) -> None:
        self.config = config = construct_dict_config(config_or_config_dict, self)
        self._check_actions(env_spec)
        super().__init__(env_spec, name)
        self.bonus = bonus or bonus_for(env_spec, config, name)
        self._memory = ReplayMemory(env_spec, config, replay_buffer, self.bonus, bool(encoder))
        self._input, self.replay_buffer = self._memory.observations, self._memory.buffer
        self.scaler = self._input.scaler
        self._has_own_buffer = replay_buffer is None
        seed_for = self.workspace.scope.seed_for
        self._draws = StreamPerAsker(
            self, RandomStream, seed_for("exploring", name), seed_for("exploring in tests", name)
        )
        self._networks: dict[str, NetworkOwner] = {}
        self._target_networks: list[tuple[NetworkOwner, NetworkOwner]] = []
        self._target_pairs: list[tuple[tf.Variable, tf.Variable]] = []
        self._learner_variables: list[tf.Variable] = []
        self._storage = self.replay_buffer._table.storage
        self._updates = self._calls = 0

        self.encoder = encoder
        self._encoder = self._target_encoder = or_none(encoder, env_spec)
        self._feature_spec = env_spec
        """What the networks that are added next must take."""
        view = Viewpoint(env_spec.obs_space, self._input, chosen_session=lambda: self._session)
        self._view = self._target_view = view
        """What stands before those networks, and before their targets."""
        if encoder is not None:
            self._target_encoder = self._add_network("encoder", encoder, f"{name}_target_encoder")
            self._feature_spec = encoder.feature_spec
            self._view = dataclasses.replace(view, encode=encoder._features)
            self._target_view = dataclasses.replace(view, encode=self._target_encoder._features)

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        every = self.config("train_every")
        return SamplingPlan(every, every, self._memory.fewest_steps, keeps_samples=True)

    def prepare_to_train(self) -> None:
        self._memory.reserve(self._last_step)

    def seed_testing(self, seed: int) -> None:
        super().seed_testing(seed)
        self._draws.seed_testing(derive_seed(seed, "exploring in tests"))

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        self._storage.choose(sess)
        with self._storage.using(sess):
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
        with self._storage.using(None):
            self._memory.append(samples, self._setting("bonus_scale"))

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
        passes = self._source if isinstance(self._source, Passes) else None
        if train_iter is None:
            train_iter = round(settings["passes" if passes else "train_iter"])
        updates = whole_number("train_iter", train_iter, 1)
        with self._storage.using(sess):
            rows = None if batch_data is None else self._memory.as_rows(batch_data)
            if rows is None:
                self._memory.check_ready(is_emptied_by_updates=passes is not None)
                updates *= passes.batches_in_a_pass if passes else 1
            timing = self._timing(settings, updates, update_target)
            fed = self._fed_settings(settings, timing.updates if rows is None else 0)
            sums = self._update(fed, timing, self.update_keys.next_key(), rows)
            results = self._summarised(sums, timing)
            check_finite_results(results, self._steps)
            if passes and rows is None:
                self.replay_buffer.reset()
            if self.bonus is not None:
                results |= self.bonus.after_updates(results)
        self._updates += timing.updates
        self._calls += 1
        return results

    @register_counter_info_to_status_decorator(1, "test", under_status="TEST")
    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().test()

    @record_return_decorator(which_recorder="self")
    def save(
        self,
        global_step: int,
        save_path: PathLike | None = None,
        name: str | None = None,
        sess: Session | None = None,
    ) -> dict[str, Any]:
        with self._storage.using(sess):
            return super().save(global_step, save_path, name)

    @record_return_decorator(which_recorder="self")
    def load(
        self,
        path_to_model: PathLike,
        model_name: str | None = None,
        global_step: int | None = None,
        sess: Session | None = None,
    ) -> dict[str, Any]:
        with self._storage.using(sess):
            return super().load(path_to_model, model_name, global_step)

    def constructor_arguments(self) -> dict[str, Any]:
        # A schedule's clock is a closure, and loading must not depend on it.
        return super().constructor_arguments() | {"schedule_param_list": None}

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            **self._memory.declare_state(),
            **self._draws.declared_as("draws"),
            "progress": Attributes(self, Role.PROGRESS, "_updates", "_calls"),
        }

    # What a subclass implements.

    def _learn(self, batch: Batch, moment: Moment) -> tuple[Tensors, tf.Tensor]:
        """One update. Gives scalars to log, and each row's temporal-difference error."""
        raise NotImplementedError

    def _observe(self, states: np.ndarray, sess: Session | None) -> np.ndarray:
        """What `_act` takes. It runs in the warm-up too, since a memory must follow every step."""
        return states

    def _act(self, seen: np.ndarray, explores: bool, sess: Session | None) -> np.ndarray:
        """A packed action for each row."""
        raise NotImplementedError

    def _move_targets(self, tau: tf.Tensor) -> None:
        blend(self._target_pairs, tau)

    def _summarised(self, sums: dict[str, float], timing: Timing) -> dict[str, float]:
        return {name: x if is_peak(name) else x / timing.updates for name, x in sums.items()}

    # What a subclass builds with.

    def _add_network(self, role: str, network: Any, target_name: str | None = None) -> Any:
        """Makes `network` a part. Given a name, it gets a target, which is returned."""
        check_takes(network, self._feature_spec)
        self._networks[role], network._viewpoint = network, self._view
        if target_name is None:
            return None
        self._networks[f"target_{role}"] = target = network.make_copy(name=target_name)
        target._viewpoint = self._target_view
        self._target_networks.append((network, target))
        self._target_pairs += zip(network.variables, target.variables, strict=True)
        return target

    def _add_descent(
        self, role: str, weights: Sequence[tf.Variable], *norms: float | None
    ) -> Descent:
        with self.workspace.active(), tf.compat.v1.variable_scope(self.name):
            descent = Descent(f"{role}_adam", weights, self.config, *norms)
        self._learner_variables += descent.variables
        return descent

    def _check_batch_fits(self) -> None:
        factors = ("batch_size", "sequence_length", "action_samples")
        sizes = {key: self.config(key) for key in factors if key in self.config}
        networks = [part.network for part in self._networks.values() if isinstance(part, MLPOwner)]
        row_bytes = sum(network.bytes_per_row for network in networks) // 2  # Half are targets.
        row_bytes += 16 * self.env_spec.flat_obs_dim
        check_room(math.prod(sizes.values()) * row_bytes, "An update", " or ".join(sizes))

    def _assemble(self, schedule_param_list: Schedules | None) -> None:
        self._check_batch_fits()
        with self.workspace.active(), tf.name_scope(self.name):
            settings = {
                name: tf.compat.v1.placeholder(tf.float32, [], name)
                for name in self.config.changeable()
                if "number" in load_template(self.template or "").settings[name].get("type", "")
            }
            self._source = self._source_kind(self.replay_buffer, self.config)
            # The frames of images are on the host, which XLA cannot call.
            suits_xla = self._encoder.suits_xla and self._memory.frames is None
            self._update = ReplayUpdate(
                self._learn,
                self._move_targets,
                settings,
                self._RATES[0],
                self._memory,
                self.config,
                self._source,
                self.config("xla") and suits_xla,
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

    def _actions(self, obs: Any, deterministic: bool, sess: Session | None) -> np.ndarray:
        sess = sess or self._session
        seen = self._observe(self._input(obs), sess)
        if not (deterministic or self.is_testing) and self._steps < self._memory.warm_up_steps:
            return self.env_spec.action_space.sample_batch(len(seen), self._rng)
        return self._act(seen, not deterministic, sess)

    @property
    def _rng(self) -> np.random.Generator:
        return self._draws.present.rng

    @property
    def _session(self) -> Session | None:
        return self._storage.chosen_session

    @property
    def _steps(self) -> int:
        return self.replay_buffer.steps_added

    # The rest is this class's own.

    def _timing(self, settings: Mapping[str, Any], updates: int, moves_targets: bool) -> Timing:
        every = max(round(settings["target_update_every"]), 1)  # A schedule gives fractions.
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
        if not self._has_own_buffer:
            fed["priority_beta"] = self.replay_buffer._take_beta(batches)
        elif "priority_beta" in fed:
            fed["priority_beta"] = linear_interpolation(fed["priority_beta"], 1.0, progress)
        for name in self._RATES:
            fed[name] *= linear_interpolation(1.0, fed["final_lr_fraction"], progress)
        return fed
