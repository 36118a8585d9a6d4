"""Replay tables, their priorities, sequences and frames, and the batches drawn from them."""

from baconian.algo.memory.buffer import BaseReplayBuffer, UniformRandomReplayBuffer
from baconian.algo.memory.prioritised import PrioritisedReplayBuffer

__all__ = ["BaseReplayBuffer", "PrioritisedReplayBuffer", "UniformRandomReplayBuffer"]
