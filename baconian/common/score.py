"""A mean return, and its place among others."""

from typing import NamedTuple


class Score(NamedTuple):
    """A mean return, and how many of its episodes were cut short."""

    mean_return: float
    cut_episodes: int = 0

    @property
    def standing(self) -> tuple[bool, float]:
        """What scores are ranked by. A cut flatters a negative return, so that ranks lowest."""
        return not (self.cut_episodes and self.mean_return < 0), self.mean_return

    def __str__(self) -> str:
        cut = f" (episodes cut short: {self.cut_episodes})" if self.cut_episodes else ""
        return f"{self.mean_return:,.2f}{cut}"
