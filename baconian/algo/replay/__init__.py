"""Replay tables, and the learning from them that the off-policy algorithms share."""

from baconian.algo.replay.buffer import BaseReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.replay.prioritised import PrioritisedReplayBuffer

__all__ = ["BaseReplayBuffer", "PrioritisedReplayBuffer", "UniformRandomReplayBuffer"]
