"""A Keras model in the place of an `mlp_config`."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.networks.keras_network import KerasNetwork, is_keras_layer
from baconian.common.error import ShapeNotCompatibleError, WrongTypeError
from baconian.core.blueprint import Unsaved
from baconian.tf import draws
from baconian.tf.network import RowNetwork


class KerasLayers(KerasNetwork):
    """The model of the network `owner`. If it cannot be saved, loading asks for that name."""

    def __init__(self, keras_model: Any, owner: str) -> None:
        super().__init__(keras_model)
        self._owner = owner
        self.is_in_use = False

    def constructor_arguments(self) -> dict[str, Any]:
        return {"keras_model": self.description() or Unsaved(self._owner), "owner": self._owner}


class KerasRows(RowNetwork):
    """A copy draws its own first weights, since a second critic must differ from the first."""

    def __init__(self, owner: str, input_size: int, model: Any, *norms: Any) -> None:
        if not (isinstance(model, KerasLayers) or is_keras_layer(model)):
            raise WrongTypeError(f"mlp_config is a list of layers or a Keras model, not {model!r}.")
        self.layers = layers = (
            model if isinstance(model, KerasLayers) else KerasLayers(model, owner)
        )
        example = np.linspace(-1, 2, 3 * input_size, dtype=np.float32).reshape(3, input_size)
        try:
            first_weights = layers.first_weights(example, redraws=layers.is_in_use)
            shape, moved, penalises_activity = layers.trial(example)
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            raise ShapeNotCompatibleError(
                f"The Keras model of {owner} must take one tensor, of rows of {input_size} "
                f"numbers: {' '.join(str(error).split())[:300]}"
            ) from error
        if len(shape) != 2:
            raise ShapeNotCompatibleError(f"The Keras model of {owner} must give one row for each.")
        layers.is_in_use = True
        super().__init__([input_size, shape[1]], *norms)
        self._pairs = list(
            zip(layers.model.weights, layers.variables_from(first_weights), strict=True)
        )
        moved_ids, weight_ids = set(map(id, moved)), set(map(id, layers.model.weights))
        self._moving = [(weight, own) for weight, own in self._pairs if id(weight) in moved_ids]
        self._seeds = [variable for variable in moved if id(variable) not in weight_ids]
        self.variables = [own for weight, own in self._pairs if weight.trainable]
        self.statistics = [own for _, own in self._moving]
        self.frozen = tuple(v for x, v in self._pairs if not x.trainable and id(x) not in moved_ids)
        self.has_training_mode = bool(moved) or penalises_activity
        self._activity_penalties: list[tf.Tensor] = []  # of the latest call in training

    def apply_layers(self, rows: tf.Tensor) -> tf.Tensor:
        if (key := self.training_key) is None:
            return self.layers.applied(rows, self._pairs, training=False)[0]
        seeds = [
            (seed, draws.integers([2], draws.shifted(tf.reverse(key, [0]), place), 2**30))
            for place, seed in enumerate(self._seeds)
        ]
        outputs, scope = self.layers.applied(rows, [*self._pairs, *seeds], training=True)
        for weight, own in self._moving:
            own.assign(scope.get_current_value(weight))
        self._activity_penalties = scope.losses
        return outputs

    def regularisation(self) -> tf.Tensor:
        terms = [x.regularizer(own) for x, own in self._pairs if x.trainable and x.regularizer]
        activity = self._activity_penalties if self.training_key is not None else []
        return sum([*terms, *activity], tf.constant(0.0))
