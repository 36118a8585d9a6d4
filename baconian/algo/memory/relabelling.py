"""Stored steps as they would have been with another goal."""

import warnings

import numpy as np

from baconian.algo.memory.buffer import BaseReplayBuffer
from baconian.algo.memory.frames import Frames
from baconian.algo.memory.goal_function import GoalFunction
from baconian.common.error import InappropriateParameterSetting
from baconian.common.images import has_images
from baconian.common.spaces import Dict
from baconian.envs.goals import ACHIEVED, DESIRED, GoalFunctions

_MOST_DISAGREEING = 0.1  # Rounding, or a goal that moves, may explain a few.


class Relabelling:
    """Changes rows of `buffer`, whose states are observations of `space`.

    If their rewards have `bonuses` in them, those stay.
    """

    def __init__(
        self,
        functions: GoalFunctions,
        space: Dict,
        buffer: BaseReplayBuffer,
        frames: Frames | None,
        bonuses: bool,
    ) -> None:
        parts = space.named_parts()
        self._goal_space = goal = parts[ACHIEVED]
        if goal.layout != parts[DESIRED].layout:
            raise InappropriateParameterSetting(
                f"{ACHIEVED} is {goal}, and cannot stand in for {DESIRED}, {parts[DESIRED]}."
            )
        self._buffer, self._bonuses, self._is_compared = buffer, bonuses, bonuses
        self._frames = frames if has_images(goal) else None
        widths = [leaf.number_count for leaf in space.leaves]
        self._stored = _columns(space, widths if frames is None else frames.widths)
        self._expanded = _columns(space, widths)
        self._reward = GoalFunction(functions.compute_reward, "compute_reward", goal)
        self._ends = None
        try:
            if functions.compute_terminated is not None:
                self._ends = GoalFunction(functions.compute_terminated, "compute_terminated", goal)
        except InappropriateParameterSetting as error:
            if not isinstance(error.__cause__, NotImplementedError):  # as a base class leaves it
                raise

    def __call__(self, rows: np.ndarray, later_rows: np.ndarray) -> np.ndarray:
        """`rows`, each with the goal that its match in `later_rows` achieved."""
        rows, origin, split = rows.copy(), self._buffer.origin, self._buffer.layout.split
        steps, later = split(rows), origin.added(split(later_rows).new_states)
        achieved = self._goals(origin.added(steps.new_states), ACHIEVED)
        old, new = self._goals(origin.added(steps.states), DESIRED), self._goals(later, ACHIEVED)
        if not self._is_compared:
            self._compare(steps.rewards, self._reward(achieved, old))
        bonuses = steps.rewards - self._reward(achieved, old) if self._bonuses else 0.0
        steps.rewards[:] = self._reward(achieved, new) + bonuses
        if self._ends is not None:
            ended = steps.sequels > 0
            if ended.any():  # An end that the old goal did not bring about, a fall say, stays.
                ended[ended] = self._ends(achieved[ended], old[ended]) == 0
            steps.sequels[:] = ended | (self._ends(achieved, new) != 0)
        desired = self._stored[DESIRED]
        moved = later.copy()
        moved[:, desired] = later[:, self._stored[ACHIEVED]]
        goals = origin.subtracted(moved)[:, desired]
        steps.states[:, desired] = steps.new_states[:, desired] = goals
        return rows

    def aimed_where_they_are(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whole observations' `numbers` with the achieved goal as the desired, and what it pays."""
        aimed = numbers.copy()
        aimed[:, self._expanded[DESIRED]] = achieved = numbers[:, self._expanded[ACHIEVED]]
        goals = self._goal_space.from_numbers(achieved)
        return aimed, self._reward(goals, goals)

    def _goals(self, states: np.ndarray, key: str) -> np.ndarray:
        if self._frames is None:
            return self._goal_space.from_numbers(states[:, self._stored[key]])
        return self._goal_space.from_numbers(self._frames.expand(states)[:, self._expanded[key]])

    def _compare(self, paid: np.ndarray, computed: np.ndarray) -> None:
        """What a task's `step` does to a reward shows only in its steps."""
        self._is_compared = True
        differ = ~np.isclose(paid, computed, rtol=1e-3, atol=1e-3)
        if differ.mean() > _MOST_DISAGREEING:
            row = differ.argmax()
            warnings.warn(
                f"A step paid {paid[row]:.4g} where compute_reward gives {computed[row]:.4g}, so "
                "hindsight learns from other rewards than the task's. Make the two agree, or set "
                "hindsight_share to 0.",
                stacklevel=1,
            )


def _columns(space: Dict, widths: list[int]) -> dict[str, slice]:
    """Where each part lies, in rows in which the leaves take those `widths`."""
    columns, leaves = {}, 0
    for key, part in space.named_parts().items():
        start, leaves = sum(widths[:leaves]), leaves + len(part.leaves)
        columns[key] = slice(start, sum(widths[:leaves]))
    return columns
