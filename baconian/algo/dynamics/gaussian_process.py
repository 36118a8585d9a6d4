"""An exact Gaussian process for each entry of the change of state.

N is the number of points, B of queries, I of inputs and O of outputs. The algebra is in float64.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.model import LocalDynamicsModel, TrainableDynamicsModel
from baconian.algo.dynamics.regressor import standard_scale
from baconian.algo.dynamics.steps import StepRows
from baconian.common.checks import whole_number
from baconian.common.samples import Samples
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.tf import draws
from baconian.tf.calls import GraphCall
from baconian.tf.optimizers import gradients_of
from baconian.tf.variables import assign, get_variable

_LENGTH_PRIOR, _VARIANCE_PRIOR = (1.0, 10.0), (1.5, 2.0)  # Gamma's shape and scale
_LOG_RANGE, _LOG_NOISE_RANGE = (-7.0, 7.0), (np.log(1e-6), 2.0)
_FIRST_NOISE = 0.01
_FEWEST_STEPS = 3
_MOST_ITERATIONS = 100


class GaussianProcessDynamicsModel(LocalDynamicsModel, TrainableDynamicsModel):
    """An RBF kernel with a length scale for each input, on standardised data.

    A fit costs the cube of the points, so it takes `max_points` steps, evenly spread over the data.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        batch_data: Samples | None = None,
        init_state: Any = None,
        name_scope: str = "gp_dynamics_model",
        name: str = "gp_dynamics_model",
        *,
        max_points: int = 200,
    ) -> None:
        super().__init__(env_spec, None, init_state, name)
        self.name_scope, self._data = name_scope, batch_data
        self._capacity = size = whole_number("max_points", max_points, minimum=_FEWEST_STEPS)
        inputs, outputs = self._input_width, env_spec.flat_obs_dim
        first_values = {
            "log_hypers": np.tile(np.log([1.0] * (inputs + 1) + [_FIRST_NOISE]), (outputs, 1)),
            "input_scale": np.array([np.zeros(inputs), np.ones(inputs)]),
            "target_scale": np.array([np.zeros(outputs), np.ones(outputs)]),
            "points": np.zeros((size, inputs)),
            "weights": np.zeros((outputs, size, 1)),
            "whiteners": np.zeros((outputs, size, size)),
        }
        with self.workspace.active(), tf.compat.v1.variable_scope(name_scope):
            self._fitted = {key: get_variable(key, v, False) for key, v in first_values.items()}
            self._build_algebra(inputs, outputs)
        self.parameters.set_tf_var_list(list(self._fitted.values()))

    @property
    def hyperparameters(self) -> dict[str, np.ndarray]:
        """In standardised units: `length_scales` [O, I], `variance` [O] and `noise` [O]."""
        values = np.exp(self.workspace.session.run(self._fitted["log_hypers"]))
        return {"length_scales": values[:, :-2], "variance": values[:, -2], "noise": values[:, -1]}

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self._clipped(self._posterior(states, actions)[0])

    def sample(self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        means, variances = self._posterior(states, actions)
        return self._clipped(
            means + tf.sqrt(variances) * draws.planning_normal(tf.shape(means), key)
        )

    def predict_with_variance(self, states: Any, actions: Any) -> tuple[np.ndarray, np.ndarray]:
        """The next states' means and variances, noise included, both [B, O]."""
        means, variances = self._posterior_call(*self._as_rows(states, actions))
        return means, variances

    @record_return_decorator(which_recorder="self")
    def train(
        self, restart: int = 1, batch_data: Samples | None = None, **_: Any
    ) -> dict[str, float]:
        """Fits by L-BFGS, from the present hyperparameters and from `restart` - 1 random ones."""
        if isinstance(restart, Samples):  # The other models take their data first.
            restart, batch_data = 1, restart
        data = self._data if batch_data is None else batch_data
        steps = StepRows.to_fit(data, self.env_spec, self.name, _FEWEST_STEPS)  # type: ignore[arg-type]
        self._data = data
        count = min(len(steps.states), self._capacity)
        chosen = np.linspace(0, len(steps.states) - 1, count).round().astype(int)
        inputs, changes = steps.inputs[chosen], steps.changes[chosen]
        scales = standard_scale(inputs), standard_scale(changes, is_target=True)
        points = (inputs - scales[0][0]) / scales[0][1]
        targets = (changes - scales[1][0]) / np.where(scales[1][1], scales[1][1], 1)

        present = self.workspace.session.run(self._fitted["log_hypers"])
        others = self._draws.rng.normal(
            size=(whole_number("restart", restart, 1) - 1, *present.shape)
        )
        fits = [self._optimised(start, points, targets) for start in (present, *(present + others))]
        best = min(fits, key=lambda fit: fit.fun)
        log_hypers = best.x.reshape(present.shape)
        weights, whiteners = self._solve(log_hypers, points, targets)
        spare = (0, self._capacity - count)  # Zero weights keep the padding out of predictions.
        padded = (
            np.pad(points, [spare, (0, 0)]),
            np.pad(weights, [(0, 0), spare, (0, 0)]),
            np.pad(whiteners, [(0, 0), spare, spare]),
        )
        values = [log_hypers, *map(np.array, scales), *padded]
        assign(self.workspace.session, list(self._fitted.values()), values)
        return {"average_loss": best.fun / count}

    def constructor_arguments(self) -> dict[str, Any]:
        return super().constructor_arguments() | {"batch_data": None}  # The variables hold it.

    def make_copy(self, **kwargs: Any) -> Any:
        name = kwargs.pop("name", f"{self.name}_copy")
        return super().make_copy(
            **{"name": name, "name_scope": name, "batch_data": self._data, **kwargs}
        )

    def _state_transit(self, state: np.ndarray, action: Any, **kwargs: Any) -> Any:
        if not kwargs.get("required_var"):
            return super()._state_transit(state, action)
        means, variances = self.predict_with_variance(np.reshape(state, self._box.shape), action)
        return means[0], variances[0]

    def _optimised(self, start: np.ndarray, points: np.ndarray, targets: np.ndarray) -> Any:
        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._objective(flat.reshape(start.shape), points, targets)
            return float(loss), gradient.ravel()

        bounds = ([_LOG_RANGE] * (start.shape[1] - 1) + [_LOG_NOISE_RANGE]) * len(start)
        options = {"maxiter": _MOST_ITERATIONS}
        import scipy.optimize  # It would add a fifth of a second to the start of every run.

        return scipy.optimize.minimize(
            objective, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )

    def _posterior(self, states: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        fitted = self._fitted
        (input_mean, divisor), (mean, scale) = (
            tf.unstack(fitted[key]) for key in ("input_scale", "target_scale")
        )
        queries = (tf.cast(self._inputs(states, actions), tf.float64) - input_mean) / divisor
        cross = _kernel(fitted["log_hypers"], queries, fitted["points"])  # [O, B, N]
        changes = mean + scale * tf.transpose(tf.matmul(cross, fitted["weights"])[..., 0])
        explained = tf.reduce_sum(tf.matmul(cross, fitted["whiteners"], transpose_b=True) ** 2, 2)
        total = tf.reduce_sum(tf.exp(fitted["log_hypers"][:, -2:]), axis=1)
        variances = scale**2 * tf.nn.relu(total - tf.transpose(explained))
        return states + tf.cast(changes, tf.float32), tf.cast(variances, tf.float32)

    def _build_algebra(self, inputs: int, outputs: int) -> None:
        shapes = ([outputs, inputs + 2], [None, inputs], [None, outputs])
        fed = log_hypers, points, targets = [
            tf.compat.v1.placeholder(tf.float64, s) for s in shapes
        ]
        columns = tf.transpose(targets)[..., None]  # [O, N, 1]
        identity = tf.eye(tf.shape(points)[0], batch_shape=[outputs], dtype=tf.float64)

        def loss_of() -> tuple[tf.Tensor, tf.Tensor]:
            noise = tf.exp(log_hypers[:, -1, None, None]) * identity
            root = tf.linalg.cholesky(_kernel(log_hypers, points, points) + noise)
            misfit = 0.5 * tf.reduce_sum(tf.linalg.triangular_solve(root, columns) ** 2)
            complexity = tf.reduce_sum(tf.math.log(tf.linalg.diag_part(root)))
            prior = _log_gamma(log_hypers[:, :-2], *_LENGTH_PRIOR)
            return misfit + complexity - prior - _log_gamma(
                log_hypers[:, -2], *_VARIANCE_PRIOR
            ), root

        (loss, root), (gradient,) = gradients_of(loss_of, [log_hypers])
        self._objective = GraphCall(fed, [loss, gradient])
        solved = [
            tf.linalg.cholesky_solve(root, columns),
            tf.linalg.triangular_solve(root, identity),
        ]
        self._solve = GraphCall(fed, solved)
        queries = self.input_placeholders()
        self._posterior_call = GraphCall(queries, self._posterior(*queries))


def _kernel(log_hypers: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """[O, len(first), len(second)]. A row of `log_hypers` is the lengths, variance and noise."""
    first, second = (rows * tf.exp(-log_hypers[:, None, :-2]) for rows in (first, second))
    norms = tf.reduce_sum(first**2, 2)[:, :, None] + tf.reduce_sum(second**2, 2)[:, None, :]
    distances = norms - 2 * tf.matmul(first, second, transpose_b=True)
    return tf.exp(log_hypers[:, -2, None, None] - 0.5 * distances)


def _log_gamma(logarithms: tf.Tensor, shape: float, scale: float) -> tf.Tensor:
    """The summed log-density of the values that have these logarithms, less the constant."""
    return tf.reduce_sum((shape - 1) * logarithms - tf.exp(logarithms) / scale)
