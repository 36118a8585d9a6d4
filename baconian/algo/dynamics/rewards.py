"""Reward and cost functions."""

from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.step_func import StepFunc, StepFunction
from baconian.common.error import ShapeNotCompatibleError, WrongTypeError
from baconian.common.samples import Samples
from baconian.common.seeding import Seeded
from baconian.common.state import Parts
from baconian.core.env import EnvSpec
from baconian.core.scope import current_scope


class RewardFunc(StepFunc):
    """`f(state=, action=, new_state=)` gives a step's reward, by `reward` unless overridden."""

    _KIND = "reward"

    def __init__(self, name: str = "reward_func", *, reward: StepFunction | None = None) -> None:
        super().__init__(name, reward)


class CostFunc(RewardFunc):
    """A function to be made small. Where a reward is needed, it counts as a negative one."""

    def __init__(self, name: str = "reward_func", *, cost: StepFunction | None = None) -> None:
        if isinstance(cost, str | gymnasium.Env):
            raise WrongTypeError("For a task's cost, wrap its reward in RewardFuncCostWrapper.")
        super().__init__(name, reward=cost)


class RewardFuncCostWrapper(CostFunc):
    """Minus `reward_func`."""

    def __init__(self, reward_func: RewardFunc, name: str = "reward_func") -> None:
        super().__init__(name)
        self.reward_func, self.learns = reward_func, reward_func.learns
        self.bytes_per_row = reward_func.bytes_per_row

    def __call__(self, state: Any, action: Any, new_state: Any, **kwargs: Any) -> Any:
        return -self.reward_func(state=state, action=action, new_state=new_state)

    def in_graph(self, *step: tf.Tensor, env_spec: EnvSpec | None = None) -> tf.Tensor:
        return -self.reward_func.in_graph(*step, env_spec=env_spec)

    def check_fits(self, env_spec: EnvSpec) -> None:
        self.reward_func.check_fits(env_spec)

    @property
    def is_untrained(self) -> bool:
        return self.reward_func.is_untrained

    def init(self) -> None:
        self.reward_func.init()

    def make_ready(self) -> None:
        self.reward_func.make_ready()

    def train(self, batch_data: Samples, train_iter: int) -> dict[str, float]:
        return self.reward_func.train(batch_data, train_iter)

    def declare_state(self) -> Parts:
        return self.reward_func.declare_state()


class QuadraticCostFunc(CostFunc):
    """zᵀ C z / 2 + zᵀ c, for z = [state; action]."""

    def __init__(self, C: Any, c: Any, name: str = "reward_func") -> None:
        super().__init__(name)
        self._C, self._c = np.array(C, float), np.array(c, float)
        self._C.flags.writeable = self._c.flags.writeable = False  # Graphs hold copies.
        if self.c.ndim != 1 or self.C.shape != 2 * self.c.shape:
            raise ShapeNotCompatibleError(
                f"C must be [D, D] and c [D], not {self.C.shape} and {self.c.shape}."
            )

    @property
    def C(self) -> np.ndarray:
        return self._C

    @property
    def c(self) -> np.ndarray:
        return self._c

    def batch(self, states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
        both = tf.concat([states, actions], axis=1)
        return tf.reduce_sum((0.5 * both @ self.C.astype("f") + self.c.astype("f")) * both, axis=1)

    def check_fits(self, env_spec: EnvSpec) -> None:
        if len(self.c) != (width := env_spec.flat_obs_dim + env_spec.action_space.number_count):
            raise ShapeNotCompatibleError(
                f"The cost is of {len(self.c)} numbers, and a state and an action have {width}."
            )


class PendulumRewardFunc(RewardFunc):
    """Pendulum's own reward, from the state and the action."""

    def __init__(self, name: str = "pendulum_reward_func") -> None:
        super().__init__(name, reward="Pendulum-v1")


class RandomRewardFunc(Seeded, RewardFunc):
    """Uniform in [0, 1)."""

    def __init__(self, name: str = "random_reward_func") -> None:
        super().__init__(name)
        self.seed(current_scope().next_seed("random rewards"))

    def __call__(
        self, state: Any = None, action: Any = None, new_state: Any = None, **_: Any
    ) -> Any:
        return self.rng.random()
