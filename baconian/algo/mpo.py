"""Maximum a posteriori policy optimisation."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config, SamplingPlan
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.learners import default_networks
from baconian.algo.learners.actor_critic import ActorCritic, CriticFit
from baconian.algo.learners.earnings import Earnings
from baconian.algo.learners.replay_algo import Schedules
from baconian.algo.learners.replay_update import Timing
from baconian.algo.maths import losses
from baconian.algo.maths.reweighting import solve_dual, tilted
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment, Passes
from baconian.algo.networks.flattener import Flattener
from baconian.algo.policy import CategoricalMLPPolicy, MultivariateNormalMLPPolicy
from baconian.algo.policy.candidates import AllActions, Candidates, SampledActions
from baconian.algo.value_func import DiscreteMLPQValueFunction, MLPQValueFunction
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.samples import Samples
from baconian.common.spaces import Discrete
from baconian.common.state import Parts
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors
from baconian.tf.loops import repeat
from baconian.tf.variables import get_variable


class MPO(ActorCritic):
    """MPO (Abdolmaleki et al., 2018) for bounded Box and Discrete actions."""

    template = "mpo"
    _CRITICS = 1

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: MLPQValueFunction | DiscreteMLPQValueFunction,
        policy: MultivariateNormalMLPPolicy | CategoricalMLPPolicy,
        schedule_param_list: Schedules | None = None,
        name: str = "mpo",
        replay_buffer: BaseReplayBuffer | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__(env_spec, config_or_config_dict, name, replay_buffer, bonus, encoder)
        self._add_critics(value_func, policy)
        self._iterates = self.config("mode") == "iteration"
        if self._iterates:
            self._check_iteration_settings()
            self._source_kind = Passes
        self.target_actor = self._add_network("actor", policy, f"{name}_target_actor")
        networks = (self.actor, self.target_actor, self.target_critic)
        self._choices: AllActions | SampledActions
        if isinstance(policy, CategoricalMLPPolicy):
            self._choices = AllActions(*networks, self._checked_floor())
        else:
            self._choices = SampledActions(*networks, self.config("action_samples"))
        self._earnings = Earnings()

        zeros = np.zeros(len(self._choices.TERMS), np.float32)
        with self.workspace.active():
            self._multipliers = get_variable(f"{name}/multipliers", zeros, trainable=False)
        self._learner_variables.append(self._multipliers)
        if not self.config("keep_multipliers"):
            self._target_pairs.append((zeros, self._multipliers))  # They move as the targets do.
        self._assemble(schedule_param_list)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str = "mpo",
        *,
        network: Network | None = None,
    ) -> Self:
        cls._check_actions(env_spec)
        encoder, seen = encoder_for(env_spec, config, name, network)
        arguments = (seen, config, name)
        critic: Any
        actor: Any
        if isinstance(env_spec.action_space, Discrete):
            critic = default_networks.default_action_values(*arguments)
            actor = default_networks.default_stochastic_policy(*arguments)
        else:
            critic = default_networks.default_critic(*arguments)
            actor = default_networks.default_multivariate_policy(*arguments)
        return cls(env_spec, config, critic, actor, name=name, encoder=encoder)

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        if not self._iterates:
            return super().sampling_plan(num_envs)
        steps = self.config("iteration_steps")
        return SamplingPlan(steps, steps, self._memory.fewest_steps)

    def append_to_memory(self, samples: Samples) -> None:
        super().append_to_memory(samples)
        self._earnings.add(samples)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "earnings": self._earnings}

    def _check_iteration_settings(self) -> None:
        if (
            not self.config("batch_size")
            <= self.config("iteration_steps")
            <= self.replay_buffer.limit
        ):
            raise InappropriateParameterSetting(
                "iteration_steps must be from batch_size to replay_size."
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

    def _timing(self, settings: Mapping[str, Any], updates: int, moves_targets: bool) -> Timing:
        if self._iterates:
            settings = {"target_update_every": 1, "target_update_unit": "call"}
        return super()._timing(settings, updates, moves_targets)

    def _summarised(self, sums: dict[str, float], timing: Timing) -> dict[str, float]:
        return super()._summarised(sums, timing) | self._earnings.take()

    def _learn(self, batch: Batch, moment: Moment) -> tuple[Tensors, tf.Tensor]:
        fit = self._critic_step(batch, moment)
        candidates, shares, eta = self._e_step(batch, moment)
        encoded = batch._replace(states=fit.encoded)

        def m_step(_: tf.Tensor, earlier: Any) -> Any:
            loss_pair, kls = self._m_step(encoded, candidates, shares, moment.settings)
            return earlier[0] + loss_pair, losses.higher(earlier[1], kls)

        steps, terms = self.config("actor_train_iter"), self._choices.TERMS
        _, (loss_sums, kls) = repeat(steps, m_step, (tf.zeros(2), tf.zeros(len(terms))))
        loss_p, loss_l = tf.unstack(loss_sums / steps)
        logs = {f"max_{term}": kl for term, kl in zip(terms, tf.unstack(kls), strict=True)}
        logs |= {"loss_q": fit.loss, "loss_p": loss_p, "loss_l": loss_l}
        return logs | {"mean_q": fit.mean_q, "eta": eta}, fit.errors

    def _critic_step(self, batch: Batch, moment: Moment) -> CriticFit:
        following = self._choices.candidates(
            self._target_encoder(batch.next_states), moment.new_key()
        )
        targets = batch.rewards + batch.discounts * following.expected_values
        flat_actions = Flattener(self.env_spec.action_space).in_graph(batch.actions)
        return self._fit_critics(batch._replace(actions=flat_actions), targets, moment)

    def _e_step(self, batch: Batch, moment: Moment) -> tuple[Candidates, tf.Tensor, tf.Tensor]:
        """Actions at each state, the share [B, M] that the policy should give each, and eta."""
        candidates = self._choices.candidates(self._target_encoder(batch.states), moment.new_key())
        values, log_priors, _ = candidates
        eta = solve_dual(values, log_priors, batch.weights, moment.settings["dual_bound"])
        return candidates, tf.exp(tilted(values, log_priors, eta)), eta

    def _m_step(
        self, batch: Batch, candidates: Candidates, shares: tf.Tensor, settings: Tensors
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Moves the multipliers and then the policy. Gives [loss_p, loss_l], and the KLs."""
        bounds = tf.stack([settings[f"{term}_bound"] for term in self._choices.TERMS])

        def mean(values: tf.Tensor) -> tf.Tensor:
            return losses.normalised_mean(values, batch.weights)

        def lagrangian() -> tuple[tf.Tensor, ...]:
            scores = self._choices.score(batch.states, candidates)
            loss_p = -mean(tf.reduce_sum(shares * scores.log_likelihoods, axis=1))
            kls = tf.stack(list(map(mean, scores.kls)))
            moved = self._multipliers + settings["multiplier_rate"] * (kls - bounds)
            multipliers = tf.stop_gradient(tf.maximum(moved, 0.0))
            loss = loss_p + tf.reduce_sum(multipliers * (kls - bounds))
            loss += settings["bound_penalty"] * mean(scores.overshoots)
            return loss + self.actor.regularisation(), loss_p, kls, multipliers

        loss_l, loss_p, kls, multipliers = self._descend_actor(lagrangian, settings["actor_lr"])
        self._multipliers.assign(multipliers)
        return tf.stack([loss_p, loss_l]), kls
