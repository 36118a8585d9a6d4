"""DDPG on Pendulum, with Gaussian noise on its actions."""

from shared import layers, report, run

from baconian.algo.ddpg import DDPG
from baconian.algo.policy import DeterministicMLPPolicy
from baconian.algo.value_func.mlp_q_value import MLPQValueFunction
from baconian.common.noise import AgentActionNoiseWrapper, NormalActionNoise
from baconian.common.schedules import ConstantScheduler
from baconian.core.agent import Agent
from baconian.core.core import EnvSpec
from baconian.core.experiment import Experiment
from baconian.core.flow.train_test_flow import create_train_test_flow
from baconian.envs.gym_env import make


def build_ddpg(env_spec: EnvSpec) -> DDPG:
    critic = MLPQValueFunction(env_spec, name="q", name_scope="q", mlp_config=layers([64, 64], 1))
    actor = DeterministicMLPPolicy(
        env_spec=env_spec,
        name="actor",
        name_scope="actor",
        mlp_config=layers([64, 64], env_spec.flat_action_dim, "TANH"),
        output_low=env_spec.action_space.low,
        output_high=env_spec.action_space.high,
    )
    config = {
        "REPLAY_BUFFER_SIZE": 100_000,
        "GAMMA": 0.98,
        "CRITIC_LEARNING_RATE": 0.002,
        "ACTOR_LEARNING_RATE": 0.0005,
        "DECAY": 0.9,
        "BATCH_SIZE": 128,
        "TRAIN_ITERATION": 10,
        "critic_clip_norm": None,
        "actor_clip_norm": 1.0,
    }
    return DDPG(env_spec, config, value_func=critic, policy=actor, name="ddpg")


def noise() -> AgentActionNoiseWrapper:
    whole = ConstantScheduler(1.0)
    return AgentActionNoiseWrapper(NormalActionNoise(sigma=0.4), whole, whole)


def task_fn(steps: int) -> None:
    env = make("Pendulum-v0")
    agent = Agent("agent", env, build_ddpg(env.env_spec), env.env_spec, noise_adder=noise())
    flow = create_train_test_flow(
        test_every_sample_count=5000,
        train_every_sample_count=10,
        start_test_after_sample_count=0,
        start_train_after_sample_count=500,
        sample_func_and_args=(agent.sample, (env, 10), {"store_flag": True}),
        train_func_and_args=(agent.train, (), {}),
        test_func_and_args=(agent.test, (), {"sample_count": 3}),
    )
    Experiment(name="pendulum", agent=agent, env=env, flow=flow, tuner=None).run()
    report(agent)


if __name__ == "__main__":
    run(task_fn, steps=20_000)
