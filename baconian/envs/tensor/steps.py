"""A `TensorEnv`'s functions on rows of numbers, with their results checked as they are traced.

N is the number of environments, S and A the counts of an observation's and an action's numbers, M
the width of a mask, and T a number of turns, in each of which every environment takes a step.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.common.error import ShapeNotCompatibleError, WrongTypeError
from baconian.common.precision import is_wide
from baconian.common.spaces import Dict, Space, Tuple
from baconian.core.env import EnvSpec
from baconian.envs.tensor.env import TensorEnv
from baconian.tf import draws

States = list[tf.Tensor]
"""A state's tensors, flattened."""
_UNSEEDED = ("Random", "Multinomial", "TruncatedNormal")
_RESETS = 2**20  # from a step's key to its reset's, past any that a task shifts to


class Turn(NamedTuple):
    """A step of each environment, as tensors [N, ...] or arrays [T, N, ...] of floats.

    `new_numbers` [S] and `new_masks` [M] are what it led to, before any reset.
    """

    numbers: Any
    masks: Any
    actions: Any
    new_numbers: Any
    new_masks: Any
    rewards: Any
    terminated: Any
    done: Any
    metrics: Any


class TensorSteps:
    """For `count` environments. The task's attributes are taken as they now are."""

    def __init__(self, env: TensorEnv, count: int, time_limit: int | None = None) -> None:
        self._env, self.count, self._time_limit = _with_plain_attributes(env), count, time_limit
        self._name = type(env).__name__
        self.env_spec = spec = EnvSpec(env.observation_space, env.action_space)
        self.dtype = tf.float64 if any(map(is_wide, spec.obs_space.leaves)) else tf.float32
        self.metric_names: list[str] = []
        self._mask_size = 0
        traced = tf.function(self._find_forms, autograph=False).get_concrete_function()
        if any(op.type.startswith(_UNSEEDED) for op in traced.graph.get_operations()):
            raise WrongTypeError(
                f"{self._name} draws from tf.random, which no seed decides and no checkpoint "
                "saves. Draw with its key, as in baconian.tf.draws.uniform(shape, key)."
            )
        numbers, masks = spec.obs_space.number_count, self._mask_size
        sizes = (numbers, masks, spec.action_space.number_count, numbers, masks, 1, 1, 1)
        self._widths = (*sizes, len(self.metric_names))
        self.row_width = sum(self._widths)

    @property
    def has_masks(self) -> bool:
        return bool(self._mask_size)

    def state_placeholders(self) -> States:
        return [tf.compat.v1.placeholder(x.dtype, x.shape) for x in self.state_forms]

    def nested(self, states: Sequence[Any]) -> Any:
        return tf.nest.pack_sequence_as(self._structure, states)

    def first(self, key: tf.Tensor) -> States:
        state = self._traced("reset_batch", self.count, key)
        return list(map(tf.convert_to_tensor, tf.nest.flatten(state)))

    def shown(self, states: States) -> tuple[tf.Tensor, tf.Tensor]:
        """The observations' numbers [N, S], and their masks [N, M] as 0 and 1."""
        state, spec = self.nested(states), self.env_spec
        observations = self._traced("observe", state)
        leaves = zip(_leaves_of(observations, spec.obs_space), spec.obs_space.leaves, strict=True)
        numbers = tf.concat([self._observed(value, leaf) for value, leaf in leaves], axis=1)
        shows_masks = spec.shows_masks and spec.choices.width
        masks = (
            observations["action_mask"] if shows_masks else self._traced("allowed_actions", state)
        )
        if masks is None:
            return numbers, tf.zeros([self.count, 0], self.dtype)
        return numbers, self._rows(masks, (spec.choices.width,), "action masks")

    def states_of(self, numbers: tf.Tensor) -> States:
        """Undoes `shown`, where the observations are one `Box`."""
        space = self.env_spec.obs_space
        observations = tf.reshape(tf.cast(numbers, space.item_dtype), [-1, *space.item_shape])
        parts = tf.nest.flatten(self._traced("state_of", observations))
        shapes = [tf.convert_to_tensor(part).shape for part in parts]
        if shapes != [form.shape for form in self.state_forms]:
            raise ShapeNotCompatibleError(
                f"The state from {self._name}.state_of must have the form of reset_batch's."
            )
        return [tf.cast(x, form.dtype) for x, form in zip(parts, self.state_forms, strict=True)]

    def step(self, states: States, actions: tf.Tensor, key: tf.Tensor) -> tuple[Any, ...]:
        """From the actions' numbers to states, rewards, `terminated`, and metrics [N, ...]."""
        given = as_actions(actions, self.env_spec.action_space)
        result = self._traced("step_batch", self.nested(states), given, key)
        if not isinstance(result, tuple | list) or len(result) not in (3, 4):
            raise WrongTypeError(
                f"{self._name}.step_batch must return (state, rewards, terminated), and perhaps a "
                "dict of metrics. A time limit is its max_episode_steps."
            )
        state, rewards, terminated, info = [*result, dict[str, Any]()][:4]
        if not isinstance(info, Mapping):
            raise WrongTypeError(
                f"The fourth result of {self._name}.step_batch must be a dict of metrics. For "
                "truncation, set max_episode_steps."
            )
        self.metric_names = list(map(str, info))
        metrics = [self._rows(value, (), f"metric {name!r}") for name, value in info.items()]
        return (
            self._like(states, state),
            self._rows(rewards, (), "rewards")[:, 0],
            tf.not_equal(self._rows(terminated, (), "flags terminated")[:, 0], 0),
            tf.concat([tf.zeros([self.count, 0], self.dtype), *metrics], axis=1),
        )

    def turn(
        self,
        states: States,
        lengths: tf.Tensor,
        shown: tuple[tf.Tensor, tf.Tensor],
        actions: tf.Tensor,
        key: tf.Tensor,
    ) -> tuple[States, tf.Tensor, Turn]:
        """A step, and a reset where it ends an episode. `lengths` [N] count those so far."""
        new, rewards, terminated, metrics = self.step(states, actions, key)
        lengths += 1
        done = terminated | (lengths >= self._time_limit) if self._time_limit else terminated
        turn = Turn(
            *shown, actions, *self._shown_at_end(new, done), rewards, terminated, done, metrics
        )
        fresh = self.first(draws.shifted(key, _RESETS))
        states = [where_rows(done, *pair) for pair in zip(fresh, new, strict=True)]
        return states, tf.where(done, 0, lengths), turn

    def as_row(self, turn: Turn) -> tf.Tensor:
        """[N, row_width]: a loop keeps one tensor more cheaply than several."""
        columns = (tf.cast(x[:, None] if x.shape.rank == 1 else x, self.dtype) for x in turn)
        return tf.concat([column for column in columns if column.shape[1]], axis=1)

    def from_rows(self, rows: np.ndarray) -> Turn:
        turn = Turn(*np.split(rows, np.cumsum(self._widths[:-1]), axis=-1))
        rewards, terminated, done = (column[..., 0] for column in turn[5:8])
        return turn._replace(
            rewards=rewards.astype(float), terminated=terminated > 0, done=done > 0
        )

    def _shown_at_end(self, states: States, done: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """As on the host, the empty mask of an episode that is `done` comes to allow all."""
        numbers, masks = self.shown(states)
        if not self.has_masks:
            return numbers, masks
        entries = tf.split(tf.not_equal(masks, 0), self.env_spec.choices.sizes.tolist(), axis=1)
        has_options = tf.reduce_all([tf.reduce_any(entry, axis=1) for entry in entries], axis=0)
        return numbers, where_rows(done & ~has_options, tf.ones_like(masks), masks)

    def _find_forms(self) -> None:
        key = tf.constant([0, 0])
        state = tf.nest.map_structure(
            tf.convert_to_tensor, self._traced("reset_batch", self.count, key)
        )
        self._structure = tf.nest.map_structure(lambda _: 0, state)
        states = tf.nest.flatten(state)
        self.state_forms = list(map(tf.TensorSpec.from_tensor, states))
        for form in self.state_forms:
            if not (form.shape.is_fully_defined() and form.shape[:1] == [self.count]):
                raise ShapeNotCompatibleError(
                    f"Each tensor from {self._name}.reset_batch needs a fixed shape, with a row "
                    f"for each of count = {self.count} environments, not {form.shape}."
                )
        self._mask_size = self.shown(states)[1].shape[1]
        self.step(states, tf.zeros([self.count, self.env_spec.action_space.number_count]), key)

    def _traced(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._env, method)(*arguments)
        except (tf.errors.OperatorNotAllowedInGraphError, NotImplementedError) as error:
            if getattr(type(self._env), method) is getattr(TensorEnv, method):
                raise WrongTypeError(str(error)) from None
            raise WrongTypeError(
                f"{self._name}.{method} is traced on tensors that have no values, so it can use "
                "neither Python's if nor NumPy on them. Use TensorFlow's ops, such as tf.where."
            ) from error

    def _like(self, states: States, state: Any) -> States:
        new = list(map(tf.convert_to_tensor, tf.nest.flatten(state)))
        forms = list(map(tf.TensorSpec.from_tensor, new))
        if len(new) != len(states) or not all(
            map(tf.TensorSpec.is_compatible_with, forms, self.state_forms)
        ):
            was, now = (
                [f"{x.dtype.name}{x.shape}" for x in each] for each in (self.state_forms, forms)
            )
            raise ShapeNotCompatibleError(
                f"The state from {self._name}.step_batch must have the form of reset_batch's, "
                f"{', '.join(was)}, and has {', '.join(now)}."
            )
        return [
            tf.ensure_shape(x, form.shape) for x, form in zip(new, self.state_forms, strict=True)
        ]

    def _observed(self, value: Any, leaf: Space) -> tf.Tensor:
        if tf.convert_to_tensor(value).dtype.is_floating and leaf.item_dtype.kind != "f":
            raise WrongTypeError(f"{leaf} holds whole numbers, and {self._name} observes floats.")
        return self._rows(value, leaf.item_shape, "observations")

    def _rows(self, value: Any, shape: Sequence[int], what: str) -> tf.Tensor:
        """[N, numbers]. A lone number may have an axis more, or stand for all the rows."""
        value, wanted = tf.convert_to_tensor(value), (self.count, *shape)
        if not shape and value.shape.rank == 0:
            value = tf.fill(wanted, value)
        if not any(
            map(value.shape.is_compatible_with, (wanted, wanted if shape else (*wanted, 1)))
        ):
            raise ShapeNotCompatibleError(
                f"The {what} of {self._name} must have the shape {wanted}, not {value.shape}."
            )
        return tf.reshape(tf.cast(value, self.dtype), [self.count, int(np.prod(shape))])


def as_actions(numbers: tf.Tensor, space: Space) -> Any:
    """Rows [N, A] as `step_batch` takes them."""
    widths = [leaf.number_count for leaf in space.leaves]
    pieces = tf.split(numbers, widths, axis=1) if len(widths) > 1 else [numbers]
    return space.join_leaves(
        tf.cast(tf.reshape(piece, [-1, *leaf.item_shape]), tf.int32 if leaf.options else tf.float32)
        for piece, leaf in zip(pieces, space.leaves, strict=True)
    )


def where_rows(is_chosen: tf.Tensor, chosen: Any, others: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(is_chosen, [-1] + [1] * (others.shape.rank - 1)), chosen, others)


def _leaves_of(observations: Any, space: Space) -> Iterator[Any]:
    if not isinstance(space, Dict | Tuple):
        if tf.nest.is_nested(observations):
            raise WrongTypeError(f"observe must give one tensor of observations, for {space}.")
        yield observations
        return
    for key, part in space.named_parts().items():
        try:
            yield from _leaves_of(observations[key], part)
        except (LookupError, TypeError):
            raise ShapeNotCompatibleError(f"observe gives no part {key!r} of {space}.") from None


def _with_plain_attributes(env: TensorEnv) -> TensorEnv:
    """A graph cannot take in an eager tensor, so each becomes an array."""

    def plain(value: Any) -> Any:
        is_eager = tf.is_tensor(value) and not tf.is_symbolic_tensor(value)
        return tf.get_static_value(value) if is_eager else value

    twin = copy.copy(env)
    vars(twin).update({name: plain(value) for name, value in vars(env).items()})
    return twin
