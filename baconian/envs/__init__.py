"""Gymnasium environments, several at once, and the sampler that steps them. No TensorFlow."""

from baconian.envs.gym_env import GymEnv, make
from baconian.envs.sampler import Sampler
from baconian.envs.tensor.env import TensorEnv
from baconian.envs.vector import VectorEnv
from baconian.envs.wrappers import (
    ActionWrapper,
    ObservationWrapper,
    RewardWrapper,
    StepObservationWrapper,
    Wrapper,
)

__all__ = [
    "ActionWrapper",
    "GymEnv",
    "ObservationWrapper",
    "RewardWrapper",
    "Sampler",
    "StepObservationWrapper",
    "TensorEnv",
    "VectorEnv",
    "Wrapper",
    "make",
]
