"""Gymnasium environments, several at once, and the sampler that steps them. No TensorFlow."""

from baconian.envs.gym_env import GymEnv, make
from baconian.envs.sampler import Sampler
from baconian.envs.vector import VectorEnv

__all__ = ["GymEnv", "Sampler", "VectorEnv", "make"]
