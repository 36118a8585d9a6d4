"""Progress on standard error: a bar on a terminal, and occasional lines elsewhere."""

import contextlib
import math
import sys
import time

from tqdm import tqdm

from baconian.common.shell import printable

_SECONDS_BETWEEN_BARS, _SECONDS_BETWEEN_LINES = 0.1, 10
_BAR = "{percentage:3.0f}%|{bar}| {remaining} left, {rate_noinv_fmt}{postfix}"
_LINE = "{n_fmt}/{total_fmt} steps [{elapsed}<{desc}, {rate_noinv_fmt}{postfix}]"
_OPEN_ENDED_LINE = "{n_fmt} steps [{elapsed}, {rate_noinv_fmt}{postfix}]"


class ProgressDisplay:
    def __init__(self, step: int, total: int | None) -> None:
        self._first_step, self._total = step, total
        self._started = self._last_shown = time.monotonic()
        self._first_line: tuple[int, float] | None = None  # its step, and when it was shown
        self._bar = tqdm(
            initial=step,
            total=total,
            unit=" steps",
            bar_format=_BAR if total else None,
            disable=None,
            smoothing=0.05,
        )

    @property
    def is_due(self) -> bool:
        pause = _SECONDS_BETWEEN_LINES if self._bar.disable else _SECONDS_BETWEEN_BARS
        return time.monotonic() - self._last_shown >= pause

    def show(self, step: int, figures: dict[str, float]) -> None:
        text = ", ".join(f"{name} {_rounded(value)}" for name, value in figures.items())
        self._last_shown = now = time.monotonic()
        step = min(step, self._total or step)  # tqdm forgets a total that is passed.
        if not self._bar.disable:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(step - self._bar.n)
        else:
            line = tqdm.format_meter(
                step,
                self._total or 0,
                now - self._started,
                prefix=self._time_left(step, now),
                unit=" steps",
                bar_format=_LINE if self._total else _OPEN_ENDED_LINE,
                postfix=text,
                initial=self._first_step,
            )
            with contextlib.suppress(OSError):  # The terminal may have closed.
                print(line, file=sys.stderr)

    @staticmethod
    def say(line: str) -> None:
        """Prints above the bar. A user's text may hold codes that a terminal would obey."""
        tqdm.write(printable(line), file=sys.stderr)

    def close(self) -> None:
        self._bar.close()

    def _time_left(self, step: int, now: float) -> str:
        """At the pace since the first line, as the time before that includes compiling."""
        self._first_line = first_step, since = self._first_line or (step, now)
        if step == self._total:
            return tqdm.format_interval(0)
        if not self._total or step <= first_step:
            return "?"
        return tqdm.format_interval((self._total - step) * (now - since) / (step - first_step))


def _rounded(value: float) -> str:
    """Shorter than a return in a report, since the figures share a line with the bar."""
    return f"{value:.0f}" if math.fabs(value) >= 1000 else f"{value:.4g}"
