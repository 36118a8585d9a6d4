"""Baconian 0.2's functions of spaces and arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal
import scipy.special

from baconian.common.spaces import Discrete, from_gymnasium
from baconian.core.env import EnvSpec


def make_batch(v: Any, original_shape: Sequence[int]) -> np.ndarray:
    return np.reshape(v, (-1, *original_shape))


def flat_dim(space: Any) -> int:
    return from_gymnasium(space).flat_dim


def flatten(space: Any, obs: Any, one_hot_for_discrete: bool = False) -> Any:
    space = from_gymnasium(space)
    return space.flatten(obs) if one_hot_for_discrete else EnvSpec.flat(space, obs)


def flatten_n(space: Any, obs: Any) -> np.ndarray:
    return from_gymnasium(space).flatten_n(obs)


def unflatten(space: Any, obs: Any) -> Any:
    return from_gymnasium(space).unflatten(obs)


def unflatten_n(space: Any, obs: Any) -> np.ndarray:
    return from_gymnasium(space).unflatten_n(obs)


def to_onehot(ind: int, dim: int) -> np.ndarray:
    return Discrete(dim).flatten(ind)


def to_onehot_n(inds: Any, dim: int) -> np.ndarray:
    return Discrete(dim).flatten_n(inds)


def from_onehot(v: Any) -> int:
    return int(np.argmax(v))


def from_onehot_n(v: Any) -> np.ndarray:
    return np.argmax(v, axis=1) if len(v) else np.zeros(0, int)


def softmax(x: Any) -> np.ndarray:
    return scipy.special.softmax(x, axis=-1)


def discount_cumsum(x: Any, discount: float) -> np.ndarray:
    """For each row, the discounted sum of it and those after it."""
    return scipy.signal.lfilter([1], [1, -float(discount)], np.asarray(x)[::-1], axis=0)[::-1]


def discount_return(x: Any, discount: float) -> Any:
    return discount_cumsum(x, discount)[0] if len(x) else 0.0
