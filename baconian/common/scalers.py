"""Scalers for batches of shape (n, dims)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from baconian.common.error import NonFiniteError, ShapeNotCompatibleError, WrongValueRangeError
from baconian.common.precision import FLOAT64_SPREAD, LARGE
from baconian.common.state import Attributes, Parts, Role, Stateful


class DataScaler(Stateful):
    """The base of the scalers. Only the running ones learn from `update_scaler`."""

    def __init__(self, dims: int) -> None:
        self.data_dims = dims

    def process(self, data: ArrayLike) -> np.ndarray:
        raise NotImplementedError

    def inverse_process(self, data: ArrayLike) -> np.ndarray:
        raise NotImplementedError

    def update_scaler(self, data: ArrayLike) -> None:
        pass

    def mean_and_divisor(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows [1, dims] such that `process` is (x - mean) / divisor, if it is such a map."""
        return _affine_form(self.process, self.data_dims)

    def constructor_arguments(self) -> dict[str, Any]:
        """What builds a scaler that can take this one's state."""
        options = {name: vars(self).get(f"_{name}") for name in ("epsilon", "memory")}
        return {"dims": self.data_dims, **{k: v for k, v in options.items() if v is not None}}

    def _checked(self, data: ArrayLike) -> np.ndarray:
        array = np.asarray(data, np.float64)
        if array.ndim not in (1, 2) or array.shape[-1] != self.data_dims:
            raise ShapeNotCompatibleError(
                f"The scaler takes rows of {self.data_dims} numbers, not shape {array.shape}."
            )
        return array

    def _finite_rows(self, data: ArrayLike) -> np.ndarray:
        rows = np.atleast_2d(self._checked(data))
        if not np.isfinite(rows).all():
            raise NonFiniteError("A scaler cannot learn from NaN or infinite values.")
        return rows

    def _vector(self, value: ArrayLike | None, default: ArrayLike) -> np.ndarray:
        vector = np.array(default if value is None else value, np.float64)
        if vector.shape not in ((), (self.data_dims,)):
            raise ShapeNotCompatibleError(
                f"The scaler needs {self.data_dims} numbers here, not shape {vector.shape}."
            )
        return np.broadcast_to(vector, self.data_dims).copy()


def _affine_form(process: Callable[[np.ndarray], np.ndarray], dims: int) -> tuple[Any, Any]:
    at_zero, at_one = process(np.zeros((1, dims))), process(np.ones((1, dims)))
    return at_zero / (at_zero - at_one), 1 / (at_one - at_zero)


class IdenticalDataScaler(DataScaler):
    """Changes nothing."""

    def process(self, data: ArrayLike) -> np.ndarray:
        return self._checked(data)

    def inverse_process(self, data: ArrayLike) -> np.ndarray:
        return self._checked(data)


class MinMaxScaler(DataScaler):
    """Maps [min, max], at first [0, 1], onto `desired_range`."""

    def __init__(self, dims: int, desired_range: Any = None) -> None:
        super().__init__(dims)
        self._min, self._max = np.zeros(dims), np.ones(dims)
        self._desired_range = np.stack([self._min, self._max])
        self.set_param(desired_range=desired_range)

    def process(self, data: ArrayLike) -> np.ndarray:
        low, high = self._desired_range
        width = np.where(self._max > self._min, self._max - self._min, 1.0)
        return low + (self._checked(data) - self._min) / width * (high - low)

    def inverse_process(self, data: ArrayLike) -> np.ndarray:
        low, high = self._desired_range
        fraction = (self._checked(data) - low) / (high - low)
        if (np.abs(fraction - 0.5) > 0.5 + 1e-6).any():
            raise WrongValueRangeError(f"Some values lie outside the range {low} to {high}.")
        return self._min + fraction * (self._max - self._min)

    def get_param(self) -> dict[str, np.ndarray]:
        return {"min": self._min, "max": self._max, "desired_range": self._desired_range}

    def set_param(self, min: Any = None, max: Any = None, desired_range: Any = None) -> None:
        self._min, self._max = self._vector(min, self._min), self._vector(max, self._max)
        if desired_range is not None:
            low, high = desired_range
            self._desired_range = np.stack([self._vector(low, 0.0), self._vector(high, 1.0)])

    def declare_state(self) -> Parts:
        return {"range": Attributes(self, Role.MODEL, "_min", "_max", "_desired_range")}


class BatchMinMaxScaler(MinMaxScaler):
    """Fits itself afresh to each batch that it processes."""

    def process(self, data: ArrayLike) -> np.ndarray:
        rows = self._finite_rows(data)
        self.set_param(rows.min(axis=0), rows.max(axis=0))
        return super().process(data)

    def mean_and_divisor(self) -> tuple[np.ndarray, np.ndarray]:
        return _affine_form(super().process, self.data_dims)


