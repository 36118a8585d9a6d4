"""The outcome of an evaluation."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from baconian.common.score import Score


@dataclass(frozen=True)
class EvaluationResult:
    """Returns are the environment's own, unscaled. `step` is how long the agent had trained.

    `cut_episodes` of the episodes had not ended by `eval_episode_limit`, and so are not whole.
    """

    returns: list[float]
    lengths: list[int]
    step: int
    cut_episodes: int = 0

    @classmethod
    def of(cls, totals: Sequence[tuple[float, int]], step: int, cut_episodes: int = 0) -> Self:
        """From each episode's return and length."""
        return cls([total for total, _ in totals], [n for _, n in totals], step, cut_episodes)

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_return(self) -> float:
        return float(np.std(self.returns))

    @property
    def score(self) -> Score:
        return Score(self.mean_return, self.cut_episodes)

    def to_json(self) -> dict[str, Any]:
        return {"mean_return": self.mean_return, "std_return": self.std_return, **asdict(self)}
