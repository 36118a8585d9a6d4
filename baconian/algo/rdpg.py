"""Recurrent policy gradients (Heess et al., 2015): deterministic, and through a sampled action."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.action_noise import ActorNoise
from baconian.algo.algo import Config
from baconian.algo.bonus import ExplorationBonus
from baconian.algo.default_networks import default_deterministic_policy, default_squashed_policy
from baconian.algo.encoders import Encoder, RecurrentEncoder
from baconian.algo.policy import DeterministicMLPPolicy, SquashedNormalMLPPolicy
from baconian.algo.recurrent_actor_critic import RecurrentActorCritic
from baconian.algo.replay.replay_algo import Schedules
from baconian.algo.replay.sources import Moment
from baconian.algo.value_func import MLPQValueFunction
from baconian.common.checks import typechecked
from baconian.common.state import Parts
from baconian.core.env import EnvSpec
from baconian.tf.workspace import Session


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
        parts = (env_spec, config_or_config_dict, value_func, policy, memory)
        super().__init__(*parts, schedule_param_list, name, bonus, encoder)
        self._noise = ActorNoise(self, policy._box, self.config("action_noise_type"))

    def reset(self, env_indices: Sequence[int] | None = None) -> None:
        super().reset(env_indices)
        self._noise.reset(env_indices)

    def seed_testing(self, seed: int) -> None:
        super().seed_testing(seed)
        self._noise.seed_testing(seed)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), **self._noise.declare_state()}

    def _act(self, states: np.ndarray, explores: bool, sess: Session | None) -> np.ndarray:
        return self._noise.actions_from(self.actor.evaluate(states, sess), explores)

    def _choose(self, actor: Any, features: tf.Tensor, moment: Moment) -> tuple[tf.Tensor, Any]:
        return actor(features), 0.0


class RSVG(RecurrentActorCritic):
    """RSVG(0): the critic's gradient reaches a Gaussian actor through the action that it drew."""

    template = "rsvg"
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
        parts = (env_spec, config_or_config_dict, value_func, policy, memory)
        super().__init__(*parts, schedule_param_list, name, bonus, encoder)

    def _act(self, states: np.ndarray, explores: bool, sess: Session | None) -> np.ndarray:
        return self.actor.act(states, self.acting_keys.next_key() if explores else None, sess)

    def _choose(self, actor: Any, features: tf.Tensor, moment: Moment) -> tuple[tf.Tensor, Any]:
        actions, log_probs = actor.sample_with_log_prob(features, moment.new_key())
        return actions, moment.settings["entropy_coef"] * log_probs
