"""Maximum a posteriori policy optimisation."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.algo import SamplingPlan
from baconian.algo.learners import default_networks
from baconian.algo.learners.actor_critic import ActorCritic, CriticFit
from baconian.algo.learners.earnings import Earnings
from baconian.algo.learners.replay_update import Logs
from baconian.algo.maths import losses
from baconian.algo.maths.reweighting import solve_dual, tilted
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment, Passes
from baconian.algo.policy import CategoricalMLPPolicy, MultivariateNormalMLPPolicy
from baconian.algo.policy.candidates import AllActions, Candidates, SampledActions
from baconian.algo.value_func import DiscreteMLPQValueFunction, MLPQValueFunction
from baconian.common.error import InappropriateParameterSetting
from baconian.common.samples import Samples
from baconian.common.spaces import Discrete
from baconian.common.state import Parts
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.loops import repeat


class MPO(ActorCritic):
    """MPO (Abdolmaleki et al., 2018) for bounded Box and Discrete actions."""

    template = default_name = "mpo"
    actor_kinds = (MultivariateNormalMLPPolicy, CategoricalMLPPolicy)
    critic_kinds = (MLPQValueFunction, DiscreteMLPQValueFunction)

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        if isinstance(spec.action_space, Discrete):
            return default_networks.default_stochastic_policy(spec, config, owner)
        return default_networks.default_multivariate_policy(spec, config, owner)

    def build(self) -> None:
        super().build()
        learner = self.learner
        self._iterates = self.config("mode") == "iteration"
        if self._iterates:
            self._check_iteration_settings()
            learner.source_kind = Passes
        self.target_actor = learner.networks.add_with_target("actor", self.actor)
        networks = (self.actor, self.target_actor, self.target_critic)
        self._choices: AllActions | SampledActions
        if isinstance(self.actor, CategoricalMLPPolicy):
            self._choices = AllActions(*networks, self._checked_floor())
        else:
            self._choices = SampledActions(*networks, self.config("action_samples"))
        self._earnings = Earnings()
        zeros = np.zeros(len(self._choices.TERMS), np.float32)
        self.multipliers = multipliers = learner.add_variable("multipliers", zeros)
        if not self.config("keep_multipliers"):  # They fall to 0 as the targets move.
            learner.networks.target_movers.append(
                lambda tau: multipliers.assign((1 - tau) * multipliers)
            )

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        fit = self.critic_step(batch, moment)
        candidates, shares, eta = self.e_step(batch, moment)
        encoded = batch._replace(states=fit.encoded)

        def one_more(_: tf.Tensor, earlier: Any) -> Any:
            loss_pair, kls = self.m_step(encoded, candidates, shares)
            return earlier[0] + loss_pair, losses.higher(earlier[1], kls)

        steps, terms = self.config("actor_train_iter"), self._choices.TERMS
        _, (loss_sums, kls) = repeat(steps, one_more, (tf.zeros(2), tf.zeros(len(terms))))
        loss_p, loss_l = tf.unstack(loss_sums / steps)
        logs = {f"max_{term}": kl for term, kl in zip(terms, tf.unstack(kls), strict=True)}
        logs |= {"loss_q": fit.loss, "loss_p": loss_p, "loss_l": loss_l}
        return logs | {"mean_q": fit.mean_q, "eta": eta}, fit.errors

    def critic_step(self, batch: Batch, moment: Moment) -> CriticFit:
        following = self._choices.candidates(
            self.target_encode(batch.next_states), batch.next_allowed, moment.new_key()
        )
        targets = batch.rewards + batch.discounts * following.expected_values
        return self.fit_critics(batch, targets)

    def e_step(self, batch: Batch, moment: Moment) -> tuple[Candidates, tf.Tensor, tf.Tensor]:
        """Actions at each state, the share [B, M] that the policy should give each, and eta."""
        candidates = self._choices.candidates(
            self.target_encode(batch.states), batch.allowed, moment.new_key()
        )
        values, log_priors, _ = candidates
        eta = solve_dual(values, log_priors, batch.weights, self.settings["dual_bound"])
        return candidates, tf.exp(tilted(values, log_priors, eta)), eta

    def m_step(
        self, batch: Batch, candidates: Candidates, shares: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Moves the multipliers and then the policy. Gives [loss_p, loss_l], and the KLs."""
        settings = self.settings
        bounds = tf.stack([settings[f"{term}_bound"] for term in self._choices.TERMS])

        def mean(values: tf.Tensor) -> tf.Tensor:
            return losses.normalised_mean(values, batch.weights)

        def lagrangian() -> tuple[tf.Tensor, ...]:
            scores = self._choices.score(batch.states, candidates)
            loss_p = -mean(tf.reduce_sum(shares * scores.log_likelihoods, axis=1))
            kls = tf.stack(list(map(mean, scores.kls)))
            moved = self.multipliers + settings["multiplier_rate"] * (kls - bounds)
            multipliers = tf.stop_gradient(tf.maximum(moved, 0.0))
            loss = loss_p + tf.reduce_sum(multipliers * (kls - bounds))
            loss += settings["bound_penalty"] * mean(scores.overshoots)
            return loss + self.actor.regularisation(), loss_p, kls, multipliers

        loss_l, loss_p, kls, multipliers = self.descend_actor(lagrangian)
        self.multipliers.assign(multipliers)
        return tf.stack([loss_p, loss_l]), kls

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        if not self._iterates:
            return super().sampling_plan(num_envs)
        steps = self.config("iteration_steps")
        return SamplingPlan(steps, steps, self.learner.memory.fewest_steps)

    def note_samples(self, samples: Samples) -> None:
        self._earnings.add(samples)

    def results_on_host(self) -> dict[str, float]:
        return self._earnings.take()

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "earnings": self._earnings}

    def _check_iteration_settings(self) -> None:
        own_steps = self.exchange.share_of(self.config("iteration_steps"))
        if not self.config("batch_size") <= own_steps <= self.replay_buffer.limit:
            raise InappropriateParameterSetting(
                "iteration_steps must be from batch_size to replay_size, for each worker."
            )
        if self.config("prioritised"):
            raise InappropriateParameterSetting(
                'prioritised needs the mode "replay": an iteration uses all its steps alike.'
            )

    def _checked_floor(self) -> float:
        floor, actions = self.config("probability_floor"), self.env_spec.flat_action_dim
        if floor * actions >= 1:
            raise InappropriateParameterSetting(
                f"probability_floor must be below 1/{actions}, as there are {actions} actions."
            )
        return floor
