"""A wrapper that also pays the mountain car for its speed."""

from typing import Any

from baconian.envs.env_wrapper import RewardWrapper
from baconian.envs.gym_env import make


class PayForSpeed(RewardWrapper):
    def _reward(self, observation: Any, action: Any, reward: float, done: bool, info: Any) -> float:
        return reward + 100 * abs(observation[1])


if __name__ == "__main__":
    env = PayForSpeed(make("MountainCarContinuous-v0"))
    env.seed(0)
    env.reset()
    _, reward, _, _ = env.step([1.0])
    print(f"The reward of one push, which alone would cost 0.1: {reward:.3f}")
