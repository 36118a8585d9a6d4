"""The rewards and returns of the samples that an algorithm has been given since it last asked."""

from baconian.common.running_returns import returns_so_far
from baconian.common.samples import Samples, separate_runs
from baconian.common.state import Attributes, Parts, Role, Stateful


class Earnings(Stateful):
    def __init__(self) -> None:
        self._open_returns: list[float] = []
        self._totals: dict[str, list[float]] = {}  # a sum and a count, by name

    def add(self, samples: Samples) -> None:
        for steps in separate_runs(samples):
            returns = returns_so_far(steps, 1.0, self._open_returns)[steps.done_set]
            for name, values in (("return", returns), ("reward", steps.reward_set)):
                if len(values):
                    total, count = self._totals.get(name, (0.0, 0))
                    self._totals[name] = [total + float(values.sum()), count + len(values)]

    def take(self) -> dict[str, float]:
        """The mean `reward` of the steps and `return` of the ended episodes, if there were any."""
        totals, self._totals = self._totals, {}
        return {name: total / count for name, (total, count) in totals.items()}

    def declare_state(self) -> Parts:
        return {"totals": Attributes(self, Role.PROGRESS, "_open_returns", "_totals")}
