"""Deep Q-learning. B is the number of rows, and N the number of whole actions."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.learners.acting import Sight
from baconian.algo.learners.default_networks import default_action_values
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.learners.replay_update import Logs
from baconian.algo.learners.settings import Schedules, ramp
from baconian.algo.maths import choices, heads, losses
from baconian.algo.maths.choices import JointActions
from baconian.algo.maths.noise import as_shares, gaussian_noise
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.value_func import DiscreteMLPQValueFunction, MLPQValueFunction
from baconian.common.checks import typechecked
from baconian.common.samples import Samples
from baconian.config.dict_config import DictConfig
from baconian.config.spec import DEFAULT_STEPS
from baconian.core.env import EnvSpec
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Session


class DQN(ReplayAlgo):
    """DQN (Mnih et al., 2015), with double targets (van Hasselt et al., 2016) as a setting."""

    template = default_name = "dqn"
    predicts_plain_actions = True

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: DiscreteMLPQValueFunction | MLPQValueFunction,
        schedule_param_list: Schedules | None = None,
        name: str | None = None,
        replay_buffer: BaseReplayBuffer | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.q_value_func = value_func
        arguments = (name or self.default_name, schedule_param_list, replay_buffer)
        super().__init__(env_spec, config_or_config_dict, *arguments, bonus=bonus, encoder=encoder)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str | None = None,
        *,
        network: Network | None = None,
    ) -> Self:
        cls.check_actions(env_spec)
        name = name or cls.default_name
        encoder, seen = encoder_for(env_spec, config, name, network)
        value_func = default_action_values(seen, config, name)
        return cls(env_spec, config, value_func, name=name, encoder=encoder)

    def build(self) -> None:
        online, learner = self.q_value_func, self.learner
        self.target_q_value_func = learner.networks.add_with_target("q_value_func", online)
        self.descend = learner.add_descent("q", [online, self.encode], "learning_rate")
        self.actions = JointActions(self.env_spec.action_space)
        self.settings.add("epsilon")
        self.noise = gaussian_noise(1 + len(self.actions), self.config("noise_colour"))
        states = self.observations.rows_placeholder("state")
        self._values = GraphCall([states], [self.values_at(states)])

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        scores = values = self.values_at(sight.states)
        if sight.noise is not None:  # With probability epsilon, noise takes the values' place.
            gate, random_scores = tf.split(sight.noise, [1, len(self.actions)], axis=1)
            scores = tf.where(as_shares(gate) < self.settings["epsilon"], random_scores, values)
        return choices.spoilt_by(values, self._best_by(scores, sight)), sight.memory

    def act_at_random(self, sight: Sight, key: tf.Tensor) -> tf.Tensor:
        assert sight.noise is not None
        return self._best_by(sight.noise[:, 1:], sight)

    def _best_by(self, scores: tf.Tensor, sight: Sight) -> tf.Tensor:
        best = choices.best(scores, self.actions.allowed(sight.allowed))
        return tf.gather(self.actions.numbers, best)

    def paced(self, settings: Mapping[str, Any], steps: Any, planned: Any) -> dict[str, Any]:
        span = settings["epsilon_decay_fraction"] * (DEFAULT_STEPS if planned is None else planned)
        epsilon = ramp(settings["epsilon_initial"], settings["epsilon_final"], steps, span)
        return {**super().paced(settings, steps, planned), "epsilon": epsilon}

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        targets = self.targets(batch)
        loss, values = self.descend(lambda: self.loss(batch, targets))
        logs = {"average_loss": loss, "mean_q": losses.normalised_mean(values, batch.weights)}
        return logs, values - heads.mean_of(targets)

    def targets(self, batch: Batch) -> tf.Tensor:
        """[B]: r + gamma Q'(s', a')."""
        next_values = self.target_values_at(batch.next_states)  # [B, N]
        best = self.next_actions(batch, next_values)
        return batch.rewards + batch.discounts * losses.at_actions(next_values, best)

    def next_actions(self, batch: Batch, target_values: tf.Tensor) -> tf.Tensor:
        """[B]: the place of a', the best allowed by Q' with its values, or if `double` by Q."""
        judged = self.values_at(batch.next_states) if self.config("double") else target_values
        return choices.best(judged, self.actions.allowed(batch.next_allowed))

    def loss(self, batch: Batch, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The loss, and the values [B] of the batch's actions."""
        loss, values = self.value_loss(batch, targets)
        loss += self.encode.regularisation(batch.states, batch.weights)
        return loss + self.q_value_func.regularisation(), values

    def value_loss(self, batch: Batch, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The same, without the networks' penalties."""
        actions = self.actions.places_of(batch.actions)
        values = losses.at_actions(self.values_at(batch.states), actions)
        return self.td_loss(values - targets, batch.weights), values

    def values_at(self, states: tf.Tensor) -> tf.Tensor:
        return self.q_value_func.action_values(self.encode(states))

    def target_values_at(self, states: tf.Tensor) -> tf.Tensor:
        return self.target_q_value_func.action_values(self.target_encode(states))

    @property
    def epsilon(self) -> float:
        """The present probability of a random action, once the warm-up is over."""
        return self.fed_settings()["epsilon"]

    @register_counter_info_to_status_decorator(1, "predict_counter")
    def predict(
        self,
        obs: Any,
        sess: Session | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
        action_mask: Any = None,
    ) -> Any:
        """The action for one observation, or a list of them for a batch."""
        actions = self.actions_for(obs, action_mask, deterministic, sess).tolist()
        return actions if batch_flag or len(actions) != 1 else actions[0]

    # Stored records index DQN's entries by these counters.
    train = register_counter_info_to_status_decorator(1, "train_counter")(ReplayAlgo.train)
    test = register_counter_info_to_status_decorator(1, "test_counter")(ReplayAlgo.test)

    def note_samples(self, samples: Samples) -> None:
        count = sum(map(len, getattr(samples, "trajectories", [samples])))
        self._status.update_info("replay_buffer_data_total_count", count)

    def results_on_host(self) -> dict[str, float]:
        return {"epsilon": self.epsilon}

    def q_values(self, obs: Any, sess: Session | None = None) -> np.ndarray:
        """[B, N]: the value of each action, for one observation or many."""
        sess = sess or self.learner.storage.chosen_session
        return self._values(self.observations(obs), sess=sess)[0] * self.learner.reward_unit

    def answers(self) -> dict[str, Any]:
        def value(obs: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
            is_allowed = True if masks is None else self.actions.allowed_on_host(masks)
            return self.q_values(obs).max(axis=1, where=is_allowed, initial=-np.inf)

        return {"value": value, "q_values": lambda obs, x: self.actions.pick(self.q_values(obs), x)}
