"""Deterministic policy gradients: DDPG, and TD3, which is DDPG with a second critic."""

import dataclasses
from typing import Self

import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.exploration.action_noise import ActorNoise
from baconian.algo.learners.actor_critic import ActorCritic, lowest_value
from baconian.algo.learners.default_networks import default_critic, default_deterministic_policy
from baconian.algo.learners.replay_algo import Schedules
from baconian.algo.learners.replay_update import Timing
from baconian.algo.maths import losses
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.networks.pop_art import PopArt
from baconian.algo.policy import DeterministicMLPPolicy
from baconian.algo.value_func import MLPQValueFunction
from baconian.common.checks import typechecked
from baconian.common.state import Parts, Role, Signature
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.workspace import Session, default_session

__all__ = ["DDPG", "TD3"]


class DDPG(ActorCritic):
    """DDPG (Lillicrap et al., 2016), with Pop-Art as a setting."""

    template = "ddpg"
    _CRITICS = 1

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: MLPQValueFunction,
        policy: DeterministicMLPPolicy,
        schedule_param_list: Schedules | None = None,
        name: str | None = None,
        replay_buffer: BaseReplayBuffer | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        name = name or type(self).__name__.lower()
        super().__init__(env_spec, config_or_config_dict, name, replay_buffer, bonus, encoder)
        self._add_critics(value_func, policy)
        self.target_actor = self._add_network("actor", policy, f"{name}_target_actor")
        self._box = policy._box
        self._noise = ActorNoise(self, self._box, self.config("action_noise_type"))
        self._pop_art = None
        if self.config("pop_art"):
            with self.workspace.active(), tf.compat.v1.variable_scope(name):
                self._pop_art = PopArt([critic.network for critic in self.critics])
            for critics, unnormalise in (
                (self.critics, self._pop_art.online_values),
                (self.target_critics, self._pop_art.target_values),
            ):
                for each in critics:
                    each._viewpoint = dataclasses.replace(each._viewpoint, unnormalise=unnormalise)
        self._assemble(schedule_param_list)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str | None = None,
        *,
        network: Network | None = None,
    ) -> Self:
        cls._check_actions(env_spec)
        name = name or cls.__name__.lower()
        encoder, seen = encoder_for(env_spec, config, name, network)
        actor = default_deterministic_policy(seen, config, name)
        critic = default_critic(seen, config, name)
        return cls(env_spec, config, critic, actor, name=name, encoder=encoder)

    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        if self._pop_art is not None:
            with default_session(sess):
                self._pop_art.init()
        super().init(sess, source_obj)

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "units": Signature(Role.MODEL, pop_art=self._pop_art is not None),
            **({} if self._pop_art is None else {"pop_art": self._pop_art}),
        }

    def _move_targets(self, tau: tf.Tensor) -> None:
        super()._move_targets(tau)
        if self._pop_art is not None:
            self._pop_art.move_target(tau)

    def _next_actions(self, states: tf.Tensor, moment: Moment) -> tf.Tensor:
        return self.target_actor(states)

    def _learn(self, batch: Batch, moment: Moment) -> tuple[Tensors, tf.Tensor]:
        pop_art = self._pop_art
        following = self._target_encoder(batch.next_states)
        next_actions = self._next_actions(following, moment)
        next_values = lowest_value(self.target_critics, following, next_actions)
        if pop_art is not None:
            next_values = pop_art.unnormalised(next_values, pop_art.target)
        targets = batch.rewards + batch.discounts * next_values
        if pop_art is not None:
            targets = pop_art.adapt(targets, batch.weights, moment.settings["pop_art_rate"])
        fit = self._fit_critics(batch, targets, moment)
        mean_q = fit.mean_q if pop_art is None else pop_art.unnormalised(fit.mean_q, pop_art.online)

        def actor_loss_of() -> tf.Tensor:
            values = self.critic(fit.encoded, self.actor(fit.encoded))
            return -losses.weighted_mean(values, batch.weights) + self.actor.regularisation()

        def improve_actor() -> tf.Tensor:
            return self._descend_actor(actor_loss_of, moment.settings["actor_lr"])

        if (delay := self.config("policy_delay")) == 1:
            actor_loss = improve_actor()
        else:
            actor_loss = tf.cond(
                moment.is_multiple_of(delay), improve_actor, lambda: tf.constant(0.0)
            )
        logs = {"average_critic_loss": fit.loss, "average_actor_loss": actor_loss}
        return {**logs, "mean_q": mean_q}, fit.errors

    def _summarised(self, sums: dict[str, float], timing: Timing) -> dict[str, float]:
        delay, actor_sum = self._setting("policy_delay"), sums.pop("average_actor_loss")
        actor_updates = (timing.done + timing.updates) // delay - timing.done // delay
        actor = {"average_actor_loss": actor_sum / actor_updates} if actor_updates else {}
        return super()._summarised(sums, timing) | actor


class TD3(DDPG):
    """TD3 (Fujimoto et al., 2018): two critics, smoothed targets and a delayed actor."""

    template = "td3"
    _CRITICS = 2

    def _next_actions(self, states: tf.Tensor, moment: Moment) -> tf.Tensor:
        actions, limit = self.target_actor(states), moment.settings["target_noise_clip"]
        noise = moment.settings["target_noise"] * draws.normal(tf.shape(actions), moment.new_key())
        noise = tf.clip_by_value(noise, -limit, limit)
        low, high = self._box.flat_bounds
        _, half_width = self._box.centre_and_half_width
        return tf.clip_by_value(actions + half_width * noise, low, high)
