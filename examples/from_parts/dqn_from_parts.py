"""Builds a duelling DQN with prioritised replay and an epsilon schedule, and trains it on CartPole.

python examples/from_parts/dqn_from_parts.py --out runs/dqn-by-hand
"""

import argparse

import baconian
from baconian.algo import DQN, DiscreteMLPQValueFunction, EpsilonGreedy, PrioritisedReplayBuffer
from baconian.common import LinearScheduler
from baconian.config import DictConfig
from baconian.envs import make
from baconian.experiment import Agent, Experiment, create_train_test_flow
from baconian.tf import Workspace, make_mlp_config

PERIOD = 16


def train(steps: int, out: str) -> None:
    env = make("CartPole-v1")
    spec = env.env_spec
    layers = make_mlp_config([64, 64], 1 + spec.flat_action_dim, "relu")
    network = DiscreteMLPQValueFunction(spec, "q", "q", layers, duelling=True)
    buffer = PrioritisedReplayBuffer(
        50_000, spec.action_shape, spec.obs_shape, alpha=0.6, beta=0.4, beta_increment=1e-4
    )
    # The agent's strategy explores here, so the algorithm's own epsilon is switched off.
    config = DictConfig.from_template("dqn", train_iter=8, epsilon_initial=0, epsilon_final=0)
    dqn = DQN(spec, config, network, replay_buffer=buffer)
    epsilon = LinearScheduler(lambda: agent.step_count, steps / 10, final_p=0.05)
    strategy = EpsilonGreedy(spec.action_space, 1.0, epsilon)
    agent: Agent = Agent("agent", env, dqn, spec, exploration_strategy=strategy)

    flow = create_train_test_flow(
        sample_func_and_args=(agent.sample, (env, PERIOD), {"store_flag": True}),
        train_func_and_args=(agent.train, (), {}),
        test_func_and_args=(agent.test, (5,), {"deterministic": True, "seed": 0}),
        train_every_sample_count=PERIOD,
        test_every_sample_count=5000,
        start_train_after_sample_count=config("warm_up_steps"),
        start_test_after_sample_count=0,
        end_point={"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": steps},
    )
    Experiment("cartpole", agent, env, flow, out=out).run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--out", default="runs/dqn-from-parts")
    arguments = parser.parse_args()
    with Workspace(seed=0):
        train(arguments.steps, arguments.out)
    with baconian.load(arguments.out, "best") as agent:
        print(f"Mean return: {agent.evaluate(episodes=10).mean_return:.0f}")


if __name__ == "__main__":
    main()
