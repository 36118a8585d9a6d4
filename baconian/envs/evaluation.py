"""An evaluation's seed and its outcome, whoever plays it."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, Self

import numpy as np

from baconian.common.checks import suggestion, whole_number
from baconian.common.score import Score
from baconian.common.seeding import derive_seed
from baconian.envs.episodes import Episode


@dataclass(frozen=True)
class EvaluationResult:
    """Returns are the environment's own, unscaled. `step` is how long the agent had trained.

    `cut_episodes` of the episodes had not ended by `eval_episode_limit`, and so are not whole.
    Each of `metrics` is a mean over the episodes that have it, or for a sum over them all.
    """

    returns: list[float]
    lengths: list[int]
    step: int
    cut_episodes: int = 0
    metrics: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls, episodes: Sequence[Episode], step: int, cut_episodes: int, summed: Collection[str]
    ) -> Self:
        returns, lengths = [x.total_reward for x in episodes], [x.length for x in episodes]
        names = dict.fromkeys(name for episode in episodes for name in episode.metrics)
        means = {
            k: fmean(x.metrics.get(k, 0.0) for x in episodes if k in x.metrics or k in summed)
            for k in names
        }
        return cls(returns, lengths, step, cut_episodes, means)

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_return(self) -> float:
        return float(np.std(self.returns))

    @property
    def score(self) -> Score:
        return Score(self.mean_return, self.cut_episodes, self.metrics)

    def to_json(self) -> dict[str, Any]:
        return {"mean_return": self.mean_return, "std_return": self.std_return, **asdict(self)}


def seed_of(seed: int, stream: str) -> int:
    """What the user's `seed` stands for in one use of it."""
    return derive_seed(whole_number("seed", seed, minimum=0), stream)


def warn_of_absent_sums(summed: Sequence[str], seen: Collection[str]) -> None:
    for name in (name for name in summed if name not in seen):
        warnings.warn(
            f"sum_info lists {name!r}, but no finished episode had a number or a boolean under "
            f"that name in its info.{suggestion(name, seen)}",
            stacklevel=3,
        )
