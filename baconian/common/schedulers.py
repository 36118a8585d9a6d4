"""Values and events that follow a clock, which is any function without arguments."""

import bisect
from collections.abc import Callable, Sequence
from typing import Any

from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Attributes, Parts, Role, Stateful

Clock = Callable[[], Any]


def read_clock(clock: Clock) -> float:
    """The clock's time. A counter that is not yet known reads 0."""
    return clock() or 0


def linear_interpolation(left: float, right: float, alpha: float) -> float:
    return left + alpha * (right - left)


class Scheduler(Stateful):
    """The base of the schedules."""

    initial_p: Any = None

    def value(self) -> Any:
        raise NotImplementedError


class ConstantScheduler(Scheduler):
    """Always `value`."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def value(self) -> Any:
        return self._value


class LinearScheduler(Scheduler):
    """A straight line from `initial_p` to `final_p`, where it stays."""

    def __init__(
        self, t_fn: Clock, schedule_timesteps: float, final_p: float, initial_p: float = 1.0
    ) -> None:
        if schedule_timesteps <= 0:
            raise InappropriateParameterSetting(
                f"schedule_timesteps must be above 0, not {schedule_timesteps}."
            )
        self.t_fn = t_fn
        self.schedule_timesteps = schedule_timesteps
        self.final_p = final_p
        self.initial_p = initial_p

    def value(self) -> float:
        fraction = min(read_clock(self.t_fn) / self.schedule_timesteps, 1.0)
        return linear_interpolation(self.initial_p, self.final_p, fraction)


class PiecewiseScheduler(Scheduler):
    """Interpolates between (time, value) pairs, and gives `outside_value` beyond them."""

    def __init__(
        self,
        endpoints: Sequence[tuple[float, float]],
        t_fn: Clock,
        interpolation: Callable[[float, float, float], float] = linear_interpolation,
        outside_value: float | None = None,
    ) -> None:
        self._times = [time for time, _ in endpoints]
        self._values = [value for _, value in endpoints]
        if self._times != sorted(self._times):
            raise InappropriateParameterSetting("The endpoints must be in order of time.")
        self.t_fn = t_fn
        self._interpolation = interpolation
        self._outside_value = outside_value

    def value(self) -> float:
        now = read_clock(self.t_fn)
        right = bisect.bisect_right(self._times, now)
        if 0 < right < len(self._times):
            start, end = self._times[right - 1 : right + 1]
            first, second = self._values[right - 1 : right + 1]
            return self._interpolation(first, second, (now - start) / (end - start))
        if self._outside_value is None:
            raise AssertionError(f"Time {now} is outside the endpoints: give an outside_value.")
        return self._outside_value


class EventScheduler(Scheduler):
    """The base of schedules whose value says whether an event is due now."""


class PeriodicalEventSchedule(EventScheduler):
    """True from `after_t` on, whenever `trigger_every_step` has passed since it last was."""

    def __init__(self, t_fn: Clock, trigger_every_step: float, after_t: float = 0) -> None:
        self.t_fn = t_fn
        self.trigger_every_step = trigger_every_step
        self.after_t = after_t
        self._last_t: float = -1

    def value(self) -> bool:
        now = read_clock(self.t_fn)
        if now < self.after_t or now - self._last_t < self.trigger_every_step:
            return False
        self._last_t = now
        return True

    def declare_state(self) -> Parts:
        return {"timer": Attributes(self, Role.PROGRESS, "_last_t")}
