"""The exploration of a deterministic actor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baconian.algo.learners.actor_critic import ActorCritic
from baconian.algo.learners.default_networks import default_deterministic_policy
from baconian.algo.policy import DeterministicMLPPolicy
from baconian.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from baconian.common.seeding import derive_seed
from baconian.common.state import Parts
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.core.per_asker import StreamPerAsker
from baconian.tf.workspace import Session


class NoisyActorCritic(ActorCritic):
    """Adds noise of the kind `action_noise_type` and the size `action_noise` to its actions."""

    actor_kinds = (DeterministicMLPPolicy,)
    draws_actions = False

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        return default_deterministic_policy(spec, config, owner)

    def build(self) -> None:
        super().build()
        seed_for = self.workspace.scope.seed_for
        seeds = (seed_for("noise", stream, self.name) for stream in ("training", "testing"))
        self._noises = StreamPerAsker(self, self._new_noise, *seeds)

    def explore(self, states: np.ndarray, sess: Session | None) -> np.ndarray:
        rows = self.action_rows(states, None, sess)
        if size := self.setting("action_noise"):
            _, half_width = self.actor.box.centre_and_half_width
            rows = rows + size * half_width * self._noises.present(rows.shape)
        return self.acting.packed(rows)

    def reset(self, env_indices: Sequence[int] | None = None) -> None:
        super().reset(env_indices)
        self._noises.present.reset(env_indices)

    def seed_testing(self, seed: int) -> None:
        super().seed_testing(seed)
        self._noises.seed_testing(derive_seed(seed, "noise in tests"))

    def declare_state(self) -> Parts:
        return {**super().declare_state(), **self._noises.declared_as("noise")}

    def _new_noise(self, seed: int) -> ActionNoise:
        walks = self.config("action_noise_type") == "ou"
        noise = OrnsteinUhlenbeckActionNoise(0.0, 1.0) if walks else NormalActionNoise()
        noise.seed(seed)
        return noise
