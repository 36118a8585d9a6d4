"""DQN on Acrobot, with an epsilon that falls in a straight line."""

from shared import layers, report, run

from baconian.algo.dqn import DQN
from baconian.algo.misc import EpsilonGreedy
from baconian.algo.value_func.mlp_q_value import MLPQValueFunction
from baconian.common.schedules import LinearScheduler
from baconian.core.agent import Agent
from baconian.core.core import EnvSpec
from baconian.core.experiment import Experiment
from baconian.core.flow.train_test_flow import create_train_test_flow
from baconian.core.status import get_global_status_collect
from baconian.envs.gym_env import make


def clock() -> int:
    return get_global_status_collect()("TOTAL_AGENT_TRAIN_SAMPLE_COUNT")


def build_dqn(env_spec: EnvSpec) -> DQN:
    q = MLPQValueFunction(env_spec, name="q", name_scope="q", mlp_config=layers([64, 64], 1))
    config = {
        "REPLAY_BUFFER_SIZE": 50_000,
        "GAMMA": 0.99,
        "BATCH_SIZE": 64,
        "LEARNING_RATE": 0.001,
        "TRAIN_ITERATION": 8,
        "DECAY": 0.9,
    }
    return DQN(env_spec=env_spec, config_or_config_dict=config, value_func=q, name="dqn")


def build_experiment(agent: Agent) -> Experiment:
    sampling = {"env": agent.env, "sample_count": 16, "store_flag": True}
    flow = create_train_test_flow(
        test_every_sample_count=10_000,
        train_every_sample_count=16,
        start_test_after_sample_count=0,
        start_train_after_sample_count=1000,
        sample_func_and_args=(agent.sample, (), sampling),
        train_func_and_args=(agent.train, (), {}),
        test_func_and_args=(agent.test, (), {"sample_count": 3}),
    )
    return Experiment(name="acrobot", agent=agent, env=agent.env, flow=flow, tuner=None)


def task_fn(steps: int) -> None:
    env = make("Acrobot-v1")
    env_spec = EnvSpec(obs_space=env.observation_space, action_space=env.action_space)
    epsilon = LinearScheduler(clock, schedule_timesteps=steps / 5, final_p=0.02, initial_p=1.0)
    strategy = EpsilonGreedy(env_spec.action_space, init_random_prob=1.0, prob_scheduler=epsilon)
    agent = Agent("agent", env, build_dqn(env_spec), env_spec, exploration_strategy=strategy)
    build_experiment(agent).run()
    report(agent)


if __name__ == "__main__":
    run(task_fn, steps=60_000)
