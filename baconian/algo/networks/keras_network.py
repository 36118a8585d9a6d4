"""A Keras model as a function of tensors, which keeps its weights in the caller's graph."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.error import CheckpointError
from baconian.core.blueprint import Rebuildable
from baconian.tf.variables import get_variable

_STRUCTURE = ("Sequential", "Functional", "DTypePolicy", "__keras_tensor__", "__tuple__")
_WEIGHT_OPTIONS = ("keras.initializers", "keras.regularizers", "keras.constraints")
_PLAIN_FAMILIES = tuple(
    f"keras.src.layers.{name}."
    for name in ("activations", "convolutional", "merging", "normalization", "pooling", "reshaping")
)
_PLAIN_LAYERS = ("InputLayer", "Dense", "Identity", "Dropout", "Rescaling", "Normalization")


def is_keras_layer(network: Any) -> bool:
    return "keras" in sys.modules and isinstance(network, sys.modules["keras"].Layer)


class KerasNetwork(Rebuildable):
    """`network` is a Keras 3 model, which never changes, or the JSON that describes one.

    Only a model of Keras's plain layers is saved as JSON, since others can carry code.
    """

    def __init__(self, network: Any) -> None:
        self._model = _eagerly(_usable, network)
        self._first_weights: list[np.ndarray] | None = None

    def __call__(self, observation: Any) -> tf.Tensor:
        return self.features_and_penalties(observation)[0]

    def features_and_penalties(self, observation: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The penalties are those on activity. A weight's own go with its variable."""
        import keras

        if self._first_weights is None:
            zeros = tf.nest.map_structure(lambda x: np.zeros((1, *x.shape[1:]), "f"), observation)
            _eagerly(self._model, zeros)  # A model may make its weights on its first call.
            self._first_weights = _eagerly(self._model.get_weights)
        stand_ins = []
        for place, weight in enumerate(self._model.weights):
            options = {"constraint": weight.constraint, "regularizer": weight.regularizer}
            first = self._first_weights[place]
            variable = get_variable(f"keras_{place}", first, weight.trainable, **options)
            stand_ins.append((weight, variable))
        scope = keras.StatelessScope(stand_ins, collect_losses=True)
        with scope, _moments_in_this_graph(self._model):
            return self._model(observation, training=False), scope.losses

    def constructor_arguments(self) -> dict[str, Any]:
        import keras

        try:
            text = json.dumps(keras.saving.serialize_keras_object(self._model))
        except (NotImplementedError, TypeError, ValueError):  # It cannot describe itself.
            return {"network": self._model}
        description = json.loads(text, object_hook=_uncompiled)
        return {"network": json.dumps(description) if _is_plain(description) else self._model}


def _usable(network: Any) -> Any:
    import keras

    if isinstance(network, str):
        description = json.loads(network)
        if not _is_plain(description):
            raise CheckpointError("The checkpoint's Keras model has more than plain layers.")
        return keras.saving.deserialize_keras_object(description, safe_mode=True)
    handles = [weight.value.handle for weight in network.weights]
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
