"""iLQR on Pendulum, through the same network."""

from mpc import build_model
from shared import report, run

from baconian.algo.dynamics.dynamics_model import DynamicsEnvWrapper
from baconian.algo.dynamics.reward_func.reward_func import RewardFuncCostWrapper
from baconian.algo.dynamics.terminal_func.terminal_func import FixedEpisodeLengthTerminalFunc
from baconian.algo.policy.ilqr_policy import iLQRAlogWrapper, iLQRPolicy
from baconian.core.agent import Agent
from baconian.core.experiment import Experiment
from baconian.core.flow.train_test_flow import create_train_test_flow
from baconian.envs.envs_reward_func import PendulumRewardFunc
from baconian.envs.gym_env import make


def task_fn(steps: int) -> None:
    env = make("Pendulum-v0")
    model_env = DynamicsEnvWrapper(build_model(env.env_spec))
    ends = FixedEpisodeLengthTerminalFunc(200, step_count_fn=model_env.total_step_count_fn)
    model_env.set_terminal_reward_func(terminal_func=ends, reward_func=PendulumRewardFunc())
    policy = iLQRPolicy(
        env_spec=env.env_spec,
        T=30,
        delta=0.0005,
        iteration=5,
        cost_fn=RewardFuncCostWrapper(PendulumRewardFunc()),
        dynamics_model_train_iter=1500,
        dynamics=model_env,
    )
    algo = iLQRAlogWrapper(policy=policy, env_spec=env.env_spec, dynamics_env=model_env)
    algo.parameters.set("warm_start", True)  # From rest each time, the search finds no swing.
    agent = Agent(name="agent", env=env, algo=algo, env_spec=env.env_spec)

    def sample_and_fit() -> None:
        agent.train(batch_data=agent.sample(env, steps), state="state_dynamics_training")

    flow = create_train_test_flow(1, 1, 0, 0, None, None, (sample_and_fit, (), {}))
    Experiment(name="pendulum", agent=agent, env=env, flow=flow, tuner=None).run()
    report(agent, episodes=5)


if __name__ == "__main__":
    run(task_fn, steps=4000)
