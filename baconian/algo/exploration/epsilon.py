"""Strategies that pick an agent's actions in training."""

from typing import Any

import gymnasium

from baconian.common.checks import typechecked
from baconian.common.choices import Choices
from baconian.common.error import InappropriateParameterSetting
from baconian.common.schedulers import ConstantScheduler, Scheduler
from baconian.common.seeding import Seeded
from baconian.common.spaces import from_gymnasium
from baconian.core.parameters import Parameters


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
        self._choices = Choices(self.action_space)
        scheduler = prob_scheduler or ConstantScheduler(init_random_prob)
        self.parameters = Parameters({"random_prob_func": scheduler.value}, name="epsilon_greedy")

    def predict(self, **kwargs: Any) -> Any:
        algo, space = kwargs.pop("algo"), self.action_space
        is_batch = kwargs.get("batch_flag", False)
        count, masks = len(kwargs["obs"]) if is_batch else 1, kwargs.get("action_mask")
        is_random = self.rng.random(count) < self.parameters("random_prob_func")()
        if masks is not None:
            masks = self._choices.masks_of(masks, count)[is_random]
        actions = (
            self._choices.sample(is_random.sum(), self.rng, masks) if is_random.any() else None
        )
        if not is_random.all():
            random, actions = actions, space.as_batch(algo.predict(**kwargs))[0].copy()
            if random is not None:
                actions[is_random] = random
        assert actions is not None
        return actions if is_batch else space.unpack(actions[0])
