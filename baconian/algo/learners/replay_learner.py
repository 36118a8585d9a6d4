"""Drives an algorithm's `learn` from a replay table."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.encoders import Encoder
from baconian.algo.encoders.encoder import NoEncoder
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.learners.goal_learning import GoalLearning
from baconian.algo.learners.network_set import NetworkSet
from baconian.algo.learners.replay_memory import ReplayMemory
from baconian.algo.learners.replay_update import Call, Learn, ReplayUpdate
from baconian.algo.learners.settings import Schedules, Settings, ramp
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.sources import Draws, Passes, Source
from baconian.algo.networks.descent import Descent, all_within, each_within
from baconian.algo.networks.mlp_owner import MLPOwner
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.algo.networks.viewpoint import Viewpoint
from baconian.common.checks import check_finite_results, whole_number
from baconian.common.error import InappropriateParameterSetting
from baconian.common.memory import check_room
from baconian.common.samples import Samples
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.envs.episodes import Episodes
from baconian.tf.loops import pad_rows
from baconian.tf.optimizers import Adam
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.variables import assign, get_variable

_NEVER = 2**31 - 1
_BONUS_SHARE_OF_RUN = 0.75  # In the rest, the values become those of the task alone.


class ReplayLearner(Stateful):
    """Owns the table, the batches, the optimisers, the targets and the compiled loop of `algo`.

    Priorities, n-step returns, scaling, bonuses, decaying rates and the exchange between workers
    are all its work.
    """

    def __init__(
        self,
        algo: ActingAlgo,
        buffer: BaseReplayBuffer | None,
        bonus: ExplorationBonus | None,
        encoder: Encoder | None,
        mixes_in_data: bool = True,
    ) -> None:
        self._algo, self._config, spec = algo, algo.config, algo.env_spec
        self.memory = ReplayMemory(spec, self._config, buffer, bonus, bool(encoder), algo.exchange)
        if not mixes_in_data:  # Draws are with replacement, so even a short log will do.
            self.memory.fewest_steps = 1
        elif algo.data_set:
            self.memory.keep_data_apart()
        self.storage = storage = self.memory.buffer.table.storage
        view = Viewpoint(
            spec.obs_space,
            self.memory.observations,
            chosen_session=lambda: storage.chosen_session,
            reward_unit=lambda: self.reward_unit,
        )
        self.networks = NetworkSet(algo.name, spec, encoder, view)
        self.settings = Settings(algo)
        self.source_kind: type[Source] = Draws
        """With `Passes`, `train` makes the set number of `passes` over the table and empties it."""
        self.in_place_of_null: dict[str, float] = {}
        """What the graph gets for a setting that is null."""
        self.variables: list[tf.Variable] = []
        self._rates: list[str] = []
        self._has_own_buffer = buffer is None
        self.updates = self._calls = 0
        self.value_scales: list[tf.Variable] | None = None
        """What the values are in proportion to, if not the last layers of their networks."""
        self.memory.rewards.on_jump = self._keep_values

    @property
    def reward_unit(self) -> float:
        """The reward that is 1 in a batch, and so to the networks."""
        return self.memory.rewards.value

    def add_descent(
        self,
        role: str,
        parts: Sequence[NetworkOwner | NoEncoder | tf.Variable],
        rate: str,
        variable_norm: float | None = None,
        norm: float | None = None,
    ) -> Descent:
        """Adam for the weights of `parts`, at the setting named `rate`, which decays over the run.

        `variable_norm` limits each weight's gradient, and `norm` replaces `max_grad_norm`.
        """
        weights = [weight for part in parts for weight in getattr(part, "variables", [part])]
        with self._algo.workspace.active(), tf.compat.v1.variable_scope(self._algo.name):
            adam = Adam(f"{role}_adam", weights, self._config("adam_epsilon"), join_small=True)
            limits = (each_within(variable_norm), all_within(self._config, norm))
            learning = [part for part in parts if isinstance(part, MLPOwner)]
            descent = Descent(
                adam, lambda: self.settings[rate], *limits, learning, self._algo.exchange
            )
        self.variables += descent.variables
        self._rates += [] if rate in self._rates else [rate]
        return descent

    def add_variable(self, name: str, first_value: np.ndarray) -> tf.Variable:
        """A variable that is saved and copied with the optimisers' own."""
        with self._algo.workspace.active():
            self.variables.append(get_variable(f"{self._algo.name}/{name}", first_value))
        return self.variables[-1]

    def compile(
        self, learn: Learn, schedules: Schedules | None
    ) -> ParametersWithTensorflowVariable:
        """Builds the loop around `learn`, and gives the algorithm's parameter object."""
        config, memory, networks = self._config, self.memory, self.networks
        self._check_batch_fits()
        with self._algo.workspace.active(), tf.name_scope(self._algo.name):
            source = self.source_kind(memory.buffer, config)
            if memory.data and type(source) is not Draws:
                raise InappropriateParameterSetting(
                    f"data cannot be mixed into batches from {type(source).__name__}."
                )
            memory.links_steps |= source.is_sequential
            self._passes = source if isinstance(source, Passes) else None
            calls_host = memory.frames is not None or self._algo.exchange.workers > 1
            xla = config("xla") and networks.encoder.suits_xla and not calls_host
            self.goals = GoalLearning(self._algo.env_spec.obs_space, config, memory, source)
            self.update = ReplayUpdate(
                learn,
                networks.move_targets,
                self.settings,
                self._rates,
                memory,
                config,
                source,
                xla,
            )
            return self.settings.as_parameters(self.variables, self.update.input_names, schedules)

    def train(
        self,
        batch_data: Samples | None,
        train_iter: int | None,
        moves_targets: bool,
        fed: dict[str, Any],
    ) -> dict[str, float]:
        """`fed` holds the settings, and is filled up with the call's other inputs."""
        memory, passes = self.memory, self._passes
        if batch_data is not None:
            self.check_takes_rows()
        if train_iter is None:
            train_iter = round(fed["passes" if passes else "train_iter"])
        updates = whole_number("train_iter", train_iter, 1)
        rows = None if batch_data is None else memory.as_rows(batch_data)
        if rows is None:
            self.read_data()
            memory.check_ready(is_emptied_by_updates=passes is not None)
            self.update.draw_from(self.goals.source)
            updates *= passes.batches_in_a_pass if passes else 1
        if not self._has_own_buffer:
            fed["priority_beta"] = memory.buffer.take_beta(updates if rows is None else 0)
        size = memory.buffer.table.size if rows is None else len(rows)
        key = self._algo.update_keys.next_key().tolist()
        call = Call(updates, *self._timing(fed, updates, 0, moves_targets), size, *key)
        self._count_calls(1, updates)
        if rows is not None and not self.networks.have_training_mode:
            rows = pad_rows(rows)  # It saves compiling, but a batch's statistics would count it.
        results = self.results_of(self.update(fed, call, rows), updates)
        if passes and rows is None:
            memory.buffer.reset()
        if memory.bonus is not None:
            results |= memory.bonus.after_updates(results)
        return results

    def read_data(self) -> None:
        """Takes in what the setting `data` names, unless it has, or a checkpoint has brought it."""
        if (data_set := self._algo.data_set) and self.memory.lacks_data:
            self.memory.take_data(data_set.read())

    def check_takes_rows(self) -> None:
        if self.source_kind.is_sequential:
            raise InappropriateParameterSetting(
                f"{self._algo.name} draws its sequences from replay: give the steps to "
                "append_to_memory."
            )

    def results_of(self, sums: np.ndarray, updates: int) -> dict[str, float]:
        results = self.update.summarised(sums.tolist(), updates)
        check_finite_results(results, self.memory.buffer.steps_added)
        return results

    def steady(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The `settings` as the graph takes them."""
        fed = {**self._config.constants, **settings}
        for name, value in self.in_place_of_null.items():
            if fed[name] is None:
                fed[name] = value
        if fed["target_decay"] is not None:
            fed["tau"] = 1 - fed["target_decay"]
        return fed

    def paced(self, settings: Mapping[str, Any], steps: Any, planned: Any) -> dict[str, Any]:
        """The rates and a renewed bonus as they have decayed, and priority_beta as it has grown."""
        decay = ramp(1.0, settings["final_lr_fraction"], steps, planned)
        paced = {name: settings[name] * decay for name in self._rates}
        if self._config.config_dict.get("prioritised"):
            paced["priority_beta"] = ramp(settings["priority_beta"], 1.0, steps, planned)
        if (bonus := self.memory.bonus) is not None and bonus.is_renewed:
            span = None if planned is None else _BONUS_SHARE_OF_RUN * planned
            paced["bonus_scale"] = ramp(settings["bonus_scale"], 0.0, steps, span)
        return paced

    # For a loop in the graph, which stores steps and learns from them without the host.

    def suits_loop(self, steps_at_once: int) -> bool:
        memory = self.memory
        needs_host = memory.bonus or memory.frames is not None or len(memory.buffer.origin.columns)
        fits = 2 * steps_at_once <= memory.buffer.limit
        draws_in_graph = type(self.goals.source) is Draws and memory.data is None
        return draws_in_graph and self._has_own_buffer and fits and not needs_host

    def planned_calls(self, added: np.ndarray) -> Call:
        """The next calls as columns. Each comes once the table has that many rows `added`."""
        buffer, settings = self.memory.buffer, self._algo.parameters.present_values()
        updates, count = max(round(settings["train_iter"]), 1), len(added)
        timing = self._timing(settings, updates, np.arange(count), True)
        sizes = np.minimum(buffer.table.size + added, buffer.limit)
        self._count_calls(count, updates)
        keys = self._algo.update_keys.next_keys(count).T
        return Call(*np.broadcast_arrays(updates, *timing, sizes, *keys))

    def inputs_of_loop(self, episodes: Episodes) -> dict[str, Any]:
        table = self.memory.buffer.table
        table.reserve()
        table.flush()
        places = {"position": table.position, "size": table.size}
        return {**self.update.present_moments(), **places, "behind": self.memory.behind(episodes)}

    def declare_state(self) -> Parts:
        counts = Attributes(self, Role.PROGRESS, "updates", "_calls")
        return {**self.memory.declare_state(), **self.goals.declare_state(), "progress": counts}

    def _timing(
        self, settings: Mapping[str, Any], updates: int, ahead: Any, moves_targets: bool
    ) -> tuple[Any, Any, int]:
        """`done`, `first_move` and `move_every` of the call that is so many `ahead`, or of each."""
        # A schedule gives fractions.
        every = 1 if self._passes else max(round(settings["target_update_every"]), 1)
        done = self.updates + ahead * updates
        if not moves_targets:
            first_move = _NEVER
        elif self._passes or settings["target_update_unit"] == "call":
            is_due = (self._calls + ahead) % every == 0
            first_move = _NEVER + is_due * (updates - 1 - _NEVER)
        else:
            first_move = -(done + 1) % every
        return done % _NEVER, first_move, every

    def _keep_values(self, factor: float) -> None:
        """Without this, one huge reward would multiply every value that has been learned."""
        if self.updates:
            session = self.storage.session()
            scales = self.value_scales or self.networks.value_layers()
            assign(session, scales, [factor * values for values in session.run(scales)])

    def _count_calls(self, calls: int, updates_each: int) -> None:
        self._calls += calls
        self.updates += calls * updates_each

    def _check_batch_fits(self) -> None:
        factors = ("batch_size", "sequence_length", "horizon", "action_samples")
        sizes = {key: self._config(key) for key in factors if key in self._config}
        row_bytes = self.networks.bytes_per_row + 16 * self._algo.env_spec.flat_obs_dim
        check_room(math.prod(sizes.values()) * row_bytes, "An update", " or ".join(sizes))
