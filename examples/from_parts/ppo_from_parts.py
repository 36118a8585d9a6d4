"""Builds PPO from its parts, trains it on Pendulum, and loads the run as any other.

python examples/from_parts/ppo_from_parts.py --out runs/by-hand
"""

import argparse

import baconian
from baconian.algo import PPO, MLPVValueFunc, NormalDistributionMLPPolicy
from baconian.config import DictConfig
from baconian.envs import make
from baconian.experiment import Agent, Experiment, create_train_test_flow
from baconian.tf import Workspace, make_mlp_config

ROLLOUT = 2048


def train(steps: int, out: str) -> None:
    env = make("Pendulum-v1")
    spec = env.env_spec
    policy = NormalDistributionMLPPolicy(
        spec,
        name="policy",
        name_scope="policy",
        mlp_config=make_mlp_config([64, 64], spec.flat_action_dim, output_gain=0.01),
        scale_actions=True,
        log_var_speed=2,
    )
    value_func = MLPVValueFunc(
        spec, name="value", name_scope="value", mlp_config=make_mlp_config([64, 64], 1)
    )
    config = DictConfig.from_template("ppo", gamma=0.9, policy_lr=1e-3, value_func_lr=1e-3)
    agent = Agent("agent", env, PPO(spec, policy, config, value_func), spec)

    flow = create_train_test_flow(
        sample_func_and_args=(agent.sample, (env, ROLLOUT), {"store_flag": True}),
        train_func_and_args=(agent.train, (), {}),
        test_func_and_args=(agent.test, (5,), {"deterministic": True, "seed": 0}),
        train_every_sample_count=ROLLOUT,
        test_every_sample_count=5 * ROLLOUT,
        start_train_after_sample_count=0,
        start_test_after_sample_count=0,
        end_point={"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": steps},
    )
    Experiment("pendulum", agent, env, flow, out=out).run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--out", default="runs/ppo-from-parts")
    arguments = parser.parse_args()
    with Workspace(seed=0):
        train(arguments.steps, arguments.out)
    with baconian.load(arguments.out) as agent:
        print(f"Mean return: {agent.evaluate(episodes=10).mean_return:.0f}")


if __name__ == "__main__":
    main()
