"""The outcome of an evaluation."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from baconian.common.sample_data import TransitionData


@dataclass(frozen=True)
class EvaluationResult:
    """Returns are the environment's own, unscaled. `step` is how long the agent had trained."""

    returns: list[float]
    lengths: list[int]
    step: int

    @classmethod
    def of(cls, episodes: Iterable[TransitionData], step: int) -> Self:
        totals = [(episode.cumulative_reward, len(episode)) for episode in episodes]
        return cls([total for total, _ in totals], [length for _, length in totals], step)

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_return(self) -> float:
        return float(np.std(self.returns))

    def to_json(self) -> dict[str, Any]:
        return {"mean_return": self.mean_return, "std_return": self.std_return, **asdict(self)}
