"""Dyna on Pendulum: DDPG learns from real steps, and from a network's. Both kinds count."""

from ddpg_pendulum import build_ddpg, noise
from mpc import build_model, describe_pendulum
from shared import report, run

from baconian.algo.dyna import Dyna
from baconian.core.agent import Agent
from baconian.core.core import Env
from baconian.core.experiment import Experiment
from baconian.core.flow.dyna_flow import create_dyna_flow
from baconian.envs.gym_env import make

CONFIG = {"dynamics_model_train_iter": 200, "model_free_algo_train_iter": 20}


def train_with_model(algo: Dyna, env: Env) -> None:
    describe_pendulum(algo, episode_length=5)
    agent = Agent(name="agent", env=env, algo=algo, env_spec=env.env_spec, noise_adder=noise())

    def fit_to_all_real_steps(batch_data: object) -> None:
        agent.train(state="state_dynamics_training")

    learning = (agent.train, (), {"state": "state_agent_training"})
    flow = create_dyna_flow(
        sample_from_real_env_func=(agent.sample, (env, 10), {"store_flag": True}),
        sample_from_dynamics_env_func=(agent.sample, (algo.dynamics_env, 100), {}),
        train_algo_func=learning,
        train_algo_from_synthesized_data_func=learning,
        train_dynamics_func=(fit_to_all_real_steps, (), {}),
        test_algo_func=(agent.test, (), {"sample_count": 3}),
        test_dynamics_func=(algo.test_dynamics, (), {"env": env, "sample_count": 100}),
        train_algo_every_real_sample_count_by_data_from_real_env=10,
        train_algo_every_real_sample_count_by_data_from_dynamics_env=200,
        train_dynamics_ever_real_sample_count=1000,
        test_algo_every_real_sample_count=4000,
        test_dynamics_every_real_sample_count=4000,
        start_train_algo_after_sample_count=500,
        start_train_dynamics_after_sample_count=0,
        start_test_algo_after_sample_count=0,
        start_test_dynamics_after_sample_count=0,
        warm_up_dynamics_samples=1100,
    )
    Experiment(name="pendulum", agent=agent, env=env, flow=flow, tuner=None).run()
    report(agent)


def task_fn(steps: int) -> None:
    env = make("Pendulum-v0")
    spec = env.env_spec
    train_with_model(Dyna(spec, build_model(spec), build_ddpg(spec), CONFIG), env)


if __name__ == "__main__":
    run(task_fn, steps=20_000)
