"""Noise to add to actions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from baconian.common.schedulers import Scheduler
from baconian.common.seeding import Seeded
from baconian.common.state import GrowingArrays, Parts, Role, Stateful


class ActionNoise(Seeded):
    """Each call gives the next draw. Given a `shape`, every entry of it has a draw of its own."""

    def __call__(self, shape: tuple[int, ...] | None = None) -> Any:
        raise NotImplementedError

    def reset(self, rows: Sequence[int] | None = None) -> None:
        """Forgets earlier draws, in these rows or in all."""


class NormalActionNoise(ActionNoise):
    """Independent Gaussian draws."""

    def __init__(self, mu: ArrayLike = 0.0, sigma: ArrayLike = 1.0) -> None:
        self.mu: Any = mu
        self.sigma: Any = sigma

    def __call__(self, shape: tuple[int, ...] | None = None) -> Any:
        return self.rng.normal(self.mu, self.sigma, shape)


class UniformNoise(ActionNoise):
    """Independent draws within half of `scale` from 0."""

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def __call__(self, shape: tuple[int, ...] | None = None) -> Any:
        return self.rng.uniform(-self.scale / 2, self.scale / 2, shape)


class OrnsteinUhlenbeckActionNoise(ActionNoise):
    """A walk from `x0` or 0, whose steps are theta (mu - x) dt + sigma sqrt(dt) N(0, 1)."""

    def __init__(
        self,
        mu: ArrayLike,
        sigma: ArrayLike,
        theta: float = 0.15,
        dt: float = 0.01,
        x0: ArrayLike | None = None,
    ) -> None:
        self.mu, self.sigma = np.asarray(mu, float), np.asarray(sigma, float)
        self.theta, self.dt, self.x0 = theta, dt, x0
        self._x = self._start(self.mu.shape)

    def __call__(self, shape: tuple[int, ...] | None = None) -> Any:
        if shape is not None and shape != self._x.shape:
            self._x = self._start(shape)
        kick = self.sigma * math.sqrt(self.dt) * self.rng.standard_normal(self._x.shape)
        self._x = np.asarray(self._x + self.theta * (self.mu - self._x) * self.dt + kick)
        return self._x.copy()[()]

    def reset(self, rows: Sequence[int] | None = None) -> None:
        start = self._start(self._x.shape)
        if rows is None or self._x.ndim < 2 or max(rows) >= len(start):
            self._x = start
        else:
            self._x[list(rows)] = start[list(rows)]

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "walk": GrowingArrays(self, Role.PROGRESS, "_x")}

    def _start(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.full(shape, 0.0 if self.x0 is None else self.x0, float)


class OUNoise(OrnsteinUhlenbeckActionNoise):
    """That walk as one number, with mu 0 and dt 1. It starts at `init_state`, and resets to 0."""

    def __init__(self, theta: float = 0.05, sigma: float = 0.25, init_state: float = 0.0) -> None:
        super().__init__(0.0, sigma, theta, dt=1.0)
        self._x = np.array(init_state, float)


class AgentActionNoiseWrapper(Stateful):
    """An agent's `noise_adder`: the weighted sum of an action and a draw of `noise`."""

    def __init__(
        self,
        noise: ActionNoise,
        action_weight_scheduler: Scheduler,
        noise_weight_scheduler: Scheduler,
    ) -> None:
        self.noise = noise
        self.action_weight_scheduler = action_weight_scheduler
        self.noise_weight_scheduler = noise_weight_scheduler

    def __call__(self, action: ArrayLike) -> np.ndarray:
        actions = np.asarray(action)
        is_batch = actions.ndim > 1 and len(actions) > 1
        noise = self.noise(actions.shape) if is_batch else self.noise()
        action_weight = self.action_weight_scheduler.value()
        return action_weight * actions + self.noise_weight_scheduler.value() * noise

    def reset(self, rows: Sequence[int] | None = None) -> None:
        if rows is None:
            self.noise.reset()
        else:
            self.noise.reset(rows)

    def seed(self, seed: int) -> None:
        if isinstance(self.noise, Seeded):
            self.noise.seed(seed)

    def declare_state(self) -> Parts:
        return {"noise": self.noise} if isinstance(self.noise, Stateful) else {}
