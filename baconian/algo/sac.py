"""Soft actor-critic."""

from collections.abc import Mapping
from typing import Any, Self

import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.learners.actor_critic import ActorCritic, lowest_value
from baconian.algo.learners.default_networks import default_critic, default_squashed_policy
from baconian.algo.learners.replay_algo import Schedules
from baconian.algo.learners.temperature import Temperature
from baconian.algo.maths import losses
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.policy import SquashedNormalMLPPolicy
from baconian.algo.value_func import MLPQValueFunction
from baconian.common.checks import typechecked
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors


class SAC(ActorCritic):
    """SAC with a tuned temperature (Haarnoja et al., 2018)."""

    template = "sac"
    _CRITICS = 2
    _RATES = (*ActorCritic._RATES, "temperature_lr")

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: MLPQValueFunction,
        policy: SquashedNormalMLPPolicy,
        schedule_param_list: Schedules | None = None,
        name: str = "sac",
        replay_buffer: BaseReplayBuffer | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__(env_spec, config_or_config_dict, name, replay_buffer, bonus, encoder)
        self._add_critics(value_func, policy)
        self._add_network("actor", policy)
        self._temperature = Temperature(self)
        self._assemble(schedule_param_list)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str = "sac",
        *,
        network: Network | None = None,
    ) -> Self:
        cls._check_actions(env_spec)
        encoder, seen = encoder_for(env_spec, config, name, network)
        actor = default_squashed_policy(seen, config, name)
        critic = default_critic(seen, config, name)
        return cls(env_spec, config, critic, actor, name=name, encoder=encoder)

    def _fed_settings(self, settings: Mapping[str, Any], batches: int) -> dict[str, Any]:
        return self._temperature.with_target(super()._fed_settings(settings, batches))

    def _learn(self, batch: Batch, moment: Moment) -> tuple[Tensors, tf.Tensor]:
        settings = moment.settings
        temperature = self._temperature.value(settings)

        def soft_values(critics: Any, actor_sees: tf.Tensor, critics_see: tf.Tensor) -> Any:
            actions, log_probs = self.actor.sample_with_log_prob(actor_sees, moment.new_key())
            return lowest_value(critics, critics_see, actions) - temperature * log_probs, log_probs

        following = [encode(batch.next_states) for encode in (self._encoder, self._target_encoder)]
        next_values, _ = soft_values(self.target_critics, *following)
        targets = batch.rewards + batch.discounts * next_values
        fit = self._fit_critics(batch, targets, moment)

        def actor_loss_of() -> tuple[tf.Tensor, tf.Tensor]:
            values, log_probs = soft_values(self.critics, fit.encoded, fit.encoded)
            loss = -losses.weighted_mean(values, batch.weights) + self.actor.regularisation()
            return loss, -losses.normalised_mean(log_probs, batch.weights)

        actor_loss, entropy = self._descend_actor(actor_loss_of, settings["actor_lr"])
        self._temperature.tune(entropy, settings)
        logs = {"average_critic_loss": fit.loss, "average_actor_loss": actor_loss}
        logs |= {"mean_q": fit.mean_q, "entropy": entropy, "temperature": temperature}
        return logs, fit.errors
