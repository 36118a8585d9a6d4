"""Networks fitted to rows of data: the learning that models, rewards and ends share.

M is the number of members, B of rows, I of inputs and T of targets.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from baconian.algo.maths import losses
from baconian.algo.networks.mlp_owner import rows_placeholder
from baconian.common.checks import whole_number
from baconian.common.error import InappropriateParameterSetting, NonFiniteError
from baconian.common.scalers import StandardScaler
from baconian.common.state import Parts, Role, Stateful
from baconian.core.blueprint import Rebuildable
from baconian.tf.calls import CompiledCall, GraphCall, Tensors, placeholders
from baconian.tf.loops import pad_rows, repeat
from baconian.tf.mlp import MLP, MLPConfig
from baconian.tf.network import check_one_mode
from baconian.tf.optimizers import Adam, gradients_of
from baconian.tf.variables import VariablesSlot, assign, get_variable
from baconian.tf.workspace import current_workspace

Loss = Literal["squared", "gaussian", "logistic"]
MeanAndScale = tuple[np.ndarray, np.ndarray]

_ROUND = 100  # updates in one compiled call, and between looks at the held-out error
_LEAST_GAIN = 0.01
_LOG_VARIANCE_RANGE = (-10.0, 0.5)
_FEWEST_TO_HOLD_OUT = 10


@dataclass
class Fitting(Rebuildable):
    """How a network is fitted.

    A `batch_size` of None sums the loss over all the data in each update. A share `held_out` of the
    data ends a fit, once `patience` rounds of 100 updates have not cut its error by 1%.
    """

    learning_rate: float = 1e-3
    batch_size: int | None = 64
    held_out: float = 0.1
    patience: int = 5
    xla: bool = True

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            self.batch_size = whole_number("batch_size", self.batch_size, minimum=1)
        self.patience = whole_number("patience", self.patience, minimum=1)
        if not (0 <= self.learning_rate < math.inf and 0 <= self.held_out <= 0.5):
            raise InappropriateParameterSetting(
                f"learning_rate must be at least 0, and held_out from 0 to 0.5; got {self}."
            )

    @property
    def fewest_rows(self) -> int:
        return _FEWEST_TO_HOLD_OUT if self.held_out else 1


class Regressor(Stateful):
    """One network, or with `members` a bootstrapped ensemble, whose `elites` best ones predict.

    Under the "gaussian" loss, the last layer gives the T means and then their log-variances.
    """

    def __init__(
        self,
        inputs: int,
        mlp_config: MLPConfig,
        loss: Loss,
        fitting: Fitting,
        members: int | None = None,
        elites: int | None = None,
    ) -> None:
        self.network = MLP("mlp", inputs, mlp_config, members=members)
        check_one_mode(self.network, "A model")
        self.fitting = fitting
        self._workspace = current_workspace()
        self._loss, self._members = loss, members or 1
        self._widths = (inputs, self.network.widths[-1] // (2 if loss == "gaussian" else 1))
        self._scales = [
            get_variable(name, np.array([[0] * width, [1] * width], "f"), trainable=False)
            for name, width in zip(("input_scale", "target_scale"), self._widths, strict=True)
        ]
        self._elites = get_variable("elites", np.arange(elites or self._members), trainable=False)
        self._adam = Adam("adam", self.network.variables, join_small=True)
        self.variables = [*self.network.variables, *self._scales, self._elites]

    def __call__(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Means and any deviations, in the targets' units. An ensemble's have a leading axis."""
        (input_mean, divisor), (mean, scale) = map(tf.unstack, self._scales)
        elites = self._elites if self.network.variables[0].shape.rank == 3 else None
        means, log_variances = self._split(
            self.network((rows - input_mean) / divisor, members=elites)
        )
        deviations = None if log_variances is None else scale * tf.exp(0.5 * log_variances)
        return mean + scale * means, deviations

    def init(self) -> None:
        """Starts the optimiser. The owner starts `variables`."""
        self._workspace.session.run([variable.initializer for variable in self._adam.variables])

    def build_calls(self) -> None:
        _ = self._descend, self._held_out_errors

    def set_scales(self, inputs: MeanAndScale, targets: MeanAndScale) -> None:
        assign(self._workspace.session, self._scales, [np.vstack(inputs), np.vstack(targets)])

    def fit(
        self,
        inputs: np.ndarray,
        targets: np.ndarray,
        updates: int,
        learning_rate: float,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Makes up to `updates` updates. With held-out data, each member keeps its best weights."""
        updates = whole_number("train_iter", updates, minimum=1)
        rows = self._scaled(inputs, targets)
        is_held_out = _lowest_hashes(inputs, math.ceil(self.fitting.held_out * len(rows)))
        rows, held_out = rows[~is_held_out], rows[is_held_out]
        bags = np.arange(len(rows))[None]
        if self._members > 1:
            bags = rng.integers(len(rows), size=(self._members, len(rows)))

        best, done, loss_sum = _BestWeights(self._members), 0, 0.0
        while done < updates and best.stale_rounds < self.fitting.patience:
            count = min(_ROUND, updates - done)
            fed = self._batches(rows, bags, rng) | {"count": count, "rate": learning_rate}
            loss_sum += self._descend(fed)["loss_sum"].item()
            done += count
            if not math.isfinite(loss_sum):
                raise NonFiniteError("A model's loss is not finite. Lower its learning rate.")
            if len(held_out):
                best.offer(*self._held_out_errors(held_out))
        logs = {"average_loss": loss_sum / done, "updates": done}
        return logs | self._keep(best) if len(held_out) else logs

    def declare_state(self) -> Parts:
        return {
            "network": self.network.signature(),
            "adam": VariablesSlot(self._workspace, Role.LEARNER, self._adam.variables),
        }

    def _scaled(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        mean, scale = np.hstack(self._workspace.session.run(self._scales))
        return ((np.hstack([inputs, targets]) - mean) / np.where(scale, scale, 1)).astype("f")

    def _batches(
        self, rows: np.ndarray, bags: np.ndarray, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """A round's `batches` [updates, M, B, I + T]. One shape serves any amount of data."""
        size = self.fitting.batch_size
        if size is None:
            batches = np.stack([pad_rows(rows[bag]) for bag in bags])[None]
            return {"batches": batches, "weights": pad_rows(np.ones(len(rows)))}
        draws = rng.integers(len(rows), size=(_ROUND, len(bags), size))
        places = np.take_along_axis(bags[None], draws, axis=2)
        return {"batches": rows[places], "weights": np.full(size, 1 / size)}

    def _keep(self, best: "_BestWeights") -> dict[str, float]:
        elites = np.argsort(best.errors, kind="stable")[: self._elites.shape[0]]
        variables = [*self.network.variables, self._elites]
        assign(self._workspace.session, variables, [*best.weights, elites])
        return {"held_out_loss": float(best.errors[elites].mean())}

    def _split(self, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        if self._loss != "gaussian":
            return outputs, None
        means, raw = tf.split(outputs, 2, axis=-1)
        low, high = _LOG_VARIANCE_RANGE
        # Smooth, so that a variance at a bound can come back. An output of 0 lies near the top.
        return means, low + (high - low) * tf.sigmoid(raw + 2.0)

    def _row_losses(self, rows: tf.Tensor, is_held_out: bool = False) -> tf.Tensor:
        """[M, B], from scaled rows [M, B, I + T] or [B, I + T]."""
        inputs, targets = tf.split(rows, self._widths, axis=-1)
        means, log_variances = self._split(self.network(inputs))
        if self._loss == "logistic":
            terms = tf.nn.sigmoid_cross_entropy_with_logits(targets, means)
        elif log_variances is not None:
            score = losses.gaussian_crps if is_held_out else losses.gaussian_loss
            terms = score(means - targets, log_variances)
        else:
            terms = tf.square(means - targets)
        return tf.reshape(tf.reduce_sum(terms, axis=-1), [self._members, -1])

    def _job(self, x: Tensors) -> Tensors:
        def update(index: tf.Tensor, loss_sum: tf.Tensor) -> tf.Tensor:
            rows = tf.gather(x["batches"], index % tf.shape(x["batches"])[0])

            def loss_of() -> tf.Tensor:
                loss = losses.weighted_mean(self._row_losses(rows), x["weights"])
                return loss + self.network.regularisation()

            loss, gradients = gradients_of(loss_of, self._adam.weights)
            self._adam.apply(gradients, x["rate"])
            return loss_sum + loss / self._members

        return {"loss_sum": repeat(x["count"], update, tf.constant(0.0))[1]}

    @functools.cached_property
    def _descend(self) -> CompiledCall:
        kinds: Mapping[str, Any] = {
            "batches": (tf.float32, [None, self._members, None, sum(self._widths)]),
            "weights": (tf.float32, [None]),
            "count": (tf.int32, []),
            "rate": (tf.float32, []),
        }
        with self._workspace.active():
            return CompiledCall(self._job, placeholders(kinds), self.fitting.xla)

    @functools.cached_property
    def _held_out_errors(self) -> GraphCall:
        """Gives each member's error, and then the weights."""
        with self._workspace.active():
            rows = rows_placeholder(sum(self._widths), "held_out")
            errors = tf.reduce_mean(self._row_losses(rows, is_held_out=True), axis=1)
            return GraphCall([rows], [errors, *map(tf.identity, self.network.variables)])


class _BestWeights:
    """For each member, the weights that gave its lowest held-out error."""

    def __init__(self, members: int) -> None:
        self.errors = np.full(members, np.inf)
        self.weights: list[np.ndarray] = []
        self.stale_rounds = 0

    def offer(self, errors: np.ndarray, *weights: np.ndarray) -> None:
        has_gained = (errors < (1 - _LEAST_GAIN) * self.errors).any()
        self.stale_rounds = 0 if has_gained else self.stale_rounds + 1
        is_better = errors < self.errors
        self.errors = np.where(is_better, errors, self.errors)
        by_member = is_better[:, None, None] if len(errors) > 1 else is_better[0]
        pairs = zip(weights, self.weights or weights, strict=True)
        self.weights = [np.where(by_member, new, old) for new, old in pairs]


def standard_scale(rows: np.ndarray, is_target: bool = False) -> MeanAndScale:
    """The mean and deviation of `rows`. A constant input gets a deviation of 1.

    A constant target keeps 0, and so is predicted exactly.
    """
    scaler = StandardScaler(rows.shape[1], epsilon=0.0)
    scaler.set_param(rows.mean(axis=0), rows.var(axis=0))
    return rows.mean(axis=0), rows.std(axis=0) if is_target else scaler.divisor


def _lowest_hashes(rows: np.ndarray, count: int) -> np.ndarray:
    """Marks `count` rows by their content, so that a later fit holds out the same ones again."""
    words = np.ascontiguousarray(rows, np.float32).view(np.uint32).astype(np.uint64)
    hashes = np.zeros(len(rows), np.uint64)
    for column in words.T:
        hashes = (hashes ^ column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    marks = np.zeros(len(rows), bool)
    marks[np.argsort(hashes, kind="stable")[:count]] = True
    return marks
