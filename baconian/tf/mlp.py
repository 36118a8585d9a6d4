"""Fully connected networks, described by an `mlp_config`: a list with one dict for each layer."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.common.checks import suggestion, whole_number
from baconian.common.error import InappropriateParameterSetting, MissedConfigError
from baconian.common.state import Role, Signature
from baconian.tf import draws
from baconian.tf.variables import check_network_size, get_variable, weights_rng

MLPConfig = Sequence[Mapping[str, Any]]

MOST_LAYERS = 100

_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "LINEAR": lambda x: x,
    "IDENTITY": lambda x: x,
    "RELU": tf.nn.relu,
    "LEAKY_RELU": tf.nn.leaky_relu,
    "ELU": tf.nn.elu,
    "SILU": lambda x: x * tf.sigmoid(x),
    "TANH": tf.tanh,
    "SIGMOID": tf.sigmoid,
    "SOFTMAX": tf.nn.softmax,
}
_LAYER_KEYS = (
    *("TYPE", "NAME", "N_UNITS", "ACT"),
    *("W_INIT", "W_GAIN", "B_INIT_VALUE", "L1_NORM", "L2_NORM"),
)
_TRUNCATED_NORMAL_DEVIATION = 0.8796256610342398  # of a standard normal cut at two deviations


def make_mlp_config(
    hidden_sizes: Sequence[int],
    output_size: int,
    activation: str = "tanh",
    orthogonal: bool = True,
    output_gain: float = 1.0,
) -> list[dict[str, Any]]:
    """The `mlp_config` of a plain network with a linear output layer."""
    hidden_gain = math.sqrt(2) if orthogonal else 1.0
    layers = [(str(i + 1), n, activation.upper(), hidden_gain) for i, n in enumerate(hidden_sizes)]
    layers.append(("OUTPUT", output_size, "LINEAR", output_gain))
    start = "ORTHOGONAL" if orthogonal else "HE"
    return [
        {"NAME": name, "N_UNITS": units, "ACT": act, "W_INIT": start, "W_GAIN": gain}
        for name, units, act, gain in layers
    ]


def product(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    # `tf.matmul` becomes a oneDNN kernel on CPU, whose set-up dwarfs one row's work.
    return tf.raw_ops.BatchMatMulV3(x=rows, y=kernel, Tout=tf.float32)


def _he(rng: np.random.Generator, inputs: int, units: int) -> np.ndarray:
    weights = rng.standard_normal((inputs, units))
    while (outside := np.abs(weights) > 2).any():
        weights[outside] = rng.standard_normal(outside.sum())
    return weights * math.sqrt(2 / inputs) / _TRUNCATED_NORMAL_DEVIATION


def orthogonal_matrix(rng: np.random.Generator, inputs: int, units: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(inputs, units), min(inputs, units))))
    q *= np.sign(np.diag(r))  # QR alone favours some orthogonal matrices over others.
    return q if inputs >= units else q.T


_INITIALISERS = {"HE": _he, "ORTHOGONAL": orthogonal_matrix}


@dataclass(frozen=True)
class _Layer:
    name: str
    kernel: tf.Variable
    bias: tf.Variable | None
    activation: str
    penalty: Callable[[tf.Variable], tf.Tensor] | None
    draw_weights: Callable[[np.random.Generator], list[np.ndarray]]

    @property
    def variables(self) -> list[tf.Variable]:
        return [self.kernel] if self.bias is None else [self.kernel, self.bias]

    def __call__(self, rows: tf.Tensor, members: tf.Tensor | None) -> tf.Tensor:
        kernel, *bias = (v if members is None else tf.gather(v, members) for v in self.variables)
        rows = product(rows, kernel)
        if bias:
            rows = tf.nn.bias_add(rows, *bias) if kernel.shape.rank == 2 else rows + bias[0]
        return _ACTIVATIONS[self.activation](rows)


class Dropout(NamedTuple):
    """Each hidden unit is dropped with probability `rate`, as `key` decides."""

    rate: float
    key: tf.Tensor


class MLP:
    """A network that owns its variables and can be applied to any tensor of rows.

    The input becomes (x - input_norm[0]) / input_norm[1], and the output y * output_norm[0] +
    output_norm[1]. Given both bounds, tanh of that is mapped onto [output_low, output_high].

    With `members`, it is that many networks side by side, whose variables have a leading axis. They
    take rows [members, B, I], or the same rows [B, I] each, and give [members, B, outputs].
    """

    def __init__(
        self,
        name: str,
        input_size: int,
        mlp_config: MLPConfig,
        input_norm: Any = None,
        output_norm: Any = None,
        output_low: Any = None,
        output_high: Any = None,
        *,
        members: int | None = None,
    ) -> None:
        if not 1 <= len(mlp_config) <= MOST_LAYERS:
            raise InappropriateParameterSetting(
                f"A network needs at least one layer, and at most {MOST_LAYERS}."
            )
        self.widths = [input_size, *itertools.starmap(_units_of, enumerate(mlp_config))]
        shapes = list(itertools.pairwise(self.widths))
        check_network_size(name, (members or 1) * sum((i + 1) * units for i, units in shapes))
        self._layers = [
            _build_layer(name, position, description, shapes[position], members)
            for position, description in enumerate(mlp_config)
        ]
        self._input_norm = _pair("input_norm", input_norm, input_size)
        self._output_norm = _pair("output_norm", output_norm, self.widths[-1])
        bounds = None if output_low is None and output_high is None else (output_low, output_high)
        self._bounds = _pair("output_low and output_high", bounds, self.widths[-1])
        if self._bounds and self._layers[-1].activation not in ("LINEAR", "IDENTITY"):
            raise InappropriateParameterSetting("Output bounds need a LINEAR last layer.")

    @property
    def variables(self) -> list[tf.Variable]:
        return [variable for layer in self._layers for variable in layer.variables]

    @property
    def variables_by_ending(self) -> dict[str, tf.Variable]:
        """By the part of their names that is the same in every scope, such as `_1/kernel`."""
        return {
            f"_{layer.name}/{kind}": variable
            for layer in self._layers
            for kind, variable in zip(("kernel", "bias"), layer.variables, strict=False)
        }

    @property
    def bytes_per_row(self) -> int:
        """About what a row takes on its way through, and back in training."""
        return 12 * sum(self.widths)

    def signature(self) -> Signature:
        """What decides the network's function, apart from its weights."""
        pairs = {"input_norm": self._input_norm, "output_norm": self._output_norm}
        pairs["output_bounds"] = self._bounds
        lists = {
            name: pair and [vector.tolist() for vector in pair] for name, pair in pairs.items()
        }
        activations = [layer.activation.replace("IDENTITY", "LINEAR") for layer in self._layers]
        return Signature(Role.MODEL, widths=self.widths, activations=activations, **lists)

    def __call__(
        self, rows: tf.Tensor, dropout: Dropout | None = None, members: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Given the indices `members`, only those take part."""
        if self._input_norm:
            rows = (rows - self._input_norm[0]) / self._input_norm[1]
        for position, layer in enumerate(self._layers):
            if position and dropout is not None:
                is_kept = draws.uniform(tf.shape(rows), dropout.key, position) >= dropout.rate
                rows *= tf.cast(is_kept, tf.float32) / (1 - dropout.rate)
            rows = layer(rows, members)
        if self._output_norm:
            rows = rows * self._output_norm[0] + self._output_norm[1]
        if self._bounds:
            low, high = self._bounds
            rows = (high + low) / 2 + (high - low) / 2 * tf.tanh(rows)
        return rows

    def fresh_weights(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Another draw of first values for `variables`."""
        return [weights for layer in self._layers for weights in layer.draw_weights(rng)]

    def check_rescalable(self, user: str) -> None:
        last = self._layers[-1]
        is_plain = not (self._output_norm or self._bounds) and last.bias is not None
        if not is_plain or last.activation not in ("LINEAR", "IDENTITY"):
            raise InappropriateParameterSetting(
                f"{user} needs a LINEAR last layer with a bias, and no output norm or bounds."
            )

    def rescale_output(self, factor: tf.Tensor, offset: tf.Tensor) -> None:
        """Changes the last layer so that each output y becomes factor * y + offset."""
        kernel, bias = self._layers[-1].variables
        kernel.assign(factor * kernel)
        bias.assign(factor * bias + offset)

    def regularisation(self) -> tf.Tensor:
        """The sum over kernels and biases of L1_NORM * sum|w| + L2_NORM * sum(w²) / 2."""
        terms = (
            layer.penalty(variable)
            for layer in self._layers
            if layer.penalty
            for variable in layer.variables
        )
        return sum(terms, tf.constant(0.0))


def _units_of(position: int, layer: Mapping[str, Any]) -> int:
    where = f"Layer {position + 1} of mlp_config"
    for key in layer:
        if key not in _LAYER_KEYS:
            hint = suggestion(key, _LAYER_KEYS) or f" A layer takes {', '.join(_LAYER_KEYS)}."
            raise InappropriateParameterSetting(f"{where} has the unknown key {key!r}.{hint}")
    if "N_UNITS" not in layer:
        raise MissedConfigError(f"{where} needs N_UNITS.")
    return whole_number(f"{where}: N_UNITS", layer["N_UNITS"], minimum=1)


def _build_layer(
    network: str,
    position: int,
    layer: Mapping[str, Any],
    shape: tuple[int, int],
    members: int | None,
) -> _Layer:
    inputs, units = shape
    where = f"Layer {position + 1} of mlp_config"

    def choice(key: str, default: str, choices: Sequence[str]) -> str:
        if (value := str(layer.get(key, default)).upper()) not in choices:
            raise InappropriateParameterSetting(
                f"{where}: {key} must be one of {', '.join(choices)}; got {layer[key]!r}."
            )
        return value

    choice("TYPE", "DENSE", ["DENSE"])
    activation = choice("ACT", "LINEAR", list(_ACTIVATIONS))
    initialiser = _INITIALISERS[choice("W_INIT", "HE", list(_INITIALISERS))]

    name = str(layer.get("NAME", position + 1))
    prefix = f"{network}_{name}"
    gain, first_bias = layer.get("W_GAIN", 1.0), layer.get("B_INIT_VALUE", 0.0)

    def draw_one(rng: np.random.Generator) -> list[np.ndarray]:
        kernel = (gain * initialiser(rng, inputs, units)).astype(np.float32)
        return [kernel] if first_bias is None else [kernel, np.full(units, first_bias, np.float32)]

    def draw_weights(rng: np.random.Generator) -> list[np.ndarray]:
        if members is None:
            return draw_one(rng)
        by_kind = zip(*(draw_one(rng) for _ in range(members)), strict=True)
        return [np.reshape(weights, (members, -1, units)) for weights in by_kind]

    first_kernel, *rest = draw_weights(weights_rng(prefix))
    norms = layer.get("L1_NORM", 0), layer.get("L2_NORM", 0)
    penalty = functools.partial(_penalty, *norms) if any(norms) else None
    # An encoder that builds this network finds the penalty through the variables.
    kernel = get_variable(f"{prefix}/kernel", first_kernel, regularizer=penalty)
    bias = get_variable(f"{prefix}/bias", rest[0], regularizer=penalty) if rest else None
    return _Layer(name, kernel, bias, activation, penalty, draw_weights)


def _penalty(l1: float | None, l2: float | None, weights: tf.Variable) -> tf.Tensor:
    terms = [l1 * tf.reduce_sum(tf.abs(weights))] if l1 else []
    return tf.add_n([*terms, l2 * tf.nn.l2_loss(weights)] if l2 else terms)


def _pair(name: str, pair: Any, size: int) -> list[np.ndarray] | None:
    if pair is None:
        return None
    vectors = [np.asarray(vector, np.float32).ravel() for vector in pair]
    if len(vectors) != 2 or not all(v.size in (1, size) and np.isfinite(v).all() for v in vectors):
        raise InappropriateParameterSetting(f"{name} must be two vectors of {size} finite numbers.")
    return vectors
