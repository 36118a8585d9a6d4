"""Recurrent policy gradients (Heess et al., 2015): deterministic, and through a sampled action."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, RecurrentEncoder
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.exploration.action_noise import ActorNoise
from baconian.algo.learners.default_networks import (
    default_deterministic_policy,
    default_squashed_policy,
)
from baconian.algo.learners.recurrent_actor_critic import Recall, RecurrentActorCritic, ValueOf
from baconian.algo.learners.replay_algo import Schedules
from baconian.algo.learners.temperature import Temperature
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.policy import DeterministicMLPPolicy, SquashedNormalMLPPolicy
from baconian.algo.value_func import MLPQValueFunction
from baconian.common.checks import typechecked
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors


class RDPG(RecurrentActorCritic):
    """DDPG with memory."""

    template = "rdpg"
    _default_policy = default_deterministic_policy

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: MLPQValueFunction,
        policy: DeterministicMLPPolicy,
        memory: RecurrentEncoder,
        schedule_param_list: Schedules | None = None,
        name: str = "rdpg",
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__(
            env_spec, config_or_config_dict, value_func, policy, memory, name, bonus, encoder
        )
        self._noise = ActorNoise(self, policy._box, self.config("action_noise_type"))
        self._assemble(schedule_param_list)

    def _next_actions(self, features: tf.Tensor, moment: Moment) -> tf.Tensor:
        return self.target_actor(features)

    def _improve_actor(
        self, recall: Recall, value_of: ValueOf, batch: Batch, moment: Moment
    ) -> Tensors:
        def loss_of() -> tf.Tensor:
            gain = losses.weighted_mean(value_of(self.actor(recall())), batch.weights)
            return self.actor.regularisation() - gain

        return {"average_actor_loss": self._descend_actor(loss_of, moment.settings["actor_lr"])}


class RSVG(RecurrentActorCritic):
    """RSVG(0): the critic's gradient reaches a Gaussian actor through the action that it drew."""

    template = "rsvg"
    _RATES = (*RecurrentActorCritic._RATES, "temperature_lr")
    _default_policy = default_squashed_policy

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: MLPQValueFunction,
        policy: SquashedNormalMLPPolicy,
        memory: RecurrentEncoder,
        schedule_param_list: Schedules | None = None,
        name: str = "rsvg",
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__(
            env_spec, config_or_config_dict, value_func, policy, memory, name, bonus, encoder
        )
        self._temperature = Temperature(self)
        self._assemble(schedule_param_list)

    def _fed_settings(self, settings: Mapping[str, Any], batches: int) -> dict[str, Any]:
        return self._temperature.with_target(super()._fed_settings(settings, batches))

    def _next_actions(self, features: tf.Tensor, moment: Moment) -> tf.Tensor:
        return self.target_actor.choose(features, moment.new_key())

    def _improve_actor(
        self, recall: Recall, value_of: ValueOf, batch: Batch, moment: Moment
    ) -> Tensors:
        temperature = self._temperature.value(moment.settings)

        def loss_of() -> tuple[tf.Tensor, tf.Tensor]:
            actions, log_probs = self.actor.sample_with_log_prob(recall(), moment.new_key())
            entropy = -losses.weighted_mean(log_probs, batch.weights)
            gain = losses.weighted_mean(value_of(actions), batch.weights) + temperature * entropy
            return self.actor.regularisation() - gain, entropy

        loss, entropy = self._descend_actor(loss_of, moment.settings["actor_lr"])
        self._temperature.tune(entropy, moment.settings)
        return {"average_actor_loss": loss, "entropy": entropy, "temperature": temperature}
