"""Flows: the order in which an experiment samples, trains and tests."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting, MissedConfigError
from baconian.common.schedulers import Clock, read_clock
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.config.global_config import GlobalConfig
from baconian.core.console import ConsoleLogger
from baconian.core.parameters import Parameters
from baconian.core.status import get_global_status_collect
from baconian.envs.sampler import SamplingPaused

FuncDict = Mapping[str, Mapping[str, Any] | None]
FuncAndArgs = tuple[Callable[..., Any], Sequence[Any], Mapping[str, Any]]


class Flow(Stateful):
    """A loop over the steps in `func_dict`: each `{"func", "args", "kwargs"}`, or None to skip it.

    It ends once a counter reaches its limit in `end_point`, which defaults to `GlobalConfig`'s.
    A subclass names its steps in `required_func` and implements `_pass`, or all of `_launch`,
    in which each call of `_is_ended` then ends a pass. Its own state belongs in `declare_state`.
    """

    required_func: ClassVar[Sequence[str]] = ()
    required_key_dict: ClassVar[Mapping[str, Any]] = {}
    pauses_anywhere: ClassVar[bool] = False
    """Whether a pass that is paused in any of its samples can simply begin again."""

    def __init__(
        self, func_dict: FuncDict, *, end_point: Mapping[str, int | None] | None = None
    ) -> None:
        missing = [key for key in self.required_func if key not in func_dict]
        if missing:
            raise MissedConfigError(f"func_dict needs {', '.join(missing)}; None skips a step.")
        self.func_dict = func_dict
        self.end_point = end_point
        self.collector = get_global_status_collect()
        self.pass_listeners: list[Callable[[], None]] = []
        """Called after each pass, when the state is fit to be saved."""
        self.should_stop: Callable[[], bool] = bool
        """Asked between passes."""
        self.failure: BaseException | None = None
        """The error that made the last `launch` give False."""
        self._owes_a_pass = True

    @property
    def has_own_rule(self) -> bool:
        """Whether a subclass decides when it ends."""
        return type(self)._is_ended is not Flow._is_ended

    @property
    def shows_its_passes(self) -> bool:
        return not (self.has_own_rule and self._has_own_loop)

    @property
    def may_begin_a_pass_again(self) -> bool:
        """The package's own flows sample first. What another does before that is unknown."""
        is_ours = type(self)._pass.__module__.startswith("baconian.")
        return is_ours and not self._has_own_loop

    @property
    def limits(self) -> dict[str, int]:
        end_point = self.end_point or GlobalConfig().DEFAULT_EXPERIMENT_END_POINT
        return {name: limit for name, limit in end_point.items() if limit is not None}

    def check_end_point(self) -> None:
        """Raises if the flow could never end."""
        if self.has_own_rule and self.end_point is None:
            return
        counters = self.collector()
        for name in self.limits.keys() - counters.keys():
            raise InappropriateParameterSetting(
                f"The end point names the unknown counter {name!r}.{suggestion(name, counters)}"
            )
        if not (self.limits or self.has_own_rule):
            raise InappropriateParameterSetting("The flow's end point sets no limit.")

    def launch(self) -> bool:
        """Runs until the end point or a pause. False after an error that `GlobalConfig` allows."""
        self.check_end_point()
        allowed, self.failure = tuple(GlobalConfig().DEFAULT_ALLOWED_EXCEPTION_OR_ERROR_LIST), None
        try:
            with contextlib.suppress(SamplingPaused):
                if self._owes_a_pass or not self._is_ended():
                    self._owes_a_pass = True
                    self._launch()
                    self._owes_a_pass = False
        except allowed as error:
            ConsoleLogger().print("error", "The flow has stopped: %r", error)
            self.failure = error
        return self.failure is None

    def declare_state(self) -> Parts:
        return {"pass": Attributes(self, Role.PROGRESS, "_owes_a_pass")}

    def _launch(self) -> Any:
        while True:
            self._pass()
            if self._end_pass(self._is_ended):
                return

    def _pass(self) -> None:
        raise NotImplementedError

    def _is_ended(self) -> bool:
        if self._has_own_loop and self._owes_a_pass:
            return self._end_pass(self._is_at_a_limit)
        return self._is_at_a_limit()

    def _is_at_a_limit(self) -> bool:
        return any((self.collector(name) or 0) >= limit for name, limit in self.limits.items())

    def _end_pass(self, is_ended: Callable[[], bool]) -> bool:
        self._owes_a_pass = False
        for listener in self.pass_listeners:
            listener()
        if is_ended():
            return True
        if self.should_stop():
            raise SamplingPaused
        self._owes_a_pass = True  # A pause leaves it so, and resuming finishes the pass.
        return False

    @property
    def _has_own_loop(self) -> bool:
        return type(self)._launch is not Flow._launch

    def _call_func(self, key: str, **extra_kwargs: Any) -> Any:
        step = self.func_dict[key]
        if step is None:
            return None
        return step["func"](*step.get("args", ()), **{**step.get("kwargs", {}), **extra_kwargs})


