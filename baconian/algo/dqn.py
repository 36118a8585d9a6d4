"""Deep Q-learning. B is the number of rows, and N the number of actions."""

import functools
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config, ValueBasedAlgo
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.exploration.epsilon import epsilon_greedy
from baconian.algo.learners.default_networks import default_action_values
from baconian.algo.learners.descent import td_loss
from baconian.algo.learners.replay_algo import ReplayAlgo, Schedules
from baconian.algo.learners.replay_update import Timing, blend
from baconian.algo.maths import losses
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.value_func import DiscreteMLPQValueFunction, MLPQValueFunction
from baconian.common.checks import all_finite, typechecked
from baconian.common.error import NonFiniteError
from baconian.common.samples import Samples
from baconian.common.schedulers import linear_interpolation
from baconian.config.dict_config import DictConfig
from baconian.config.spec import DEFAULT_STEPS
from baconian.core.env import EnvSpec
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import GraphCall, Tensors, extending
from baconian.tf.workspace import Session

__all__ = ["DQN"]


class DQN(ReplayAlgo, ValueBasedAlgo):
    """DQN (Mnih et al., 2015), with double targets (van Hasselt et al., 2016) as a setting."""

    template = "dqn"
    _RATES = ("learning_rate",)

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: DiscreteMLPQValueFunction | MLPQValueFunction,
        schedule_param_list: Schedules | None = None,
        name: str = "dqn",
        replay_buffer: BaseReplayBuffer | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__(env_spec, config_or_config_dict, name, replay_buffer, bonus, encoder)
        self._first_action, _ = env_spec.action_space.bound()
        self.q_value_func = value_func
        self.target_q_value_func = self._add_network("q_value_func", value_func, f"{name}_target")
        self._descend = self._add_descent("q", [*value_func.variables, *self._encoder.variables])
        with self.workspace.active():
            states = self._input.rows_placeholder("state")
            self._values = GraphCall([states], [self._values_at(states)])
            self._target_values = GraphCall([states], [self._target_values_at(states)])
        self._assemble(schedule_param_list)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str = "dqn",
        *,
        network: Network | None = None,
    ) -> Self:
        cls._check_actions(env_spec)
        encoder, seen = encoder_for(env_spec, config, name, network)
        value_func = default_action_values(seen, config, name)
        return cls(env_spec, config, value_func, name=name, encoder=encoder)

    @property
    def epsilon(self) -> float:
        """The present probability of a random action, once the warm-up is over."""
        settings = self.parameters.present_values()
        span = settings["epsilon_decay_fraction"] * (self.planned_steps or DEFAULT_STEPS)
        progress = min(self._steps / span, 1.0) if span else 1.0
        return linear_interpolation(
            settings["epsilon_initial"], settings["epsilon_final"], progress
        )

    @register_counter_info_to_status_decorator(1, "predict_counter")
    def predict(
        self,
        obs: Any,
        sess: Session | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
    ) -> int | list[int]:
        """The action for one observation, or a list of them for a batch."""
        actions = self._actions(obs, deterministic, sess).tolist()
        return actions if batch_flag or len(actions) != 1 else actions[0]

    # Stored records index DQN's entries by these counters.
    train = register_counter_info_to_status_decorator(1, "train_counter")(ReplayAlgo.train)
    test = register_counter_info_to_status_decorator(1, "test_counter")(ReplayAlgo.test)

    def append_to_memory(self, samples: Samples) -> None:
        before = self._steps
        super().append_to_memory(samples)
        self._status.update_info("replay_buffer_data_total_count", self._steps - before)

    def act_in_graph(self, numbers: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        values = self._values_at(self._input.as_it_stands(numbers))
        actions = tf.cast(tf.argmax(values, axis=1), tf.float32)[:, None] + self._first_action
        return tf.where(tf.math.is_finite(tf.reduce_sum(values)), actions, np.nan), memory

    def q_values(self, obs: Any, sess: Session | None = None) -> np.ndarray:
        """[B, N]: the value of each action, for one observation or many."""
        return self._values(self._input(obs), sess=sess or self._session)[0]

    def predict_target_with_q_val(
        self, obs: Any, sess: Session | None = None, batch_flag: bool = False
    ) -> tuple[Any, Any]:
        """The target network's best action and its value; lists of both for a batch."""
        (values,) = self._target_values(self._input(obs), sess=sess or self._session)
        actions, best = self._best_of(values).tolist(), values.max(axis=1).tolist()
        return (actions, best) if batch_flag or len(actions) != 1 else (actions[0], best[0])

    @functools.cached_property
    def update_target_q_value_func_op(self) -> tf.Operation:
        """For a script to run: one move of the target, by the settings as they now are."""
        tau = self._fed_settings(self.parameters.present_values(), 0)["tau"]
        with extending(self.workspace):
            return tf.group(blend(self._target_pairs, tau))

    def _act(self, seen: np.ndarray, explores: bool, sess: Session | None) -> np.ndarray:
        def greedy() -> np.ndarray:
            return self._best_of(self._values(seen, sess=sess)[0])

        if not explores:
            return greedy()
        space = self.env_spec.action_space
        return epsilon_greedy(greedy, space, len(seen), self.epsilon, self._rng)

    def _best_of(self, values: np.ndarray) -> np.ndarray:
        if not all_finite(values):
            raise NonFiniteError(
                f"The action values of {self.name} are not finite: an observation or a weight "
                "is not."
            )
        best = values.argmax(axis=1)
        return best + self._first_action if self._first_action else best

    def _values_at(self, states: tf.Tensor) -> tf.Tensor:
        return self.q_value_func.action_values(self._encoder(states))

    def _target_values_at(self, states: tf.Tensor) -> tf.Tensor:
        return self.target_q_value_func.action_values(self._target_encoder(states))

    def _learn(self, batch: Batch, moment: Moment) -> tuple[Tensors, tf.Tensor]:
        next_values = self._target_values_at(batch.next_states)  # [B, N]
        if self.config("double"):
            best = tf.argmax(self._values_at(batch.next_states), axis=1, output_type=tf.int32)
            next_value = losses.at_actions(next_values, best)
        else:
            next_value = tf.reduce_max(next_values, axis=1)
        targets = batch.rewards + batch.discounts * next_value
        actions = tf.cast(batch.actions[:, 0], tf.int32) - self._first_action

        def loss_of() -> tuple[tf.Tensor, tf.Tensor]:
            values = losses.at_actions(self._values_at(batch.states), actions)
            loss = td_loss(values - targets, batch.weights, self.config)
            loss += self._encoder.regularisation(batch.states, batch.weights)
            return loss + self.q_value_func.regularisation(), values

        loss, values = self._descend(loss_of, moment.settings["learning_rate"])
        logs = {"average_loss": loss, "mean_q": losses.normalised_mean(values, batch.weights)}
        return logs, values - targets

    def _summarised(self, sums: dict[str, float], timing: Timing) -> dict[str, float]:
        return super()._summarised(sums, timing) | {"epsilon": self.epsilon}
