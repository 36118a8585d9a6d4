"""Random shooting on Pendulum, through a network that is fitted to random steps."""

from shared import layers, report, run

from baconian.algo.dynamics.mlp_dynamics_model import ContinuousMLPGlobalDynamicsModel
from baconian.algo.dynamics.terminal_func.terminal_func import FixedEpisodeLengthTerminalFunc
from baconian.algo.mpc import ModelPredictiveControl
from baconian.algo.policy import UniformRandomPolicy
from baconian.algo.rl_algo import ModelBasedAlgo
from baconian.common.data_pre_processing import RunningStandardScaler
from baconian.core.agent import Agent
from baconian.core.core import EnvSpec
from baconian.core.experiment import Experiment
from baconian.core.flow.train_test_flow import create_train_test_flow
from baconian.envs.envs_reward_func import REWARD_FUNC_DICT
from baconian.envs.gym_env import make


def build_model(env_spec: EnvSpec, name: str = "model") -> ContinuousMLPGlobalDynamicsModel:
    return ContinuousMLPGlobalDynamicsModel(
        env_spec=env_spec,
        name_scope=name,
        name=name,
        mlp_config=layers([32, 32], env_spec.flat_obs_dim, "TANH"),
        learning_rate=0.005,
        state_input_scaler=RunningStandardScaler(dims=env_spec.flat_obs_dim),
        action_input_scaler=RunningStandardScaler(dims=env_spec.flat_action_dim),
        output_delta_state_scaler=RunningStandardScaler(dims=env_spec.flat_obs_dim),
    )


def describe_pendulum(algo: ModelBasedAlgo, episode_length: int = 200) -> None:
    ends = FixedEpisodeLengthTerminalFunc(episode_length, algo.dynamics_env.total_step_count_fn)
    algo.set_terminal_reward_function_for_dynamics_env(ends, REWARD_FUNC_DICT["Pendulum-v0"]())


def task_fn(steps: int) -> None:
    env = make("Pendulum-v0")
    spec = env.env_spec
    config = {"SAMPLED_HORIZON": 20, "SAMPLED_PATH_NUM": 500, "dynamics_model_train_iter": 300}
    mpc = ModelPredictiveControl(spec, build_model(spec), config, UniformRandomPolicy(spec))
    describe_pendulum(mpc)
    agent = Agent(name="agent", env=env, algo=mpc, env_spec=spec)
    flow = create_train_test_flow(
        test_every_sample_count=2000,
        train_every_sample_count=500,
        start_test_after_sample_count=0,
        start_train_after_sample_count=0,
        sample_func_and_args=(agent.sample, (env, 500), {"store_flag": True}),
        train_func_and_args=(agent.train, (), {}),
        test_func_and_args=(agent.test, (), {"sample_count": 1}),
    )
    Experiment(name="pendulum", agent=agent, env=env, flow=flow, tuner=None).run()
    report(agent, episodes=5)


if __name__ == "__main__":
    run(task_fn, steps=4000)
