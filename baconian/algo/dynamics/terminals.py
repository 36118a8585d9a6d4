"""Functions that say whether a step ends its episode."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from baconian.algo.dynamics.step_func import StepFunc, StepFunction
from baconian.common.checks import whole_number
from baconian.common.seeding import Seeded
from baconian.common.state import Attributes, Parts, Role
from baconian.core.scope import current_scope


class TerminalFunc(StepFunc):
    """`f(state=, action=, new_state=)` gives a bool, by `terminal` unless overridden.

    In the graph it may be a probability. Without a function, no step ends an episode.
    """

    _KIND = "terminal"
    is_time_limit = False
    """Whether an end only cuts the episode short, so that its value goes on."""

    def __init__(
        self, name: str = "terminal_func", *, terminal: StepFunction | None = None
    ) -> None:
        super().__init__(name, terminal)

    def __call__(self, state: Any, action: Any, new_state: Any, **kwargs: Any) -> Any:
        return super().__call__(state, action, new_state) > 0.5

    def batch(self, states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
        return tf.zeros(tf.shape(states)[:1])

    def begin_episode(self) -> None:
        """Called when a model that acts as an environment is reset."""


class FixedEpisodeLengthTerminalFunc(TerminalFunc):
    """Cuts an episode after `max_step_length` steps, by `step_count_fn` or else by its own calls.

    A time limit is no end of the task, so planners and rollouts in the graph do not see it.
    """

    is_time_limit = True

    def __init__(
        self,
        max_step_length: int,
        step_count_fn: Callable[[], int] | None = None,
        *,
        name: str = "fixed_episode_length_terminal_func",
    ) -> None:
        super().__init__(name)
        self.max_step_length = whole_number("max_step_length", max_step_length, minimum=1)
        self._calls = self._start = 0
        self._count = step_count_fn or (lambda: self._calls)

    def __call__(
        self, state: Any = None, action: Any = None, new_state: Any = None, **_: Any
    ) -> Any:
        self._calls += 1
        is_over = self._count() - self._start >= self.max_step_length
        if is_over:
            self.begin_episode()
        return is_over

    batch = TerminalFunc.batch

    def begin_episode(self) -> None:
        self._start = self._count()

    def constructor_arguments(self) -> dict[str, Any]:
        return super().constructor_arguments() | {"step_count_fn": None}

    def declare_state(self) -> Parts:
        return {"episode": Attributes(self, Role.PROGRESS, "_calls", "_start")}


class RandomTerminalFunc(Seeded, TerminalFunc):
    """The toss of a coin. Planners do not see it, since they would pick the luckiest path."""

    def __init__(self, name: str = "random_terminal_func") -> None:
        super().__init__(name)
        self.seed(current_scope().next_seed("random ends"))

    def __call__(
        self, state: Any = None, action: Any = None, new_state: Any = None, **_: Any
    ) -> Any:
        return self.rng.random() < 0.5

    batch = TerminalFunc.batch
