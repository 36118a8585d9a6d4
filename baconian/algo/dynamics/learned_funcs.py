"""Rewards and ends that a network learns from the state, the action and the new state."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.networks import model_layers
from baconian.algo.dynamics.regressor import Fitting, Loss, Regressor, standard_scale
from baconian.algo.dynamics.rewards import RewardFunc
from baconian.algo.dynamics.step_func import StepFunc
from baconian.algo.dynamics.steps import StepRows, box_observations
from baconian.algo.dynamics.terminals import TerminalFunc
from baconian.algo.networks.flattener import Flattener
from baconian.common.samples import Samples
from baconian.common.seeding import RandomStream
from baconian.common.state import Attributes, Parts, Role, is_blank
from baconian.core.env import EnvSpec
from baconian.tf.placeholder_input import PlaceholderInput
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.variables import assign, get_variable
from baconian.tf.workspace import Workspace, current_workspace


class _LearnedFunc(StepFunc, PlaceholderInput):
    allow_duplicate_name = False
    learns = True
    _LOSS: ClassVar[Loss]

    def _build(
        self, env_spec: EnvSpec, hidden_sizes: Sequence[int], fitting: Fitting | None
    ) -> None:
        box_observations(env_spec, type(self).__name__)
        self.env_spec, self._workspace = env_spec, current_workspace()
        self._has_seen_data = False
        self._flatten_actions = Flattener(env_spec.action_space)
        self._draws = RandomStream(self._workspace.scope.seed_for("fitting", self.name))
        width = 2 * env_spec.flat_obs_dim + env_spec.flat_action_dim
        layers = model_layers(hidden_sizes, 1, "relu", weight_decay=0.0)
        with self._workspace.active(), tf.compat.v1.variable_scope(self.name):
            self._regressor = Regressor(width, layers, self._LOSS, fitting or Fitting())
            self.bytes_per_row = self._regressor.network.bytes_per_row
            self._seen_range = get_variable("seen_range", np.zeros(2, np.float32), trainable=False)
        self.parameters = ParametersWithTensorflowVariable(
            [*self._regressor.variables, self._seen_range],
            {"learning_rate": self._regressor.fitting.learning_rate},
            f"{self.name}_parameters",
        )

    def init(self) -> None:
        self.parameters.init()
        self._regressor.init()
        self._has_seen_data = False

    def make_ready(self) -> None:
        if is_blank(self):
            self.init()
        self._regressor.build_calls()
        states, actions = self.env_spec.flat_obs_dim, self.env_spec.action_space.number_count
        self._call_for(states, actions, states)

    def train(self, batch_data: Samples, train_iter: int = 2000) -> dict[str, float]:
        steps = StepRows.to_fit(
            batch_data, self.env_spec, self.name, self._regressor.fitting.fewest_rows
        )
        targets = self._targets(steps).astype(float)[:, None]
        seen = [targets.min(), targets.max()]
        if self._has_seen_data:
            seen += list(self._workspace.session.run(self._seen_range))
        assign(self._workspace.session, [self._seen_range], [np.array([min(seen), max(seen)])])
        self._has_seen_data = True
        if np.float32(min(seen)) == np.float32(max(seen)):
            return {}
        scale = standard_scale(targets) if self._LOSS == "squared" else (np.zeros(1), np.ones(1))
        self._regressor.set_scales(standard_scale(steps.whole), scale)
        rate = self.parameters.value_of("learning_rate")
        return self._regressor.fit(steps.whole, targets, train_iter, rate, self._draws.rng)

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "regressor": self._regressor,
            "draws": self._draws,
            "seen": Attributes(self, Role.MODEL, "_has_seen_data"),
        }

    def _targets(self, steps: StepRows) -> np.ndarray:
        raise NotImplementedError

    def _output(self, states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
        rows = tf.concat([states, self._flatten_actions.in_graph(actions), new_states], axis=1)
        return self._regressor(rows)[0][:, 0]

    def _host_workspace(self) -> Workspace:
        return self._workspace

    def _note_initialised(self) -> None:
        """Its status does not say whether it has values."""


class LearnedRewardFunc(_LearnedFunc, RewardFunc):
    """Its rewards stay within one span of those it has seen, so that a wild state cannot pay."""

    _LOSS = "squared"

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "learned_reward",
        hidden_sizes: Sequence[int] = (64, 64),
        fitting: Fitting | None = None,
    ) -> None:
        RewardFunc.__init__(self, name)
        self._build(env_spec, hidden_sizes, fitting)

    def batch(self, states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
        low, high = tf.unstack(self._seen_range)
        rewards = self._output(states, actions, new_states)
        return tf.minimum(tf.maximum(rewards, 2 * low - high), 2 * high - low)

    @property
    def is_untrained(self) -> bool:
        return not self._has_seen_data

    def _targets(self, steps: StepRows) -> np.ndarray:
        return steps.rewards


class LearnedTerminalFunc(_LearnedFunc, TerminalFunc):
    """The probability of an end. Until it has seen one, that is 0, and its network does not run."""

    _LOSS = "logistic"

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "learned_terminal",
        hidden_sizes: Sequence[int] = (64, 64),
        fitting: Fitting | None = None,
    ) -> None:
        TerminalFunc.__init__(self, name)
        self._build(env_spec, hidden_sizes, fitting)

    def batch(self, states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
        low, high = tf.unstack(self._seen_range)
        return tf.cond(
            low < high,
            lambda: tf.sigmoid(self._output(states, actions, new_states)),
            lambda: tf.fill(tf.shape(states)[:1], low),
        )

    def _targets(self, steps: StepRows) -> np.ndarray:
        return steps.terminated
