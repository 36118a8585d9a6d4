"""A network from an observation to features. B is the number of rows, and F of features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.networks.keras_network import KerasNetwork, is_keras_layer
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.algo.networks.observation_input import rows_dtype
from baconian.common.error import BaconianError, ShapeNotCompatibleError, UsageError, WrongTypeError
from baconian.common.images import image_form
from baconian.common.spaces import Box, Space
from baconian.common.state import Parts, Role, Signature
from baconian.core.basic import Basic
from baconian.core.env import EnvSpec
from baconian.tf.calls import GraphCall
from baconian.tf.layers import flattened
from baconian.tf.workspace import Session, current_workspace

Network = Callable[[Any], tf.Tensor]
"""A function of tensors, or a Keras model."""

_HOW_TO_MAKE_VARIABLES = (
    "Make its variables inside it, with baconian.tf.dense, convolution, MLP or "
    "tf.compat.v1.get_variable; or give a whole Keras model as the network."
)


class Encoder(Basic, NetworkOwner):
    """Applies `network`, or a subclass's `encode`. The networks behind it take `feature_spec`."""

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "encoder",
        network: Network | None = None,
        name_scope: str | None = None,
        reuse: bool = False,
    ) -> None:
        if isinstance(network, type) or not (network is None or callable(network)):
            raise WrongTypeError(
                f"A network is a function or a Keras model, not {network!r}. Name a subclass of "
                "Encoder in the setting encoder, as module:Class."
            )
        super().__init__(name)
        self.env_spec = env_spec
        self._network = KerasNetwork(network) if is_keras_layer(network) else network
        self._made: dict[str, tf.Variable] = {}
        self._regularisers: dict[str, Callable[[tf.Variable], tf.Tensor]] = {}
        self._activity_penalties: list[tf.Tensor] = []  # of the latest call
        space = env_spec.obs_space
        with self.building(name_scope or name, reuse):
            self._scope = tf.compat.v1.get_variable_scope()
            rows = tf.compat.v1.placeholder(rows_dtype(space), [None, space.flat_dim], "state")
            features = self._applied_first_to(rows)
            self._forward = GraphCall([rows], [features])
        self.feature_spec = feature_spec(features.shape[1], env_spec)

    def encode(self, observation: Any) -> tf.Tensor:
        """Features [B, ...] of a batch of float32 tensors, in the space's own dicts and tuples.

        An image is [B, height, width, channels] from 0 to 1, with a stack's frames as channels.
        Any other `Box` keeps its shape, and a choice is one-hot. Both come standardised, if
        `scale_observations` is set.
        """
        if self._network is None:
            raise UsageError(f"{type(self).__name__} needs a network, or an encode method.")
        if not isinstance(self._network, KerasNetwork):
            return self._network(observation)
        features, self._activity_penalties = self._network.features_and_penalties(observation)
        return features

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        """[B, F], from flat observations whose images are as the environment gave them."""
        with tf.compat.v1.variable_scope(
            self._scope,
            reuse=tf.compat.v1.AUTO_REUSE,
            custom_getter=self._noting,
            auxiliary_name_scope=False,
        ):
            features = self.encode(_unflattened(rows, self.env_spec.obs_space))
        shape = features.shape if tf.is_tensor(features) else tf.TensorShape(None)
        if not (shape.rank and shape[1:].is_fully_defined() and shape[0] == rows.shape[0]):
            raise ShapeNotCompatibleError(
                f"{self.name} must give one tensor, with a row of a fixed size for each "
                f"observation; got {features}."
            )
        return flattened(tf.cast(features, tf.float32))

    def regularisation(self, rows: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The penalties on its variables, and on its activity at the `rows` that have weight."""
        terms = [penalty(self._made[name]) for name, penalty in self._regularisers.items()]
        if self._activity_penalties:
            self(tf.boolean_mask(rows, weights > 0))
        return sum([*terms, *self._activity_penalties], tf.constant(0.0))

    def evaluate(self, rows: np.ndarray, sess: Session | None = None) -> np.ndarray:
        """The features [B, F] of flat observations."""
        return self.ask(self._forward, rows, sess=sess)

    def constructor_arguments(self) -> dict[str, Any]:
        arguments = super().constructor_arguments()
        return arguments | {"network": self._network} if "network" in arguments else arguments

    def declare_state(self) -> Parts:
        form = Signature(Role.MODEL, features=self.feature_spec.flat_obs_dim)
        return {"network": form, **super().declare_state()}

    def features_of(self, rows: np.ndarray, sess: Session | None) -> np.ndarray:
        return self._forward(rows, sess=sess)[0]

    def _applied_first_to(self, rows: tf.Tensor) -> tf.Tensor:
        """Finds the network's variables, and whether XLA suits it."""
        workspace = current_workspace()
        graph, earlier_ops = workspace.graph, len(workspace.graph.get_operations())
        # TensorFlow's own initialisers follow the graph's seed.
        earlier_seed, graph.seed = graph.seed, workspace.scope.seed_for("weights", self.name)
        try:
            with tf.GradientTape() as tape:
                features = self(rows)
        except BaconianError:
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            given = _unflattened(rows, self.env_spec.obs_space)
            shapes = tf.nest.map_structure(lambda part: str(part.shape).replace("None", "B"), given)
            is_about_variables = "Eager" in reason or "variable" in reason.lower()
            raise UsageError(
                f"{self.name} failed on tensors of shapes {shapes} with {type(error).__name__}: "
                f"{reason} {_HOW_TO_MAKE_VARIABLES if is_about_variables else ''}".strip()
            ) from error
        finally:
            graph.seed = earlier_seed
        kinds = {op.type for op in graph.get_operations()[earlier_ops:]}
        # On a CPU, a convolution takes thirty times as long inside an XLA loop.
        unsuited = ("PyFunc", "Conv") if "CPU" in workspace.device else ("PyFunc",)
        self.suits_xla = not any(word in kind for kind in kinds for word in unsuited)
        self.suits_xla &= not self._activity_penalties  # Their number of rows is not fixed.

        own = list(self._made.values())
        for stray in {v.ref() for v in tape.watched_variables()} - {v.ref() for v in own}:
            raise UsageError(
                f"{self.name} could neither copy nor save its variable {stray.deref().name}. "
                f"{_HOW_TO_MAKE_VARIABLES}"
            )
        self.own_variables(own)
        return features

    def _noting(self, getter: Callable[..., tf.Variable], name: str, **options: Any) -> Any:
        if (regulariser := options.pop("regularizer", None)) and options["trainable"] is not False:
            self._regularisers[name] = regulariser
        return self._made.setdefault(name, getter(name, **options | {"use_resource": True}))


class NoEncoder:
    """What an algorithm without an encoder uses in its place: the features are the flat rows."""

    variables: Sequence[tf.Variable] = ()
    suits_xla = True

    def __init__(self, env_spec: EnvSpec) -> None:
        self.feature_spec = env_spec

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        return rows

    def regularisation(self, rows: tf.Tensor, weights: tf.Tensor) -> float:
        return 0.0

    def features_of(self, rows: np.ndarray, sess: Session | None) -> np.ndarray:
        return rows


def check_takes(network: Any, spec: EnvSpec) -> None:
    """Raises unless `network` was built for `spec`, which behind an encoder is its features'."""
    network.env_spec.check_fits(spec, f"The network {network.name}", "its place in the algorithm")


def feature_spec(size: int, env_spec: EnvSpec) -> EnvSpec:
    return EnvSpec(Box(-np.inf, np.inf, (size,)), env_spec.action_space)


def _unflattened(rows: tf.Tensor, space: Space) -> Any:
    widths = [leaf.flat_dim for leaf in space.leaves]
    pieces = tf.split(rows, widths, axis=1) if len(widths) > 1 else [rows]
    return space.join_leaves(map(_shaped, pieces, space.leaves))


def _shaped(rows: tf.Tensor, leaf: Space) -> tf.Tensor:
    if not isinstance(leaf, Box):
        return rows
    if (form := image_form(leaf)) is None:
        return tf.reshape(rows, [-1, *leaf.shape])
    if form.leading > 1:
        rows = tf.transpose(tf.reshape(rows, [-1, *form]), [0, 2, 3, 1, 4])
    images = tf.reshape(rows, [-1, form.height, form.width, form.channels])
    return tf.cast(images, tf.float32) * (1 / max(int(leaf.high.max()), 1))
