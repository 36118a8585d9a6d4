"""What DDPG, TD3, SAC and MPO share: critics of actions, and an actor that learns from them."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from baconian.algo import losses
from baconian.algo.algo import Config
from baconian.algo.bonus import ExplorationBonus
from baconian.algo.replay import BaseReplayBuffer
from baconian.algo.replay.descent import td_loss
from baconian.algo.replay.replay_algo import ReplayAlgo
from baconian.algo.replay.rows import Batch
from baconian.algo.replay.update import Moment
from baconian.algo.value_func import MLPQValueFunction
from baconian.core.env import EnvSpec
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.workspace import Session


class ActorCritic(ReplayAlgo):
    """`value_func` is the first of `_CRITICS` critics. The others have its form."""

    _CRITICS: ClassVar[int]
    _RATES: ClassVar[tuple[str, ...]] = ("critic_lr", "actor_lr")

    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: Any,
        policy: Any,
        name: str,
        replay_buffer: BaseReplayBuffer | None,
        bonus: ExplorationBonus | None,
    ) -> None:
        super().__init__(env_spec, config_or_config_dict, name, replay_buffer, bonus)
        roles = ["critic", *(f"critic_{number + 1}" for number in range(1, self._CRITICS))]
        others = [value_func.make_copy(name=f"{name}_{role}") for role in roles[1:]]
        self.critics = [value_func, *others]
        self.target_critics = [
            self._add_network(role, critic, f"{name}_target_{role}")
            for role, critic in zip(roles, self.critics, strict=True)
        ]
        self.actor, self.critic, self.target_critic = policy, value_func, self.target_critics[0]
        weights = [weight for critic in self.critics for weight in critic.variables]
        actor_norm, critic_norm = self.config("actor_clip_norm"), self.config("critic_clip_norm")
        self._descend_critics = self._add_descent("critic", weights, critic_norm)
        self._descend_actor = self._add_descent(
            "actor", policy.variables, actor_norm, self.config("actor_max_grad_norm")
        )

    @register_counter_info_to_status_decorator(1, "predict")
    def predict(
        self,
        obs: Any,
        sess: Session | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
    ) -> np.ndarray:
        """A batch of actions inside the space, of length 1 for a single observation."""
        return self._actions(obs, deterministic, sess)

    def q_values(self, obs: Any, action: Any, sess: Session | None = None) -> np.ndarray:
        """[B]: the first critic's value of each observation and action."""
        actions = self.env_spec.action_space.flatten_n(action)
        return self.critic.evaluate(self._input(obs), actions, sess or self._session)[:, 0]

    def _fit_critics(
        self, batch: Batch, targets: tf.Tensor, moment: Moment
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Gives the critics' summed loss, the first's mean value, and their errors' mean size."""

        def loss_of() -> tuple[tf.Tensor, list[tf.Tensor]]:
            values = [critic(batch.states, batch.actions) for critic in self.critics]
            terms = [td_loss(value - targets, batch.weights, self.config) for value in values]
            return tf.add_n(terms + [critic.regularisation() for critic in self.critics]), values

        loss, values = self._descend_critics(loss_of, moment.settings["critic_lr"])
        errors = tf.add_n([tf.abs(value - targets) for value in values]) / len(values)
        return loss, losses.normalised_mean(values[0], batch.weights), errors


def lowest_value(
    critics: Sequence[MLPQValueFunction], states: tf.Tensor, actions: tf.Tensor
) -> tf.Tensor:
    """[B]: the most pessimistic estimate, which offsets the actor's hunt for their errors."""
    return functools.reduce(tf.minimum, [critic(states, actions) for critic in critics])
