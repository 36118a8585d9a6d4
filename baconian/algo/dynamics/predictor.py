"""What planners and model environments ask of a dynamics model.

In the graph, states are flat rows [B, O]. Actions are rows [B, A] of their numbers, in which a
discrete choice is one number.
"""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.steps import StepRows, box_observations
from baconian.algo.dynamics.tensor_task import TensorTask
from baconian.algo.networks.flattener import Flattener
from baconian.algo.networks.mlp_owner import rows_placeholder
from baconian.common.checks import whole_number
from baconian.common.error import ShapeNotCompatibleError, StateOrActionOutOfBoundError
from baconian.common.samples import Samples
from baconian.common.scalers import DataScaler
from baconian.common.seeding import RandomStream
from baconian.common.spaces import Space
from baconian.common.state import Attributes, Parts, Role, is_blank
from baconian.core.basic import Basic
from baconian.core.env import EnvSpec
from baconian.core.parameters import Parameters
from baconian.core.recorder import Recorder, record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.calls import GraphCall
from baconian.tf.placeholder_input import PlaceholderInput
from baconian.tf.row_functions import from_numpy, on_rows
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import current_workspace


class Predictor(Basic, PlaceholderInput):
    """Predicts the next state, in the graph and on the host."""

    STATUS_LIST = ("CREATED", "INITED", "TRAIN")
    INIT_STATUS = "CREATED"

    members = 1
    """`sample` splits its rows into this many equal blocks, one for each member of an ensemble."""
    bytes_per_row = 0
    tensor_task: TensorTask | None = None
    """The `TensorEnv` that it steps, if it is one."""

    def __init__(
        self,
        env_spec: EnvSpec,
        parameters: Parameters | None = None,
        init_state: Any = None,
        name: str = "dynamics_model",
        state_input_scaler: DataScaler | None = None,
        action_input_scaler: DataScaler | None = None,
        state_output_scaler: DataScaler | None = None,
    ) -> None:
        self._box = box_observations(env_spec, type(self).__name__)
        super().__init__(name)
        self.env_spec, self.state = env_spec, init_state
        self.state_input_scaler, self.action_input_scaler = state_input_scaler, action_input_scaler
        self.state_output_scaler = state_output_scaler
        self.workspace = current_workspace()
        self.parameters = parameters or ParametersWithTensorflowVariable(
            [], {}, f"{name}_parameters"
        )
        self.recorder = Recorder(flush_by_split_status=False, default_obj=self)
        self._flatten_actions = Flattener(env_spec.action_space)
        self._draws = RandomStream(self.workspace.scope.seed_for("dynamics", name))
        # Stepping by hand has a stream of its own, so that it never changes a fit.
        self._step_draws = RandomStream(self.workspace.scope.seed_for("stepping", name))

    @property
    def learns(self) -> bool:
        raise NotImplementedError

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """[B, O]: the expected next states."""
        if type(self)._state_transit is Predictor._state_transit:
            raise NotImplementedError("A dynamics model implements mean or _state_transit.")

        def one_by_one(states: np.ndarray, actions: np.ndarray) -> np.ndarray:
            space = self.env_spec.action_space
            pairs = zip(states, map(space.unpack, space.from_numbers(actions)), strict=True)
            return np.array([np.ravel(self._state_transit(*pair)) for pair in pairs])

        return self._checked(from_numpy(one_by_one), "_state_transit", states, actions)

    def sample(self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """[B, O]: next states drawn with `key`. B is a multiple of `members`."""
        return self.mean(states, actions)

    def next_states(
        self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor | None = None
    ) -> tf.Tensor:
        """`sample`, or without a key `mean`, with the result's shape checked."""
        if key is None:
            return self._checked(self.mean, "mean", states, actions)
        return self._checked(functools.partial(self.sample, key=key), "sample", states, actions)

    def init(self, source_obj: Self | None = None) -> None:
        """Gives the variables their first values, or those of `source_obj`."""
        self._init_values()
        self.make_ready()
        if source_obj is not None:
            self.copy_from(source_obj)

    def make_ready(self) -> None:
        """Like `init`, but it keeps the values that the model has learned or loaded."""
        if is_blank(self):
            self._init_values()
        self._build_calls()
        if self.state is None:
            self.reset_state(self._box.sample_batch(1, self._draws.rng)[0])
        self.set_status("INITED")

    def predict(self, states: Any, actions: Any) -> np.ndarray:
        """[B, O]: the expected next states, for one state and action or for a batch of each."""
        return self._mean_call(*self._as_rows(states, actions))[0]

    @record_return_decorator(which_recorder="self")
    def evaluate(self, data: Samples, horizon: int = 5) -> dict[str, float]:
        """Root mean square errors on `data`, after one step and after `horizon` steps.

        The second is left out if no episode in `data` is that long.
        """
        steps = StepRows.of(data, self.env_spec, self.name)
        starts = np.arange(len(steps.states))
        states = steps.states
        errors: list[float] = []
        for ahead in range(whole_number("horizon", horizon, minimum=1)):
            if not len(starts):
                return {"one_step_error": errors[0]}
            (states,) = self._mean_call(states, steps.actions[starts + ahead])
            errors.append(float(np.sqrt(np.mean((states - steps.new_states[starts + ahead]) ** 2))))
            goes_on = steps.continues[starts + ahead]
            starts, states = starts[goes_on], states[goes_on]
        return {"one_step_error": errors[0], "multi_step_error": errors[-1]}

    def reset_state(self, state: Any = None) -> None:
        """Sets the state that `step` starts from, by default to a random one."""
        self.state = self._box.sample_batch(1, self._step_draws.rng)[0] if state is None else state

    def get_state(self) -> Any:
        return self.state

    @register_counter_info_to_status_decorator(1, "step_counter")
    def step(self, action: Any, state: Any = None, allow_clip: bool = False, **kwargs: Any) -> Any:
        """The state after `action`, which is kept as the next call's default `state`.

        Anything outside its space is an error, or with `allow_clip` is clipped.
        """
        box, actions = self._box, self.env_spec.action_space
        state = inside(box, self.state if state is None else state, "state", allow_clip)
        action = inside(actions, action, "action", allow_clip)
        new_state = self._state_transit(state.ravel(), action, **kwargs)
        self.state = inside(box, np.reshape(new_state, box.item_shape), "new state", allow_clip)
        return self.state.copy()

    def make_copy(self, **kwargs: Any) -> Self:
        """A model of the same form, with variables of its own. `kwargs` replace its arguments."""
        arguments = {**self.constructor_arguments(), "name": f"{self.name}_copy", **kwargs}
        if "name_scope" in arguments.keys() - kwargs.keys():
            arguments["name_scope"] = arguments["name"]
        with self.workspace.active():
            return type(self)(**arguments)

    def declare_state(self) -> Parts:
        bits = self._step_draws.rng.bit_generator
        stepping = Attributes(bits, Role.PROGRESS, added={"state": bits.state})
        return {**super().declare_state(), "draws": self._draws, "step_draws": stepping}

    def _state_transit(self, state: np.ndarray, action: Any, **kwargs: Any) -> Any:
        return self.predict(self._box.from_numbers(np.reshape(state, (1, -1))), action)[0]

    def _init_values(self) -> None:
        self.parameters.init()

    def _build_calls(self) -> None:
        """Builds what is otherwise built on first use, so that the graph stops growing."""
        _ = self._mean_call

    @functools.cached_property
    def _mean_call(self) -> GraphCall:
        with self.workspace.active():
            inputs = self.input_placeholders()
            return GraphCall(inputs, [self.next_states(*inputs)])

    def _as_rows(self, states: Any, actions: Any) -> tuple[np.ndarray, np.ndarray]:
        space = self.env_spec.action_space
        rows, numbers = self._box.flatten_n(states), space.to_numbers(space.as_batch(actions)[0])
        if len(rows) != len(numbers):
            raise ShapeNotCompatibleError(
                f"There are {len(rows)} states for {len(numbers)} actions."
            )
        return rows, numbers

    def input_placeholders(self) -> list[tf.Tensor]:
        states = rows_placeholder(self.env_spec.flat_obs_dim, "states")
        return [states, rows_placeholder(self.env_spec.action_space.number_count, "actions")]

    def _checked(self, function: Callable[..., Any], what: str, *inputs: tf.Tensor) -> tf.Tensor:
        name = f"The function {what} of {self.name}"
        return on_rows(function, name, [self.env_spec.flat_obs_dim], *inputs)


def inside(space: Space, item: Any, what: str, allow_clip: bool) -> Any:
    """`item` as the space has it. Raises if it lies outside, and may not be clipped."""
    item = space.unpack(space.pack(space.clip(item) if allow_clip and _clips(space) else item))
    if not space.contains(item):
        cure = " Pass allow_clip=True to clip it." if _clips(space) and not allow_clip else ""
        raise StateOrActionOutOfBoundError(f"The {what} {item} lies outside {space}.{cure}")
    return item


def _clips(space: Space) -> bool:
    return type(space).clip is not Space.clip
