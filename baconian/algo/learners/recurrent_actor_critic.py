"""What RDPG and RSVG share: an actor and a critic that each remember the episode so far.

A batch holds B sequences of T steps, as T * B rows in the order of time.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, Network, RecurrentEncoder, encoder_for
from baconian.algo.encoders.episode_memory import along_episode
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.learners.acting import Sight
from baconian.algo.learners.actor_critic import ActorCritic
from baconian.algo.learners.replay_update import Logs
from baconian.algo.learners.settings import Schedules
from baconian.algo.maths import returns
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment, Sequences
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors

Recall = Callable[[], tf.Tensor]
"""Gives the features of the actor's memory at each step."""
ValueOf = Callable[[tf.Tensor], tf.Tensor]
"""Gives the critic's value of an action at each step."""


class RecurrentActorCritic(ActorCritic):
    """The actor reads `memory`, and the critic a copy of it. Both take its `feature_spec`.

    A subclass implements `make_actor`, `next_actions` and `improve_actor`.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: Any,
        policy: Any,
        memory: RecurrentEncoder,
        schedule_param_list: Schedules | None = None,
        name: str | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.actor_memory = memory
        arguments = (config_or_config_dict, value_func, policy, schedule_param_list, name)
        super().__init__(env_spec, *arguments, bonus=bonus, encoder=encoder)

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
        name = name or cls.__name__.lower()
        encoder, seen = encoder_for(env_spec, config, name, network)
        memory = RecurrentEncoder(
            seen, f"{name}_actor_memory", config("recurrent_size"), config("recurrent_cell")
        )
        actor = cls.make_actor(memory.feature_spec, config, name)
        critic = cls.make_critic(memory.feature_spec, config, name)
        return cls(env_spec, config, critic, actor, memory, name=name, encoder=encoder)

    def build(self) -> None:
        if self.config("burn_in") >= self.config("sequence_length"):
            raise InappropriateParameterSetting("burn_in must be below sequence_length.")
        memory, networks = self.actor_memory, self.learner.networks
        self.learner.source_kind = Sequences
        self.critic_memory = memory.make_copy(name=f"{self.name}_critic_memory")
        self.target_actor_memory = networks.add_with_target("actor_memory", memory)
        self.target_critic_memory = networks.add_with_target("critic_memory", self.critic_memory)
        networks.feature_spec = memory.feature_spec
        self.with_critics, self.with_actor = [self.critic_memory], [memory]
        super().build()
        self.target_actor = networks.add_with_target("actor", self.actor)
        for network, own_memory in (
            (self.actor, memory),
            (self.critic, self.critic_memory),
            (self.target_actor, self.target_actor_memory),
            (self.target_critic, self.target_critic_memory),
        ):
            choose = getattr(network, "likeliest", None)  # A critic is always given the actions.
            recall = functools.partial(along_episode, own_memory, choose)
            network.viewpoint = dataclasses.replace(network.viewpoint, recall=recall)

    @property
    def memory_size(self) -> int:
        """The recurrent state, and the last action."""
        return self.actor_memory.state_size + self.env_spec.flat_action_dim

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        network = self.actor_memory
        state, earlier_actions = tf.split(sight.memory, [network.state_size, -1], axis=1)
        features, state = network.step_in_graph(self.encode(sight.states), earlier_actions, state)
        return self.propose(features, sight, key), state

    def remember(self, memory: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return tf.concat([memory, self.actor_memory.scaled(actions)], axis=1)

    # What a subclass implements.

    def next_actions(self, features: tf.Tensor, moment: Moment) -> tf.Tensor:
        """The target actor's."""
        raise NotImplementedError

    def improve_actor(
        self, recall: Recall, value_of: ValueOf, batch: Batch, moment: Moment
    ) -> Tensors:
        """One step of the actor, whose loss starts from `recall()`. Gives scalars to log."""
        raise NotImplementedError

    # How it learns.

    def for_critics(self, encoded: tf.Tensor, batch: Batch) -> tf.Tensor:
        return self._recalled(self.critic_memory, encoded, batch)

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        observations = tf.concat([batch.states, batch.next_states], axis=0)  # T + 1 steps
        targets = self.targets(self.target_encode(observations), batch, moment)
        batch = batch._replace(states=observations[: -self.config("batch_size")])
        fit = self.fit_critics(batch, targets)

        recall = functools.partial(self._recalled, self.actor_memory, fit.encoded, batch)
        value_of = functools.partial(self.critic, fit.critics_saw)
        logs = self.improve_actor(recall, value_of, batch, moment)
        return {"average_critic_loss": fit.loss, "mean_q": fit.mean_q, **logs}, fit.errors

    def targets(self, encoded: tf.Tensor, batch: Batch, moment: Moment) -> tf.Tensor:
        count = self.config("batch_size")
        actor_sees, critic_sees = (
            self._recalled(memory, encoded, batch)[count:]
            for memory in (self.target_actor_memory, self.target_critic_memory)
        )
        next_values = self.target_critic(critic_sees, self.next_actions(actor_sees, moment))
        columns = (batch.rewards, batch.discounts, next_values, batch.weights > 0)
        by_step = (tf.reshape(column, [-1, count]) for column in columns)
        return tf.reshape(returns.n_step_returns(self.config("n_step"), *by_step), [-1])

    def _recalled(self, memory: RecurrentEncoder, encoded: tf.Tensor, batch: Batch) -> tf.Tensor:
        """The features of the episodes at the first T or T + 1 observations, as rows."""
        count = self.config("batch_size")
        earlier_actions = tf.pad(memory.scaled(batch.actions), [[count, 0], [0, 0]])
        by_step = (
            tf.reshape(rows, [-1, count, rows.shape[1]])
            for rows in (encoded, earlier_actions[: tf.shape(encoded)[0]])
        )
        return tf.reshape(memory(*by_step), [-1, memory.feature_spec.flat_obs_dim])
