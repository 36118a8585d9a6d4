"""A new off-policy algorithm: truncated quantile critics (Kuznetsov et al., 2020).

From this folder, `baconian train tqc:TQC --env Pendulum-v1` runs it too. B is the number of rows.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

import baconian
from baconian.algo import SAC, Batch, Moment, default_critic, heads, losses
from baconian.config import DictConfig
from baconian.core import EnvSpec


class TQC(SAC):
    """Pools its critics' quantiles of the return, and drops the highest from the targets."""

    template = "tqc.json"

    @classmethod
    def make_critic(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        return default_critic(spec, config, owner, quantiles=config("quantiles"))

    def targets(self, batch: Batch, moment: Moment) -> tf.Tensor:
        """[B, kept]: samples of the soft return."""
        states = batch.next_states
        actions, log_probs = self.actor.sample_with_log_prob(self.encode(states), moment.new_key())
        seen = self.target_encode(states)
        quantiles = [critic.outputs(seen, actions) for critic in self.target_critics]
        kept = heads.truncated(quantiles, self.config("dropped_quantiles"))
        soft_returns = kept - self.target_temperature() * log_probs[:, None]
        return heads.backed_up(batch.rewards, batch.discounts, soft_returns)

    def critic_loss(
        self, critic: Any, states: tf.Tensor, batch: Batch, targets: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        quantiles = critic.outputs(states, batch.actions)
        loss = losses.weighted_mean(heads.quantile_huber(quantiles, targets), batch.weights)
        return loss, heads.mean_of(quantiles)

    def value_of(self, critics: Sequence[Any], states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """The actor follows the mean of all the quantiles."""
        return tf.add_n([critic(states, actions) for critic in critics]) / len(critics)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000)
    with baconian.train("tqc:TQC", "Pendulum-v1", parser.parse_args().steps) as agent:
        print(f"Mean return: {agent.evaluate(10).mean_return:.0f}")
