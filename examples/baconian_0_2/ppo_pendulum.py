"""PPO with a KL penalty on Pendulum. Each pass samples ten episodes, and makes one update."""

from shared import layers, report, run

from baconian.algo.policy.normal_distribution_mlp import NormalDistributionMLPPolicy
from baconian.algo.ppo import PPO
from baconian.algo.value_func import MLPVValueFunc
from baconian.core.agent import Agent
from baconian.core.experiment import Experiment
from baconian.core.flow.train_test_flow import create_train_test_flow
from baconian.envs.gym_env import make

CONFIG = {
    "gamma": 0.95,
    "lam": 0.9,
    "policy_train_iter": 20,
    "value_func_train_iter": 10,
    "clipping_range": None,
    "beta": 1.0,
    "eta": 50,
    "kl_target": 0.01,
    "log_var_init": 0.0,
    "policy_lr": 0.001,
    "lr_multiplier": 1.0,
    "value_func_lr": 0.002,
    "value_func_train_batch_size": 128,
    "value_func_memory_size": 4000,
}


def task_fn(steps: int) -> None:
    env = make("Pendulum-v0")
    spec = env.env_spec
    value = MLPVValueFunc(spec, name_scope="v", name="v", mlp_config=layers([64, 64], 1, "TANH"))
    means = layers([32, 32], spec.flat_action_dim, "TANH")
    policy = NormalDistributionMLPPolicy(spec, name="policy", name_scope="policy", mlp_config=means)
    ppo = PPO(spec, stochastic_policy=policy, config_or_config_dict=CONFIG, value_func=value)
    agent = Agent(name="agent", env=env, algo=ppo, env_spec=spec)
    sampling = {"sample_count": 10, "sample_type": "trajectory", "store_flag": True}
    flow = create_train_test_flow(
        test_every_sample_count=50_000,
        train_every_sample_count=1,
        start_test_after_sample_count=0,
        start_train_after_sample_count=0,
        sample_func_and_args=(agent.sample, (env,), sampling),
        train_func_and_args=(agent.train, (), {}),
        test_func_and_args=(agent.test, (), {"sample_count": 5}),
    )
    Experiment(name="pendulum", agent=agent, env=env, flow=flow, tuner=None).run()
    report(agent)


if __name__ == "__main__":
    run(task_fn, steps=200_000)
