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
from baconian.common.state import Signature
from baconian.tf import draws
from baconian.tf.network import RowNetwork
from baconian.tf.normalisation import BatchStatistics, layer_normalised
from baconian.tf.products import product
from baconian.tf.variables import check_network_size, get_variable, weights_rng

MLPConfig = Sequence[Mapping[str, Any]]

MOST_LAYERS = 100


def _mish(x: tf.Tensor) -> tf.Tensor:
    """x tanh(softplus x), from one exponential. Past 20, the second factor rounds to 1."""
    growth = tf.exp(tf.minimum(x, 20.0))
    return x * (1 - 2 / (growth * (growth + 2) + 2))


_ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "LINEAR": lambda x: x,
    "IDENTITY": lambda x: x,
    "RELU": tf.nn.relu,
    "LEAKY_RELU": tf.nn.leaky_relu,
    "ELU": tf.nn.elu,
    "SILU": lambda x: x * tf.sigmoid(x),
    "MISH": _mish,
    "TANH": tf.tanh,
    "SIGMOID": tf.sigmoid,
    "SOFTMAX": tf.nn.softmax,
}
_LAYER_KEYS = (
    *("TYPE", "NAME", "N_UNITS", "ACT", "NORM", "RESIDUAL", "UNIT_WEIGHTS"),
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
    kernel: tf.Variable
    bias: tf.Variable | None
    activation: str
    penalty: Callable[[tf.Variable], tf.Tensor] | None
    draw_weights: Callable[[np.random.Generator], list[np.ndarray]]
    gain_and_shift: list[tf.Variable]
    """Those of its normalisation, if it has one."""
    batch_statistics: BatchStatistics | None
    is_residual: bool

    @property
    def affine(self) -> list[tf.Variable]:
        return [self.kernel] if self.bias is None else [self.kernel, self.bias]

    @property
    def form(self) -> str:
        norm = "BATCH " if self.batch_statistics else "LAYER " if self.gain_and_shift else ""
        activation = self.activation.replace("IDENTITY", "LINEAR")
        return f"{norm}{activation}{' RESIDUAL' if self.is_residual else ''}"

    def __call__(self, inputs: tf.Tensor, members: tf.Tensor | None, is_training: bool) -> Any:
        def chosen(variables: list[tf.Variable]) -> list[tf.Tensor]:
            return variables if members is None else [tf.gather(v, members) for v in variables]

        kernel, *bias = chosen(self.affine)
        rows = product(inputs, kernel)
        if bias:
            rows = tf.nn.bias_add(rows, *bias) if kernel.shape.rank == 2 else rows + bias[0]
        if self.gain_and_shift:
            batch, (gain, shift) = self.batch_statistics, chosen(self.gain_and_shift)
            rows = batch.normalised(rows, is_training) if batch else layer_normalised(rows)
            rows = rows * gain + shift
        rows = _ACTIVATIONS[self.activation](rows)
        return inputs + rows if self.is_residual else rows


class Dropout(NamedTuple):
    """Each hidden unit is dropped with probability `rate`, as `key` decides."""

    rate: float
    key: tf.Tensor


class MLP(RowNetwork):
    """The network that `mlp_config` describes.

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
        widths = [input_size, *itertools.starmap(_units_of, enumerate(mlp_config))]
        super().__init__(widths, input_norm, output_norm, output_low, output_high)
        shapes = list(itertools.pairwise(self.widths))
        check_network_size(name, (members or 1) * sum((i + 1) * units for i, units in shapes))
        self._layers = [
            _build_layer(name, position, description, shapes[position], members)
            for position, description in enumerate(mlp_config)
        ]
        if output_low is not None and self._layers[-1].form != "LINEAR":
            raise InappropriateParameterSetting("Output bounds need a LINEAR last layer.")
        self.variables = [v for x in self._layers for v in (*x.affine, *x.gain_and_shift)]
        batches = filter(None, (layer.batch_statistics for layer in self._layers))
        self.statistics = [variable for batch in batches for variable in batch.variables]
        self.has_training_mode = bool(self.statistics)

    def signature(self, **facts: Any) -> Signature:
        return super().signature(activations=[layer.form for layer in self._layers])

    def apply_layers(
        self, rows: tf.Tensor, dropout: Dropout | None = None, members: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Given the indices `members`, only those take part."""
        for position, layer in enumerate(self._layers):
            if position and dropout is not None:
                is_kept = draws.uniform(tf.shape(rows), dropout.key, position) >= dropout.rate
                rows *= tf.cast(is_kept, tf.float32) / (1 - dropout.rate)
            rows = layer(rows, members, self.training_key is not None)
        return rows

    def fresh_weights(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Another draw of first values for `variables`."""
        return [weights for layer in self._layers for weights in layer.draw_weights(rng)]

    @property
    def is_rescalable(self) -> bool:
        last = self._layers[-1]
        return not self.reshapes_output and last.bias is not None and last.form == "LINEAR"

    @property
    def last_layer(self) -> list[tf.Variable]:
        return self._layers[-1].affine

    def rescale_output(self, factor: tf.Tensor, offset: tf.Tensor) -> None:
        """Changes the last layer so that each output y becomes factor * y + offset."""
        kernel, bias = self.last_layer
        kernel.assign(factor * kernel)
        bias.assign(factor * bias + offset)

    def regularisation(self) -> tf.Tensor:
        """The sum over kernels and biases of L1_NORM * sum|w| + L2_NORM * sum(w²) / 2."""
        terms = (
            layer.penalty(variable)
            for layer in self._layers
            if layer.penalty
            for variable in layer.affine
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
    norm, is_residual = choice("NORM", "NONE", ["NONE", "LAYER", "BATCH"]), layer.get("RESIDUAL")
    if is_residual and inputs != units:
        raise InappropriateParameterSetting(
            f"{where} is RESIDUAL, and so needs as many units as inputs: {inputs}, not {units}."
        )

    prefix = f"{network}_{layer.get('NAME', position + 1)}"
    gain, first_bias = layer.get("W_GAIN", 1.0), layer.get("B_INIT_VALUE", 0.0)
    constraint = (
        functools.partial(tf.nn.l2_normalize, axis=-2) if layer.get("UNIT_WEIGHTS") else None
    )

    def draw_one(rng: np.random.Generator) -> list[np.ndarray]:
        kernel = (gain * initialiser(rng, inputs, units)).astype(np.float32)
        if constraint:
            kernel /= np.maximum(np.linalg.norm(kernel, axis=0), 1e-6)
        levels = [
            *([] if first_bias is None else [first_bias]),
            *([] if norm == "NONE" else [1, 0]),
        ]
        return [kernel, *(np.full(units, level, np.float32) for level in levels)]

    def draw_weights(rng: np.random.Generator) -> list[np.ndarray]:
        if members is None:
            return draw_one(rng)
        by_kind = zip(*(draw_one(rng) for _ in range(members)), strict=True)
        return [np.reshape(weights, (members, -1, units)) for weights in by_kind]

    first_kernel, *rest = draw_weights(weights_rng(prefix))
    norms = layer.get("L1_NORM", 0), layer.get("L2_NORM", 0)
    penalty = functools.partial(_penalty, *norms) if any(norms) else None
    # An encoder that builds this network finds the penalty through the variables.
    kernel = get_variable(
        f"{prefix}/kernel", first_kernel, regularizer=penalty, constraint=constraint
    )
    bias = None
    if first_bias is not None:
        bias = get_variable(f"{prefix}/bias", rest.pop(0), regularizer=penalty)
    scales = [get_variable(f"{prefix}/norm_{place}", first) for place, first in enumerate(rest)]
    batch = BatchStatistics(prefix, units) if norm == "BATCH" else None
    return _Layer(kernel, bias, activation, penalty, draw_weights, scales, batch, bool(is_residual))


def _penalty(l1: float | None, l2: float | None, weights: tf.Variable) -> tf.Tensor:
    terms = [l1 * tf.reduce_sum(tf.abs(weights))] if l1 else []
    return tf.add_n([*terms, l2 * tf.nn.l2_loss(weights)] if l2 else terms)
