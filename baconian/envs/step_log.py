"""The record of the steps that a vector has taken since it last handed them over."""

import numpy as np

from baconian.common.sample_data import MASK_SETS, TransitionData
from baconian.core.env import EnvSpec
from baconian.envs.outcomes import Outcomes, Shown


class StepLog:
    """Turn after turn, with the environments in order. It keeps the arrays that it is given."""

    def __init__(self, env_spec: EnvSpec) -> None:
        self._earlier, self._blocks = TransitionData(env_spec), list[dict[str, np.ndarray]]()
        self._needs_axis = env_spec.obs_shape != env_spec.obs_space.item_shape  # for `Discrete`

    def __len__(self) -> int:
        return len(self._earlier) + sum(len(block["reward_set"]) for block in self._blocks)

    @property
    def steps(self) -> TransitionData:
        """All of them, in the object that a checkpoint fills."""
        if self._blocks:
            self._earlier = self.take()
        return self._earlier

    def add(
        self,
        shown: Shown,
        actions: np.ndarray,
        outcomes: Outcomes,
        starts: np.ndarray,
        indices: np.ndarray,
        are_real: np.ndarray | None = None,
    ) -> None:
        states, new_states = shown.observations, outcomes.observations
        block = {
            "state_set": states[:, None] if self._needs_axis else states,
            "action_set": actions,
            "new_state_set": new_states[:, None] if self._needs_axis else new_states,
            "reward_set": outcomes.rewards,
            "done_set": outcomes.done,
            "truncated_set": outcomes.truncated,
            "start_set": starts,
            "env_index_set": indices,
        }
        if shown.masks is not None and outcomes.masks is not None:
            block.update(zip(MASK_SETS, (shown.masks, outcomes.masks), strict=True))
        if are_real is not None:
            block = {name: rows[are_real] for name, rows in block.items()}
        self._blocks.append(block)

    def take(self) -> TransitionData:
        steps = self._earlier.followed_by(self._blocks)
        self.clear()
        return steps

    def take_first(self, count: int) -> TransitionData:
        """Leaves the later ones."""
        steps = self.take()
        self._blocks.append(steps.take(slice(count, None)).as_dict())
        return steps.take(slice(count))

    def clear(self) -> None:
        self._blocks.clear()
        if len(self._earlier):
            self._earlier.reset()
