"""Fits a Gaussian process to 100 random steps of Pendulum. It needs no runner and no session."""

import numpy as np

from baconian.algo.dynamics.gaussian_process_dynamiocs_model import GaussianProcessDyanmicsModel
from baconian.algo.dynamics.terminal_func.terminal_func import RandomTerminalFunc
from baconian.common.sampler.sample_data import TransitionData
from baconian.core.core import Env
from baconian.envs.envs_reward_func import PendulumRewardFunc
from baconian.envs.gym_env import make


def random_steps(env: Env, count: int) -> TransitionData:
    data = TransitionData(env.env_spec)
    for step in range(count):
        state = env.get_state() if step % 10 else env.reset()
        action = env.action_space.sample()
        new_state, reward, done, _ = env.step(action)
        data.append(state=state, action=action, new_state=new_state, done=done, reward=reward)
    return data


if __name__ == "__main__":
    np.random.seed(0)
    env = make("Pendulum-v0")
    model = GaussianProcessDyanmicsModel(env.env_spec, batch_data=random_steps(env, 100))
    model.init()
    model.train()

    model_env = model.return_as_env()
    model_env.set_terminal_reward_func(RandomTerminalFunc(), PendulumRewardFunc())
    unseen = random_steps(env, 100)
    pairs = zip(unseen.action_set, unseen.state_set, strict=True)
    predicted = [model_env.step(action, state=state)[0] for action, state in pairs]
    print(f"Mean error on unseen steps: {np.abs(predicted - unseen.new_state_set).mean():.4f}")
