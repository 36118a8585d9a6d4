"""What some episodes came to, and its place among others."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from baconian.common.shell import printable

Standing = tuple[float, ...]
"""What scores are ranked by. The empty one is below all others."""


class Score(NamedTuple):
    """A mean return, how many of its episodes were cut short, and the means of their metrics."""

    mean_return: float
    cut_episodes: int = 0
    metrics: Mapping[str, float] = MappingProxyType({})

    @property
    def standing(self) -> Standing:
        """By the return. A cut flatters a negative one, so that ranks lowest."""
        return not (self.cut_episodes and self.mean_return < 0), self.mean_return

    def __str__(self) -> str:
        cut = f" (episodes cut short: {self.cut_episodes})" if self.cut_episodes else ""
        return f"{return_as_text(self.mean_return)}{cut}"


class Aim(NamedTuple):
    """What makes one score better than another: a `metric`, or without one the return."""

    metric: str | None = None
    is_low_good: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(settings.get("best_metric"), settings.get("best_direction") == "min")

    def value(self, score: Score) -> float:
        """NaN if no episode had the metric."""
        if self.metric is None:
            return score.mean_return
        return score.metrics.get(self.metric, math.nan)

    def standing(self, score: Score) -> Standing:
        """A score without the metric is below any with it, and the return settles ties."""
        if self.metric not in score.metrics:
            return False, *score.standing
        gain = -self.value(score) if self.is_low_good else self.value(score)
        return True, *Score(gain, score.cut_episodes).standing, *score.standing

    def describe(self, score: Score) -> str:
        if self.metric is None:
            return str(score)
        figure = f"{self.value(score):.4g}" if self.metric in score.metrics else "absent"
        return f"{score} ({printable(self.metric)} {figure})"


def return_as_text(value: float) -> str:
    """Two decimals, or three digits of a return that those would hide."""
    return f"{value:#.3g}" if 0 < abs(value) < 1 else f"{value:.2f}"
