"""Strategies that pick an agent's actions in training."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.schedulers import ConstantScheduler, Scheduler
from baconian.common.seeding import Seeded
from baconian.common.spaces import Space, from_gymnasium
from baconian.core.parameters import Parameters


def epsilon_greedy(
    greedy: Callable[[], np.ndarray],
    space: Space,
    count: int,
    epsilon: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """`count` packed actions, each random with probability `epsilon`, else from `greedy()`."""
    is_random = [draw < epsilon for draw in rng.random(count).tolist()]
    random_count = sum(is_random)
    if random_count == count:
        return space.sample_batch(count, rng)
    actions = greedy()
    if random_count:
        actions[is_random] = space.sample_batch(random_count, rng)
    return actions


class ExplorationStrategy(Seeded):
    """The base of an agent's `exploration_strategy`."""

    parameters: Any = None

    def predict(self, **kwargs: Any) -> Any:
        """The action for `obs`, perhaps that of `algo`; with `batch_flag`, those for a batch."""
        raise NotImplementedError


class EpsilonGreedy(ExplorationStrategy):
    """A random action with probability `init_random_prob`, or that of `prob_scheduler`."""

    @typechecked
    def __init__(
        self,
        action_space: gymnasium.Space[Any],
        init_random_prob: float,
        prob_scheduler: Scheduler | None = None,
    ) -> None:
        if not 0 <= init_random_prob <= 1:
            raise InappropriateParameterSetting(
                f"init_random_prob must be from 0 to 1, not {init_random_prob}."
            )
        self.action_space = from_gymnasium(action_space)
        scheduler = prob_scheduler or ConstantScheduler(init_random_prob)
        self.parameters = Parameters({"random_prob_func": scheduler.value}, name="epsilon_greedy")

    def predict(self, **kwargs: Any) -> Any:
        algo, space = kwargs.pop("algo"), self.action_space
        is_batch = kwargs.get("batch_flag", False)
        actions = epsilon_greedy(
            lambda: space.as_batch(algo.predict(**kwargs))[0].copy(),
            space,
            len(kwargs["obs"]) if is_batch else 1,
            self.parameters("random_prob_func")(),
            self.rng,
        )
        return actions if is_batch else space.unpack(actions[0])
