"""What a check has found, and how that reads."""

import statistics
from dataclasses import dataclass, field

from baconian.common.score import return_as_text
from baconian.common.shell import counted


@dataclass(frozen=True)
class Finding:
    """An error breaks gymnasium's interface or stops training. A warning may be meant so."""

    problem: str
    cure: str = ""
    is_error: bool = False

    def __str__(self) -> str:
        cure = f"\n    {self.cure}" if self.cure else ""
        return f"{'Error' if self.is_error else 'Warning'}: {self.problem}{cure}"


@dataclass(frozen=True)
class CheckReport:
    """`returns` and `lengths` are those of the whole episodes that random actions played."""

    name: str
    findings: list[Finding]
    algorithms: list[str] = field(default_factory=list)
    returns: list[float] = field(default_factory=list, repr=False)
    lengths: list[int] = field(default_factory=list, repr=False)
    steps_per_second: float | None = None
    has_masks: bool = False

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_error]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.is_error]

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def random_return(self) -> float | None:
        return statistics.fmean(self.returns) if self.returns else None

    def __str__(self) -> str:
        counts = [
            counted(len(found), word)
            for word, found in (("error", self.errors), ("warning", self.warnings))
            if found
        ]
        verdict = " and ".join(counts) or "nothing found that would harm training"
        lines = [f"{self.name}: {verdict}."]
        lines += map(str, self.errors + self.warnings)
        if self.has_masks:
            lines.append("Action masks: found, and random play kept within them.")
        if self.returns:
            mean, deviation = statistics.fmean(self.returns), statistics.pstdev(self.returns)
            lines.append(
                f"Random policy: return {return_as_text(mean)} +/- {return_as_text(deviation)} "
                f"over {counted(len(self.returns), 'episode')} of "
                f"{statistics.fmean(self.lengths):,.1f} steps on average."
            )
        if self.steps_per_second:
            lines.append(f"Speed: {self.steps_per_second:,.0f} steps a second.")
        if self.algorithms:
            lines.append(f"Algorithms that fit: {', '.join(self.algorithms)}.")
        return "\n".join(lines)
