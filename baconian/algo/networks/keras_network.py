"""A Keras model as a function of tensors, which keeps its weights in the caller's graph."""

import contextlib
import json
import sys
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.error import CheckpointError, UsageError
from baconian.core.blueprint import Rebuildable
from baconian.envs.generators import with_globals_seeded
from baconian.tf.variables import get_variable, weights_rng

_STRUCTURE = ("Sequential", "Functional", "DTypePolicy", "__keras_tensor__", "__tuple__")
_WEIGHT_OPTIONS = ("keras.initializers", "keras.regularizers", "keras.constraints")
_PLAIN_FAMILIES = tuple(
    f"keras.src.layers.{name}."
    for name in ("activations", "convolutional", "merging", "normalization", "pooling", "reshaping")
)
_PLAIN_LAYERS = ("InputLayer", "Dense", "Identity", "Dropout", "Rescaling", "Normalization")
_CAME_BLANK = weakref.WeakSet[Any]()
"""Models whose weights are no choice of the user's, as our own first call has made them."""


def is_keras_layer(network: Any) -> bool:
    return "keras" in sys.modules and isinstance(network, sys.modules["keras"].Layer)


class KerasNetwork(Rebuildable):
    """`network` is a Keras 3 model, which never changes, or the JSON that describes one.

    Only a model of Keras's plain layers is saved as JSON, since others can carry code.
    """

    def __init__(self, network: Any) -> None:
        self.model = _eagerly(_usable, network)
        if self.model is not network or not network.weights:
            _CAME_BLANK.add(self.model)
        self._first_weights: list[np.ndarray] | None = None

    def __call__(self, observation: Any) -> tf.Tensor:
        return self.features_and_penalties(observation)[0]

    def features_and_penalties(self, observation: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The penalties are those on activity. A weight's own go with its variable."""
        if self._first_weights is None:
            zeros = tf.nest.map_structure(lambda x: np.zeros((1, *x.shape[1:]), "f"), observation)
            self._first_weights = self.first_weights(zeros, redraws=False)
        stand_ins = zip(self.model.weights, self.variables_from(self._first_weights), strict=True)
        features, scope = self.applied(observation, list(stand_ins), training=False)
        return features, scope.losses

    def first_weights(self, example: Any, redraws: bool) -> list[np.ndarray]:
        """Those that it came with. If it has none, or `redraws`, the run's seed draws them."""
        import keras

        def drawn() -> list[np.ndarray]:
            twin = keras.models.clone_model(self.model)
            twin(example)
            return twin.get_weights()

        _eagerly(self.model, example)  # A model may make its weights on its first call.
        own = _eagerly(self.model.get_weights)
        if self.model not in _CAME_BLANK and not redraws:
            return own
        seed = int(weights_rng("keras").integers(2**31))
        try:
            fresh = with_globals_seeded(seed, lambda: _eagerly(drawn))
        except (NotImplementedError, TypeError, ValueError):  # It cannot describe itself.
            if redraws:
                raise UsageError(
                    f"Another Keras model like {self.model.name} is needed, with other first "
                    "weights, and Keras cannot clone it. Give its class a get_config method."
                ) from None
            return own
        choices = zip(self.model.weights, fresh, own, strict=True)
        return [new if weight.trainable else old for weight, new, old in choices]

    def variables_from(self, first_weights: list[np.ndarray]) -> list[tf.Variable]:
        """One in the current scope for each of the model's weights."""
        return [
            get_variable(
                f"keras_{place}",
                first,
                x.trainable,
                constraint=x.constraint,
                regularizer=x.regularizer,
            )
            for place, (x, first) in enumerate(zip(self.model.weights, first_weights, strict=True))
        ]

    def applied(self, inputs: Any, stand_ins: list[Any], training: bool) -> tuple[tf.Tensor, Any]:
        """The output with `stand_ins` for its variables, and Keras's record of what else it did."""
        scope = sys.modules["keras"].StatelessScope(stand_ins, collect_losses=True)
        with scope, _moments_in_this_graph(self.model):
            return self.model(inputs, training=training), scope

    def trial(self, example: np.ndarray) -> tuple[tuple[int, ...], list[Any], bool]:
        """In training: the output's shape, the variables that move, and if activity costs."""

        def run() -> tuple[tuple[int, ...], list[Any], bool]:
            state = self.model.non_trainable_variables
            output, scope = self.applied(
                example, [(x, x.value) for x in self.model.variables], True
            )
            moved = [x for x in state if not np.array_equal(scope.get_current_value(x), x.numpy())]
            return tuple(output.shape), moved, bool(scope.losses)

        return _eagerly(run)

    def description(self) -> str | None:
        """As JSON, if it is made of plain layers."""
        import keras

        try:
            text = json.dumps(keras.saving.serialize_keras_object(self.model))
        except (NotImplementedError, TypeError, ValueError):  # It cannot describe itself.
            return None
        description = json.loads(text, object_hook=_uncompiled)
        return json.dumps(description) if _is_plain(description) else None

    def constructor_arguments(self) -> dict[str, Any]:
        return {"network": self.description() or self.model}


def _usable(network: Any) -> Any:
    import keras

    if isinstance(network, str):
        description = json.loads(network)
        if not _is_plain(description):
            raise CheckpointError("The checkpoint's Keras model has more than plain layers.")
        return keras.saving.deserialize_keras_object(description, safe_mode=True)
    handles = [variable.value.handle for variable in network.variables]
    if any(map(tf.is_symbolic_tensor, [*handles, *(x.mean for x in _normalisations(network))])):
        # It was made inside a graph, where its weights and moments have no values.
        return keras.models.clone_model(network)
    return network


def _normalisations(model: Any) -> list[Any]:
    kind = sys.modules["keras"].layers.Normalization
    return [layer for layer in model._flatten_layers() if isinstance(layer, kind)]


@contextlib.contextmanager
def _moments_in_this_graph(model: Any) -> Iterator[None]:
    """A `Normalization` layer computes with eager copies of its moments, which no graph takes."""
    own = [(x, x.mean, x.variance) for x in _normalisations(model) if x.mean is not None]
    try:
        for layer, mean, variance in own:
            layer.mean, layer.variance = np.asarray(mean), np.asarray(variance)
            layer.finalize_state()  # Moments that were adapted now follow the weights' stand-ins.
        yield
    finally:
        for layer, mean, variance in own:
            layer.mean, layer.variance = mean, variance


def _is_plain(node: Any) -> bool:
    if isinstance(node, list):
        return all(map(_is_plain, node))
    if not isinstance(node, dict):
        return True
    name, module = node.get("class_name"), node.get("module")
    is_known = (
        (name is None and module is None)
        or (name in _STRUCTURE and module in (None, "keras", "keras.src.models.functional"))
        or (module == "keras.layers" and _is_plain_layer(str(name)))
        or (module in _WEIGHT_OPTIONS and str(name)[:1].isupper())
    )
    is_keras_own = node.get("registered_name") in (None, name)
    return is_known and is_keras_own and all(map(_is_plain, node.values()))


def _is_plain_layer(name: str) -> bool:
    home = getattr(getattr(sys.modules["keras"].layers, name, None), "__module__", "")
    return name in _PLAIN_LAYERS or home.startswith(_PLAIN_FAMILIES)


def _uncompiled(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "compile_config"}


def _eagerly(function: Callable[..., Any], *arguments: Any) -> Any:
    """A new thread is outside every graph, where Keras's weights have values."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()