class TimedFlow(Flow):
    """A flow whose steps fall due by the clock `train_sample_count_func`, each on its own timer."""

    def __init__(
        self,
        train_sample_count_func: Clock,
        config_or_config_dict: DictConfig | Mapping[str, Any],
        func_dict: FuncDict,
        *,
        end_point: Mapping[str, int | None] | None = None,
    ) -> None:
        super().__init__(func_dict, end_point=end_point)
        config = construct_dict_config(config_or_config_dict, self)
        self.parameters = Parameters({}, source_config=config, name=type(self).__name__)
        self.time_step_func = train_sample_count_func
        self._last_run: dict[str, float] = {}

    def restart_timers(self) -> None:
        """Counts every interval from now."""
        self._last_run = dict.fromkeys(self.func_dict, read_clock(self.time_step_func))

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "timers": Attributes(self, Role.PROGRESS, "_last_run")}

    def _call_if_due(self, key: str, every_key: str, start_key: str, **extra_kwargs: Any) -> None:
        if self._take_turn(key, every_key, start_key):
            self._call_func(key, **extra_kwargs)

    def _take_turn(self, key: str, every_key: str, start_key: str) -> bool:
        """Whether the step is due. If so, its timer restarts."""
        if self.func_dict[key] is None:
            return False
        now = read_clock(self.time_step_func)
        waited = now - self._last_run.get(key, -1)
        settings = self.parameters.present_values()
        is_due = waited >= settings[every_key] and now > settings[start_key]
        if is_due:
            self._last_run[key] = now
        return is_due


class TrainTestFlow(TimedFlow):
    """Each pass samples, then trains and tests if they are due."""

    required_func = ("train", "test", "sample")
    required_key_dict: ClassVar[Mapping[str, Any]] = {
        "TEST_EVERY_SAMPLE_COUNT": 1000,
        "TRAIN_EVERY_SAMPLE_COUNT": 1000,
        "START_TRAIN_AFTER_SAMPLE_COUNT": 1,
        "START_TEST_AFTER_SAMPLE_COUNT": 1,
    }

    _owes_a_test = False

    def declare_state(self) -> Parts:
        timers = Attributes(self, Role.PROGRESS, "_last_run", added={"_owes_a_test": False})
        return {**super().declare_state(), "timers": timers}

    def _pass(self) -> None:
        if not self._owes_a_test:  # Otherwise this pass was paused in its test.
            self._call_func("sample")
            self._after_sample()
        if self._owes_a_test:
            self._test()

    def _after_sample(self) -> None:
        self._call_if_due("train", "TRAIN_EVERY_SAMPLE_COUNT", "START_TRAIN_AFTER_SAMPLE_COUNT")
        if self._take_turn("test", "TEST_EVERY_SAMPLE_COUNT", "START_TEST_AFTER_SAMPLE_COUNT"):
            self._owes_a_test = True

    def _test(self) -> None:
        self._call_func("test")
        self._owes_a_test = False


def create_train_test_flow(
    test_every_sample_count: int,
    train_every_sample_count: int,
    start_train_after_sample_count: int,
    start_test_after_sample_count: int,
    train_func_and_args: FuncAndArgs | None,
    test_func_and_args: FuncAndArgs | None,
    sample_func_and_args: FuncAndArgs | None,
    train_samples_counter_func: Clock | None = None,
    *,
    end_point: Mapping[str, int | None] | None = None,
) -> TrainTestFlow:
    """A `TrainTestFlow` from `(func, args, kwargs)` tuples. Its default clock counts steps."""
    config = {
        "TEST_EVERY_SAMPLE_COUNT": test_every_sample_count,
        "TRAIN_EVERY_SAMPLE_COUNT": train_every_sample_count,
        "START_TRAIN_AFTER_SAMPLE_COUNT": start_train_after_sample_count,
        "START_TEST_AFTER_SAMPLE_COUNT": start_test_after_sample_count,
    }
    steps = {
        "train": train_func_and_args,
        "test": test_func_and_args,
        "sample": sample_func_and_args,
    }
    clock = train_samples_counter_func or step_clock()
    return TrainTestFlow(clock, config, as_func_dict(steps), end_point=end_point)


def as_func_dict(steps: Mapping[str, FuncAndArgs | None]) -> FuncDict:
    return {
        key: None if step is None else dict(zip(("func", "args", "kwargs"), step, strict=True))
        for key, step in steps.items()
    }


def step_clock() -> Clock:
    collector = get_global_status_collect()
    return lambda: collector("TOTAL_AGENT_TRAIN_SAMPLE_COUNT")
