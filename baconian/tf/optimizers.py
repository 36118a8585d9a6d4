"""Computing, clipping and applying gradients, as separate steps inside a compiled call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.tf.products import for_xla_on_cpu, tracing, under_a_tape
from baconian.tf.variables import get_variable

_LARGEST_JOINED = 8192


def gradients_of(
    loss_fn: Callable[[], Any], variables: Sequence[tf.Variable]
) -> tuple[Any, list[tf.Tensor]]:
    """What `loss_fn` gives, a loss or a tuple that starts with one, and the loss's gradients."""
    # Unlike `tf.gradients`, a tape does not follow tensors that a loop's body captures.
    with tf.GradientTape(watch_accessed_variables=False) as tape, tracing(under_a_tape):
        tape.watch(list(variables))
        outputs = loss_fn()
    loss = outputs[0] if isinstance(outputs, tuple) else outputs
    return outputs, tape.gradient(loss, list(variables), unconnected_gradients="zero")


def clip_by_global_norm(gradients: Sequence[tf.Tensor], limit: tf.Tensor) -> list[tf.Tensor]:
    """Shrinks the gradients so that their joint norm is at most `limit`, which may be infinite."""
    norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))
    factor = tf.minimum(1.0, limit / norm)
    return [gradient * factor for gradient in gradients]


class Adam:
    """Adam (Kingma and Ba, 2015) for `weights`. Its own `variables` are a count and the moments.

    With `join_small`, the small weights share one vector for each moment. Every variable adds to
    the cost of entering XLA, so this halves the time of a call that holds one small update.
    """

    _FIRST_DECAY, _SECOND_DECAY = 0.9, 0.999

    def __init__(
        self,
        name: str,
        weights: Sequence[tf.Variable],
        epsilon: float = 1e-8,
        *,
        join_small: bool = False,
    ) -> None:
        self.weights = list(weights)
        self._epsilon = epsilon
        self._groups = _groups_of(self.weights, _LARGEST_JOINED if join_small else 0)

        def moments(kind: str) -> list[tf.Variable]:
            zeros = (np.zeros(group.shape, np.float32) for group in self._groups)
            return [get_variable(f"{name}/{kind}_{i}", z, False) for i, z in enumerate(zeros)]

        # int64, since TensorFlow keeps int32 variables off the GPU.
        self.count = get_variable(f"{name}/count", np.zeros((), np.int64), False)
        self._first, self._second = moments("first"), moments("second")
        self.variables = [self.count, *self._first, *self._second]

    def apply(
        self,
        gradients: Sequence[tf.Tensor],
        learning_rate: tf.Tensor,
        clip: Callable[[list[tf.Tensor]], list[tf.Tensor]] = list,
    ) -> None:
        """`clip` gets the gradients once they are joined, when it has fewer tensors to work on."""
        count = tf.cast(self.count.assign_add(1), tf.float32)
        step_size = learning_rate / _unbias(self._FIRST_DECAY, count)
        second_scale = tf.math.rsqrt(_unbias(self._SECOND_DECAY, count))
        joined = clip([group.join(gradients) for group in self._groups])
        slots = zip(self._groups, joined, self._first, self._second, strict=True)
        for group, gradient, first_slot, second_slot in slots:
            if (weight := self._wide_weight_of(group)) is not None:
                # Outside XLA, each op below would be a pass of its own through the memory.
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.handle,
                    m=first_slot.handle,
                    v=second_slot.handle,
                    beta1_power=0.0,
                    beta2_power=0.0,
                    lr=step_size / second_scale,
                    beta1=self._FIRST_DECAY,
                    beta2=self._SECOND_DECAY,
                    epsilon=self._epsilon / second_scale,
                    grad=gradient,
                )
                continue
            first = first_slot + (1 - self._FIRST_DECAY) * (gradient - first_slot)
            second = second_slot + (1 - self._SECOND_DECAY) * (tf.square(gradient) - second_slot)
            first_slot.assign(first)
            second_slot.assign(second)
            steps = step_size * first / (tf.sqrt(second) * second_scale + self._epsilon)
            for position, step in group.split(steps).items():
                _descend(self.weights[position], step)

    def _wide_weight_of(self, group: "_Group") -> tf.Variable | None:
        """Its only weight, if TensorFlow's own op can move that, and would be the quicker."""
        weight = self.weights[group.positions[0]]
        is_wide = weight.shape.num_elements() > _LARGEST_JOINED
        return weight if is_wide and not (weight.constraint or for_xla_on_cpu.get()) else None


class Momentum:
    """Gradient descent with momentum for `weights`. Its own `variables` are their velocities."""

    _DECAY = 0.9

    def __init__(self, name: str, weights: Sequence[tf.Variable]) -> None:
        self.weights = list(weights)
        zeros = (np.zeros(weight.shape, np.float32) for weight in weights)
        self.variables = [
            get_variable(f"{name}/velocity_{i}", z, False) for i, z in enumerate(zeros)
        ]

    def apply(
        self,
        gradients: Sequence[tf.Tensor],
        learning_rate: tf.Tensor,
        clip: Callable[[list[tf.Tensor]], list[tf.Tensor]] = list,
    ) -> None:
        slots = zip(self.weights, clip(list(gradients)), self.variables, strict=True)
        for weight, gradient, slot in slots:
            velocity = self._DECAY * slot + gradient
            slot.assign(velocity)
            _descend(weight, learning_rate * velocity)


def _descend(weight: tf.Variable, step: tf.Tensor) -> None:
    if weight.constraint is None:
        weight.assign_sub(step)
    else:
        weight.assign(weight.constraint(weight - step))


class _Group:
    """Weights, given as shapes by position, that an optimiser treats as one tensor."""

    def __init__(self, shapes: dict[int, tf.TensorShape]) -> None:
        self._shapes, self.positions = shapes, list(shapes)
        self._sizes = [shape.num_elements() for shape in shapes.values()]
        self._is_single = len(shapes) == 1
        self.shape = next(iter(shapes.values())) if self._is_single else (sum(self._sizes),)

    def join(self, tensors: Sequence[tf.Tensor]) -> tf.Tensor:
        own = [tensors[position] for position in self._shapes]
        return own[0] if self._is_single else tf.concat([tf.reshape(t, [-1]) for t in own], 0)

    def split(self, joined: tf.Tensor) -> dict[int, tf.Tensor]:
        if self._is_single:
            return dict.fromkeys(self._shapes, joined)
        parts = zip(self._shapes.items(), tf.split(joined, self._sizes), strict=True)
        return {position: tf.reshape(part, shape) for (position, shape), part in parts}


def _groups_of(weights: Sequence[tf.Variable], largest_joined: int) -> list[_Group]:
    shapes = dict(enumerate(weight.shape for weight in weights))
    small = {i: shape for i, shape in shapes.items() if shape.num_elements() <= largest_joined}
    groups = [small, *({i: shape} for i, shape in shapes.items() if i not in small)]
    return [_Group(group) for group in groups if group]


def _unbias(decay: float, count: tf.Tensor) -> tf.Tensor:
    """1 - decay ** count, without float32's loss of digits at a small count."""
    return -tf.math.expm1(count * float(np.log(decay)))
