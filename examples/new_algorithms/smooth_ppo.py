"""PPO with one more loss term, whose weight is a setting that can change in mid-run.

From this folder, `baconian train smooth_ppo:SmoothPPO --env Pendulum-v1` runs it too.
"""

import argparse

import tensorflow as tf
import tensorflow_probability as tfp

import baconian
from baconian.algo import PPO, PolicyBatch, losses


class SmoothPPO(PPO):
    """Pays for acting otherwise at a state that lies a tenth of the way to another."""

    template = "smooth_ppo.json"

    def policy_loss(self, batch: PolicyBatch, new: tfp.distributions.Distribution) -> tf.Tensor:
        nearby = 0.9 * batch.states + 0.1 * tf.reverse(batch.states, [0])
        change = losses.weighted_mean(
            new.kl_divergence(self.distribution_at(nearby, batch.allowed)), batch.weights
        )
        return super().policy_loss(batch, new) + self.settings["smoothness"] * change


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    steps = parser.parse_args().steps
    with baconian.train("smooth_ppo:SmoothPPO", "CartPole-v1", steps) as agent:
        agent.algo.parameters.set("smoothness", 1.0)
        print(f"Mean return: {agent.learn(steps).evaluate(10).mean_return:.0f}")
