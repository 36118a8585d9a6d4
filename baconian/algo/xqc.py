"""XQC. B is the number of rows, and N that of atoms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.learners.default_networks import unit_actions
from baconian.algo.learners.replay_update import Logs, Sometimes
from baconian.algo.maths import heads, losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.policy import SquashedNormalMLPPolicy
from baconian.algo.sac import SAC
from baconian.algo.value_func import MLPQValueFunction
from baconian.common.error import InappropriateParameterSetting
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.mlp import MLPConfig, make_mlp_config


class Backup(NamedTuple):
    """The `probabilities` [B, N] that the critics should give, and the s' and a' behind them."""

    probabilities: tf.Tensor
    next_features: tf.Tensor
    next_actions: tf.Tensor


class XQC(SAC):
    """XQC (Palenicek et al., 2025): SAC with batch and weight normalisation, and categorical Q."""

    template = default_name = "xqc"
    actor_kinds = (SquashedNormalMLPPolicy,)
    critic_kinds = (MLPQValueFunction,)

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        layers = _normalised_layers(config, config("hidden_sizes"), 2 * spec.flat_action_dim)
        return SquashedNormalMLPPolicy(spec, f"{owner}_actor", f"{owner}_actor", layers)

    @classmethod
    def make_critic(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        name, limit = f"{owner}_critic", config("value_limit")
        atoms = np.linspace(-limit, limit, config("atoms")).tolist()
        sizes = config("critic_hidden_sizes") or config("hidden_sizes")
        layers = _normalised_layers(config, sizes, len(atoms))
        return MLPQValueFunction(
            spec, name, name, layers, input_norm=unit_actions(spec), atoms=atoms
        )

    def build(self) -> None:
        if self.critic.atoms is None:
            raise InappropriateParameterSetting(f"The critic of {self.name} needs atoms.")
        self.atoms = self.critic.atoms
        super().build()
        self.learner.in_place_of_null["target_entropy"] = -self.env_spec.flat_action_dim / 2

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        backup = self.targets(batch, moment)
        fit = self.fit_critics(batch, backup, heads.expectation(backup.probabilities, self.atoms))

        def improve_actor() -> tuple[tf.Tensor, tf.Tensor]:
            loss, entropy = self.descend_actor(lambda: self.actor_loss(fit.encoded, batch, moment))
            self.temperature.tune(entropy)
            return loss, entropy

        at_limits = backup.probabilities[:, 0] + backup.probabilities[:, -1]
        logs = {"average_critic_loss": fit.loss, "mean_q": fit.mean_q}
        logs["share_at_limit"] = losses.normalised_mean(at_limits, batch.weights)
        logs["temperature"] = self.temperature.value()
        is_due = moment.is_multiple_of(self.config("policy_delay"))
        loss, entropy = tf.cond(is_due, improve_actor, lambda: (tf.zeros([]), tf.zeros([])))
        of_actor = {"average_actor_loss": loss, "entropy": entropy}
        return logs | {name: Sometimes(x, is_due) for name, x in of_actor.items()}, fit.errors

    def targets(self, batch: Batch, moment: Moment) -> Backup:
        """r + gamma (z - alpha log pi(a' | s')) on the atoms, for z of the lower target critic."""
        features = self.encode(batch.next_states)
        actions, log_probs = self.actor.sample_with_log_prob(features, moment.new_key())
        now = (self.target_encode(batch.states), batch.actions)
        following = (self.target_encode(batch.next_states), actions)
        key, outlooks = moment.new_key(), []
        for critic in self.target_critics:
            with critic.network.training(key):
                outlooks.append(tf.nn.softmax(_joint_logits(critic, now, following)[1]))
        soft_returns = self.atoms - self.target_temperature() * log_probs[:, None]  # [B, N]
        returns = heads.backed_up(batch.rewards, batch.discounts, soft_returns)
        lowest = heads.of_lowest_mean(outlooks, self.atoms)
        return Backup(heads.projected(returns, lowest, self.atoms), features, actions)

    def critic_loss(
        self, critic: Any, states: tf.Tensor, batch: Batch, targets: Backup
    ) -> tuple[tf.Tensor, tf.Tensor]:
        following = (targets.next_features, targets.next_actions)
        logits, _ = _joint_logits(critic, (states, batch.actions), following)
        terms = heads.cross_entropy(logits, targets.probabilities)
        values = heads.expectation(tf.nn.softmax(logits), self.atoms)
        return losses.weighted_mean(terms, batch.weights), values


def _joint_logits(
    critic: MLPQValueFunction, now: Sequence[tf.Tensor], following: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
    """[B, N] at (s, a) and at (s', a'), from one pass, so that both have the same statistics."""
    states, actions = (tf.concat(pair, axis=0) for pair in zip(now, following, strict=True))
    return tf.split(critic.outputs(states, actions), 2)


def _normalised_layers(config: DictConfig, sizes: Sequence[int], outputs: int) -> MLPConfig:
    """Weights of a fixed length keep the effective learning rate from dwindling as they grow."""
    *hidden, last = make_mlp_config(sizes, outputs, config("activation"), config("orthogonal_init"))
    hidden = [layer | {"NORM": "BATCH", "B_INIT_VALUE": None} for layer in hidden]
    return [layer | {"UNIT_WEIGHTS": True} for layer in (*hidden, last)]
