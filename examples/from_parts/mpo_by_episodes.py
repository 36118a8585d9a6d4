"""Builds MPO by hand, and trains it on CartPole in iterations of whole episodes.

python examples/from_parts/mpo_by_episodes.py
"""

import argparse

from baconian.algo import MPO, CategoricalMLPPolicy, DiscreteMLPQValueFunction
from baconian.config import DictConfig
from baconian.envs import make
from baconian.experiment import Agent
from baconian.tf import Workspace, make_mlp_config


def train(iterations: int, episodes: int) -> float:
    env = make("CartPole-v1")
    spec = env.env_spec
    layers = make_mlp_config([64, 64], spec.flat_action_dim, "relu", output_gain=0.01)
    policy = CategoricalMLPPolicy(spec, "policy", "policy", layers)
    critic = DiscreteMLPQValueFunction(spec, "critic", "critic", layers)
    # The target critic moves once an iteration, so long returns are what carries rewards back.
    config = DictConfig.from_template(
        "mpo", mode="iteration", n_step=10, critic_lr=0.003, batch_size=64, warm_up_steps=0
    )
    mpo = MPO(spec, config, critic, policy)
    agent = Agent("agent", env, mpo, spec)
    agent.init()

    for iteration in range(1, iterations + 1):
        agent.sample(env, episodes, store_flag=True, sample_type="trajectory")
        logs = mpo.train()
        print(iteration, *(f"{name} {logs[name]:.3g}" for name in ("return", "eta", "max_kl")))
    return float(agent.test(10, deterministic=True, seed=0).get_sum_of("reward_set")) / 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=30)
    parser.add_argument("--episodes", type=int, default=30, help="in each iteration")
    arguments = parser.parse_args()
    with Workspace(seed=0):
        print(f"Mean return: {train(arguments.iterations, arguments.episodes):.0f}")


if __name__ == "__main__":
    main()
