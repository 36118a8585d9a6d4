"""A task's function of two goals, called for many pairs at once."""

import contextlib
from collections.abc import Callable

import numpy as np

from baconian.common.checks import all_finite
from baconian.common.error import InappropriateParameterSetting, NonFiniteError
from baconian.common.spaces import Space
from baconian.envs.goals import OfGoals


class GoalFunction:
    """Gives `function` whole batches if a trial shows that it takes them, or else single goals.

    No `info` is stored, so it gets empty ones.
    """

    def __init__(self, function: OfGoals, name: str, space: Space) -> None:
        self._function, self._name, self._space = function, name, space
        self._call = self._way_that_works()

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """A number for each pair of packed goals."""
        values = self._call(achieved, desired)
        if not all_finite(values):
            raise NonFiniteError(f"{self._name} gave NaN or infinity for a goal in hindsight.")
        return values

    def _at_once(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        space, count = self._space, len(achieved)
        goals = (space.join_leaves(iter(space.split_leaves(x.copy()))) for x in (achieved, desired))
        infos = np.full(count, {})
        return self._one_each(self._function(next(goals), next(goals), infos), count)

    def _one_by_one(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        unpack, pairs = self._space.unpack, zip(achieved.copy(), desired.copy(), strict=True)
        values = [self._function(unpack(one), unpack(other), {}) for one, other in pairs]
        return self._one_each(values, len(achieved))

    def _one_each(self, result: object, count: int) -> np.ndarray:
        values = np.asarray(result)
        if values.size != count or values.dtype.kind not in "biuf":
            raise InappropriateParameterSetting(
                f"{self._name} must give one number for a pair of goals. For {count} pairs, it "
                f"gave {values.dtype} of shape {values.shape}."
            )
        return values.reshape(count).astype(float)

    def _way_that_works(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        # A count that is no axis of a goal, and some pairs that match, so that mix-ups show.
        axes = {size for leaf in self._space.leaves for size in leaf.item_shape}
        count, rng = min(set(range(5, 6 + len(axes))) - axes), np.random.default_rng(0)
        achieved, desired = (self._space.sample_batch(count, rng) for _ in range(2))
        desired[::2] = achieved[::2]
        together = None
        with contextlib.suppress(Exception):
            together = self._at_once(achieved, desired)
        try:
            apart = self._one_by_one(achieved, desired)
        except Exception as error:
            if together is not None:
                return self._at_once
            if isinstance(error, InappropriateParameterSetting):
                raise
            raise InappropriateParameterSetting(
                f"{self._name}(achieved_goal, desired_goal, info) must work from the goals alone, "
                f"with an empty info, and it raised {error!r}."
            ) from error
        agree = together is not None and np.allclose(together, apart, atol=1e-6, equal_nan=True)
        return self._at_once if agree else self._one_by_one
