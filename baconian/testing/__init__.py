"""The tests that every algorithm must pass, for use on your own too."""

import baconian.tf  # noqa: F401 - first, for its quick import of TensorFlow
from baconian.testing.contract import AlgorithmContract
from baconian.testing.sparse_tasks import CombinationLock, SixRooms
from baconian.testing.tasks import FlipBits, MatchTarget, RecallCue, ScaledReward, SeekGoal

__all__ = [
    "AlgorithmContract",
    "CombinationLock",
    "FlipBits",
    "MatchTarget",
    "RecallCue",
    "ScaledReward",
    "SeekGoal",
    "SixRooms",
]
