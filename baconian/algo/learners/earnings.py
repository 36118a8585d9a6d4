"""The rewards and returns of the samples that an algorithm has been given since it last asked."""

from baconian.common.samples import Samples, separate_runs
from baconian.common.state import Attributes, Parts, Role, Stateful


class Earnings(Stateful):
    def __init__(self) -> None:
        self._open_returns: list[float] = []
        self._totals: dict[str, list[float]] = {}  # a sum and a count, by name

    def add(self, samples: Samples) -> None:
        for steps in separate_runs(samples):
            self._open_returns += [0.0] * (steps.env_index_set.max() + 1 - len(self._open_returns))
            columns = (steps.reward_set, steps.start_set, steps.done_set, steps.env_index_set)
            # One by one, so that no sum depends on where a sample ends.
            for reward, is_start, done, env in zip(*(c.tolist() for c in columns), strict=True):
                so_far = reward if is_start else self._open_returns[env] + reward
                self._open_returns[env] = 0.0 if done else so_far
                self._count("reward", reward)
                if done:
                    self._count("return", so_far)

    def take(self) -> dict[str, float]:
        """The mean `reward` of the steps and `return` of the ended episodes, if there were any."""
        totals, self._totals = self._totals, {}
        return {name: total / count for name, (total, count) in totals.items()}

    def declare_state(self) -> Parts:
        return {"totals": Attributes(self, Role.PROGRESS, "_open_returns", "_totals")}

    def _count(self, name: str, value: float) -> None:
        total, count = self._totals.get(name, (0.0, 0))
        self._totals[name] = [total + value, count + 1]
