"""What reward and terminal functions share: a number for each step, on the host or in the graph."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium
import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.known_tasks import known_part
from baconian.algo.dynamics.tensor_task import TensorTask, task_of, with_tasks_unsaved
from baconian.algo.networks.mlp_owner import rows_placeholder
from baconian.common.error import UsageError, WrongTypeError
from baconian.common.samples import Samples
from baconian.core.basic import Basic
from baconian.core.blueprint import Rebuildable
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.row_functions import from_numpy, name_of, on_rows
from baconian.tf.workspace import Workspace

StepFunction = Callable[..., Any] | str | gymnasium.Env[Any, Any]
"""`f(states [B, O], actions [B, A], new_states [B, O])` giving [B], a `TensorEnv`, or an id."""


class StepFunc(Basic, Rebuildable):
    """Made from a `StepFunction`, or derived from.

    A subclass implements `batch` for tensors, or `__call__` for one step, which is far slower.
    """

    allow_duplicate_name = True
    learns = False
    bytes_per_row = 0
    tensor_task: TensorTask | None = None
    _KIND: ClassVar[str]

    def __init__(self, name: str, function: StepFunction | None) -> None:
        super().__init__(name)
        self.tensor_task = task_of(function)
        if not (callable(function) or self.tensor_task or isinstance(function, str | None)):
            raise WrongTypeError(
                f"{name} needs a function, a TensorEnv or a task's id, not {function!r}."
            )
        self._task_id = function if isinstance(function, str) else None
        self._function: Any = (
            getattr(self.tensor_task, self._KIND) if self.tensor_task else function
        )
        if self._task_id:
            self._function = known_part(function, self._KIND)
        self._host_calls: dict[tuple[int, ...], GraphCall] = {}

    def __call__(self, state: Any, action: Any, new_state: Any, **kwargs: Any) -> Any:
        self.check_trained()
        rows = [np.reshape(part, (1, -1)) for part in (state, action, new_state)]
        return self._call_for(*(part.shape[1] for part in rows))(*rows)[0].item()

    def batch(self, states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
        """[B]: the value of each step."""
        raise NotImplementedError(f"{type(self).__name__} needs a function, batch or __call__.")

    def in_graph(self, *step: tf.Tensor, env_spec: EnvSpec | None = None) -> tf.Tensor:
        """`batch` as float32, however it was given, with its shape checked."""
        function, name = self._function or self.batch, f"The {self._KIND} function"
        if self._is_for_single_steps():
            function = from_numpy(functools.partial(self._one_by_one, env_spec))
        label = name_of(self._function) if self._function else type(self).__name__
        return on_rows(function, f"{name} {label}", [], *step)

    def check_fits(self, env_spec: EnvSpec) -> None:
        if self.tensor_task:
            self.tensor_task.check_fits(env_spec)
        elif self._task_id:
            known_part(self._task_id, self._KIND, env_spec)

    def constructor_arguments(self) -> dict[str, Any]:
        return with_tasks_unsaved(super().constructor_arguments())

    @property
    def is_untrained(self) -> bool:
        """Whether its values mean nothing until `train` has been called."""
        return False

    def check_trained(self) -> None:
        if self.is_untrained:
            raise UsageError(
                f"{self.name} has not been trained, so there is no {self._KIND} yet. Fit it to "
                f"some steps first, or give a {self._KIND}_func."
            )

    def init(self) -> None:
        """Gives any variables their first values."""

    def make_ready(self) -> None:
        """Like `init`, but it keeps the values that the function has learned or loaded."""
        self.init()

    def train(self, batch_data: Samples, train_iter: int) -> dict[str, float]:
        """Fits a function that `learns`, and gives scalars to log."""
        return {}

    def _is_for_single_steps(self) -> bool:
        """Whether the last class to define either of the two ways defined only `__call__`."""
        for cls in type(self).__mro__:
            if "batch" in vars(cls) or "_KIND" in vars(cls):
                break
            if "__call__" in vars(cls):
                return True
        return False

    def _one_by_one(self, env_spec: EnvSpec | None, *step: np.ndarray) -> np.ndarray:
        columns: Any = step
        if env_spec is not None:
            spaces = (env_spec.obs_space, env_spec.action_space, env_spec.obs_space)
            columns = [map(s.unpack, s.from_numbers(r)) for s, r in zip(spaces, step, strict=True)]
        steps = zip(*columns, strict=True)
        return np.array([np.squeeze(self(state=s, action=a, new_state=n)) for s, a, n in steps])

    def _call_for(self, *widths: int) -> GraphCall:
        if widths not in self._host_calls:
            with self._host_workspace().active():
                step = [rows_placeholder(width, "rows") for width in widths]
                name = f"The {self._KIND} function {self.name}"
                values = on_rows(self._function or self.batch, name, [], *step)
                self._host_calls[widths] = GraphCall(step, [values])
        return self._host_calls[widths]

    def _host_workspace(self) -> Workspace:
        """A graph of its own, since the caller's may be final."""
        return Workspace(device="cpu")
