"""The exploration of a deterministic actor."""

from typing import Any

import tensorflow as tf

from baconian.algo.learners.acting import Sight
from baconian.algo.learners.actor_critic import ActorCritic
from baconian.algo.learners.default_networks import default_deterministic_policy
from baconian.algo.maths.noise import Walk, gaussian_noise
from baconian.algo.policy import DeterministicMLPPolicy
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec


class NoisyActorCritic(ActorCritic):
    """Adds noise of the kind `action_noise_type` and the size `action_noise` to its actions."""

    actor_kinds = (DeterministicMLPPolicy,)

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        return default_deterministic_policy(spec, config, owner)

    def build(self) -> None:
        super().build()
        size, is_walk = self.env_spec.flat_action_dim, self.config("action_noise_type") == "ou"
        self.noise = Walk(size) if is_walk else gaussian_noise(size, self.config("noise_colour"))

    def propose(self, features: tf.Tensor, sight: Sight, key: tf.Tensor | None) -> tf.Tensor:
        actions, (_, half_width) = self.actor(features), self.actor.box.centre_and_half_width
        if sight.noise is None:
            return actions
        sigma = tf.maximum(self.settings["action_noise"], self.settings["early_noise"])
        return actions + sigma * half_width * sight.noise
