"""Deterministic policy gradients: DDPG, and TD3, which is DDPG with a second critic."""

import dataclasses
from typing import Self

import tensorflow as tf

from baconian.algo.learners.actor_critic import lowest_value
from baconian.algo.learners.noisy_actor import NoisyActorCritic
from baconian.algo.learners.replay_update import Logs, Sometimes
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.networks.pop_art import PopArt
from baconian.common.state import Parts, Role, Signature
from baconian.tf import draws
from baconian.tf.workspace import Session, default_session


class DDPG(NoisyActorCritic):
    """DDPG (Lillicrap et al., 2016), with Pop-Art as a setting."""

    template = "ddpg"

    def build(self) -> None:
        super().build()
        self.target_actor = self.learner.networks.add_with_target("actor", self.actor)
        self.pop_art = self._new_pop_art() if self.config("pop_art") else None

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        fit = self.fit_critics(batch, self.targets(batch, moment))
        mean_q, pop_art = fit.mean_q, self.pop_art
        if pop_art is not None:
            mean_q = pop_art.unnormalised(mean_q, pop_art.online)

        def improve_actor() -> tf.Tensor:
            return self.descend_actor(lambda: self.improvement_loss(fit.encoded, batch))

        if (delay := self.config("policy_delay")) == 1:
            actor_loss = improve_actor()
        else:
            is_due = moment.is_multiple_of(delay)
            actor_loss = Sometimes(tf.cond(is_due, improve_actor, lambda: tf.zeros([])), is_due)
        logs = {"average_critic_loss": fit.loss, "mean_q": mean_q, "average_actor_loss": actor_loss}
        return logs, fit.errors

    def targets(self, batch: Batch, moment: Moment) -> tf.Tensor:
        """[B]: r + gamma Q'(s', mu'(s')), in the critics' own units."""
        following, pop_art = self.target_encode(batch.next_states), self.pop_art
        values = lowest_value(self.target_critics, following, self.next_actions(following, moment))
        if pop_art is None:
            return batch.rewards + batch.discounts * values
        targets = batch.rewards + batch.discounts * pop_art.unnormalised(values, pop_art.target)
        return pop_art.adapt(targets, batch.weights, self.settings["pop_art_rate"])

    def next_actions(self, features: tf.Tensor, moment: Moment) -> tf.Tensor:
        return self.target_actor(features)

    def improvement_loss(self, features: tf.Tensor, batch: Batch) -> tf.Tensor:
        """What the actor descends, for a subclass that needs more of the batch."""
        return self.actor_loss(features, batch.weights)

    def actor_loss(self, features: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The mean of -Q(s, mu(s))."""
        values = self.critic(features, self.actor(features))
        return -losses.weighted_mean(values, weights) + self.actor.regularisation()

    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        if self.pop_art is not None:
            with default_session(sess):
                self.pop_art.init()
        super().init(sess, source_obj)

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "units": Signature(Role.MODEL, pop_art=self.pop_art is not None),
            **({} if self.pop_art is None else {"pop_art": self.pop_art}),
        }

    def _new_pop_art(self) -> PopArt:
        with tf.compat.v1.variable_scope(self.name):
            pop_art = PopArt([critic.network for critic in self.critics])
        self.learner.networks.target_movers.append(pop_art.move_target)
        self.learner.value_scales = [pop_art.online, pop_art.target]
        for critics, unnormalise in (
            (self.critics, pop_art.online_values),
            (self.target_critics, pop_art.target_values),
        ):
            for each in critics:
                each.viewpoint = dataclasses.replace(each.viewpoint, unnormalise=unnormalise)
        return pop_art


class TD3(DDPG):
    """TD3 (Fujimoto et al., 2018): two critics, smoothed targets and a delayed actor."""

    template = "td3"

    def next_actions(self, features: tf.Tensor, moment: Moment) -> tf.Tensor:
        actions, limit = self.target_actor(features), self.settings["target_noise_clip"]
        noise = self.settings["target_noise"] * draws.normal(tf.shape(actions), moment.new_key())
        _, half_width = self.actor.box.centre_and_half_width
        smoothed = actions + half_width * tf.clip_by_value(noise, -limit, limit)
        return tf.clip_by_value(smoothed, *self.actor.box.flat_bounds)