class RunningMinMaxScaler(MinMaxScaler):
    """Widens its range to cover everything that it has seen."""

    def __init__(
        self,
        dims: int,
        desired_range: Any = None,
        init_data: ArrayLike | None = None,
        init_min: ArrayLike | None = None,
        init_max: ArrayLike | None = None,
    ) -> None:
        super().__init__(dims, desired_range)
        self.set_param(init_min, init_max)
        self._is_fitted = init_min is not None or init_max is not None
        if init_data is not None:
            self.update_scaler(init_data)

    def update_scaler(self, data: ArrayLike) -> None:
        rows = self._finite_rows(data)
        if self._is_fitted:
            rows = np.vstack([rows, self._min, self._max])
        if len(rows):
            self.set_param(rows.min(axis=0), rows.max(axis=0))
            self._is_fitted = True

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "seen": Attributes(self, Role.MODEL, "_is_fitted")}


class StandardScaler(DataScaler):
    """(x - mean) / (deviation + epsilon), at first with mean 0 and variance 1.

    Where that divisor vanishes, as for a constant feature with epsilon 0, it is 1.
    """

    _role = Role.MODEL

    def __init__(self, dims: int, *, epsilon: float = 0.01) -> None:
        super().__init__(dims)
        self._epsilon = epsilon
        self._mean, self._var = np.zeros(dims), np.ones(dims)
        self.wide_columns: list[int] = []  # Their small spread about a large mean is no rounding.
        self._cached_for: tuple[Any, Any] = (None, None)

    @property
    def divisor(self) -> np.ndarray:
        divisor, size = np.sqrt(self._var) + self._epsilon, np.abs(self._mean)
        rounding, wide = 1e-7 * size, np.array(self.wide_columns, int)
        large = wide[size[wide] >= LARGE]
        rounding[large] = FLOAT64_SPREAD * size[large]
        return np.where(divisor > rounding, divisor, 1.0)

    def process(self, data: ArrayLike) -> np.ndarray:
        array = self._checked(data)
        return self.process_rows(array).reshape(array.shape)

    def process_rows(self, rows: np.ndarray) -> np.ndarray:
        """`process` for rows whose shape is known to be right. It runs on every step."""
        mean, divisor = self.mean_and_divisor()
        centred = rows - mean
        centred /= divisor
        return centred

    def mean_and_divisor(self) -> tuple[np.ndarray, np.ndarray]:
        """Both as rows [1, dims], since NumPy is quickest on operands of one shape."""
        mean, var = self._cached_for
        if mean is not self._mean or var is not self._var:
            self._cached_for = (self._mean, self._var)
            self._cached = (self._mean[None], self.divisor[None])
        return self._cached

    def inverse_process(self, data: ArrayLike) -> np.ndarray:
        return self._checked(data) * self.divisor + self._mean

    def get_param(self) -> dict[str, np.ndarray]:
        return {"mean": self._mean.copy(), "var": self._var.copy()}

    def set_param(self, mean: ArrayLike | None = None, var: ArrayLike | None = None) -> None:
        self._mean, self._var = self._vector(mean, self._mean), self._vector(var, self._var)

    def declare_state(self) -> Parts:
        added: dict[str, Any] = {"wide_columns": []}
        return {"moments": Attributes(self, self._role, "_mean", "_var", added=added)}


class BatchStandardScaler(StandardScaler):
    """Fits itself afresh to each batch that it processes."""

    def process(self, data: ArrayLike) -> np.ndarray:
        rows = self._finite_rows(data)
        self.set_param(rows.mean(axis=0), rows.var(axis=0))
        return super().process(data)


class RunningStandardScaler(StandardScaler):
    """Keeps the mean and population variance of everything that it has seen.

    Given a `memory`, older rows fade, so that the moments are those of about that many.
    """

    def __init__(
        self,
        dims: int,
        init_data: ArrayLike | None = None,
        init_mean: ArrayLike | None = None,
        init_var: ArrayLike | None = None,
        init_mean_var_data_count: int | None = None,
        *,
        epsilon: float = 0.01,
        memory: int | None = None,
        role: Role = Role.MODEL,
    ) -> None:
        super().__init__(dims, epsilon=epsilon)
        self._memory, self._role = memory, role
        self.set_param(init_mean, init_var)
        self.data_count = int(init_mean_var_data_count or 0)
        if init_data is not None:
            self.update_scaler(init_data)

    def update_scaler(self, data: ArrayLike) -> None:
        rows = self._finite_rows(data)
        if len(rows):
            self.add_moments(len(rows), rows.mean(axis=0), rows.var(axis=0))

    def add_moments(self, count: int, mean: np.ndarray, variance: np.ndarray) -> None:
        """Learns from `count` rows, of which only these moments are known."""
        if not count:
            return
        # Merging centred moments (Chan et al.) stays exact where a sum of squares would cancel.
        self.data_count += count
        share = min(count / min(self.data_count, self._memory or self.data_count), 1.0)
        shift = mean - self._mean
        within = (1 - share) * self._var + share * variance
        self.set_param(self._mean + share * shift, within + share * (1 - share) * shift**2)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "seen": Attributes(self, self._role, "data_count")}
