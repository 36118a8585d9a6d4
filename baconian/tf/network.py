"""The one interface of the networks from rows to rows. B is the number of rows."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Role, Signature


class RowNetwork(ABC):
    """It owns its variables, and can be applied to any tensor of rows.

    The input becomes (x - input_norm[0]) / input_norm[1], and the output y * output_norm[0] +
    output_norm[1]. Given both bounds, tanh of that is mapped onto [output_low, output_high].
    """

    variables: list[tf.Variable]
    """Those that learn by gradients."""
    statistics: list[tf.Variable]
    """Those that move by themselves in training mode, such as a batch normalisation's."""
    frozen: tuple[tf.Variable, ...] = ()
    has_training_mode: bool

    def __init__(
        self,
        widths: list[int],
        input_norm: Any = None,
        output_norm: Any = None,
        output_low: Any = None,
        output_high: Any = None,
    ) -> None:
        self.widths = widths
        """Those of the input, of any layers that are known, and of the output."""
        self._input_norm = _pair("input_norm", input_norm, widths[0])
        self._output_norm = _pair("output_norm", output_norm, widths[-1])
        bounds = None if output_low is None and output_high is None else (output_low, output_high)
        self._bounds = _pair("output_low and output_high", bounds, widths[-1])
        self.training_key: tf.Tensor | None = None

    def __call__(self, rows: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        if self._input_norm:
            rows = (rows - self._input_norm[0]) / self._input_norm[1]
        rows = self.apply_layers(rows, *args, **kwargs)
        if self._output_norm:
            rows = rows * self._output_norm[0] + self._output_norm[1]
        if self._bounds:
            low, high = self._bounds
            rows = (high + low) / 2 + (high - low) / 2 * tf.tanh(rows)
        return rows

    @abstractmethod
    def apply_layers(self, rows: tf.Tensor) -> tf.Tensor: ...

    @abstractmethod
    def regularisation(self) -> tf.Tensor: ...

    @contextlib.contextmanager
    def training(self, key: tf.Tensor) -> Iterator[None]:
        """The calls in the block use their batch's statistics, and drop units as `key` decides."""
        self.training_key = key
        try:
            yield
        finally:
            self.training_key = None

    @property
    def bytes_per_row(self) -> int:
        """About what a row takes on its way through, and back in training."""
        return 12 * sum(self.widths)

    @property
    def reshapes_output(self) -> bool:
        return bool(self._output_norm or self._bounds)

    def signature(self, **facts: Any) -> Signature:
        """What decides the network's function, apart from its weights."""
        pairs = {"input_norm": self._input_norm, "output_norm": self._output_norm}
        pairs["output_bounds"] = self._bounds
        lists = {name: pair and [each.tolist() for each in pair] for name, pair in pairs.items()}
        return Signature(Role.MODEL, widths=self.widths, **facts, **lists)


def check_one_mode(network: RowNetwork, user: str) -> None:
    if network.has_training_mode:
        raise InappropriateParameterSetting(
            f"{user} cannot train a network that behaves otherwise in training, as one does with "
            "batch normalisation, dropout or an activity regulariser. Use layer normalisation."
        )


def _pair(name: str, pair: Any, size: int) -> list[np.ndarray] | None:
    if pair is None:
        return None
    vectors = [np.asarray(vector, np.float32).ravel() for vector in pair]
    if len(vectors) != 2 or not all(v.size in (1, size) and np.isfinite(v).all() for v in vectors):
        raise InappropriateParameterSetting(f"{name} must be two vectors of {size} finite numbers.")
    return vectors
