"""Samples as the rows that models learn from."""

import json
from typing import NamedTuple, Self

import numpy as np

from baconian.common.error import (
    MemoryBufferLessThanBatchSizeError,
    ShapeNotCompatibleError,
    UnsupportedSpaceError,
    WrongTypeError,
)
from baconian.common.images import has_images
from baconian.common.precision import blurred, check_not_blurred
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples, separate_runs
from baconian.common.spaces import Box
from baconian.core.env import EnvSpec

__all__ = ["Samples", "StepRows", "box_observations"]

_TO_FLOAT_VECTORS = [
    "gymnasium.wrappers:FlattenObservation",
    {"gymnasium.wrappers:DtypeObservation": {"dtype": "float32"}},
]


def box_observations(env_spec: EnvSpec, user: str) -> Box:
    space = env_spec.obs_space
    if not isinstance(space, Box) or space.item_dtype.kind != "f":
        given = f"the images of {space}" if has_images(space) else space
        raise UnsupportedSpaceError(
            f"{user} needs observations that are vectors, in a floating-point Box, not {given}. "
            f"For other numbers, set wrappers={json.dumps(_TO_FLOAT_VECTORS)}. Or use tdmpc2 or a "
            "model-free algorithm."
        )
    return space


class StepRows(NamedTuple):
    """Flat rows in float64, each episode's in order. `continues` says if the next row follows."""

    states: np.ndarray
    actions: np.ndarray
    flat_actions: np.ndarray
    new_states: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    continues: np.ndarray

    @classmethod
    def of(cls, samples: Samples, env_spec: EnvSpec, user: str, fewest: int = 1) -> Self:
        """Raises unless there are at least `fewest` steps, all of them finite."""
        if not isinstance(samples, Samples):
            raise WrongTypeError(f"{user} needs TransitionData or TrajectoryData, not {samples!r}.")
        runs = separate_runs(samples)
        if (count := sum(map(len, runs))) < fewest:
            raise MemoryBufferLessThanBatchSizeError(
                f"{user} has too little data: it needs {fewest} steps or more, and got {count}."
            )
        columns = zip(*(cls._of_run(steps, env_spec, user) for steps in runs), strict=True)
        return cls(*map(np.concatenate, columns))

    @classmethod
    def to_fit(cls, samples: Samples, env_spec: EnvSpec, user: str, fewest: int = 1) -> Self:
        """`of`, for one that learns. Raises too if float32 would blur the states or the changes."""
        rows = cls.of(samples, env_spec, user, fewest)
        moves = np.sqrt(np.mean(rows.changes**2, axis=0))
        fault = blurred(rows.states) or blurred(rows.states, spreads=moves)
        check_not_blurred(fault, "the observation", user)
        return rows

    @classmethod
    def _of_run(cls, steps: TransitionData, env_spec: EnvSpec, user: str) -> Self:
        steps.check_finite()
        observations, actions = env_spec.obs_space, env_spec.action_space
        sizes = (steps.state_set[0].size, steps.action_set[0].size)
        if sizes != (observations.number_count, actions.number_count):
            raise ShapeNotCompatibleError(f"The samples do not fit {user}, which has {env_spec}.")
        order, continues = steps.chain()
        packed = actions.as_batch(steps.action_set[order])[0]
        rows = (
            steps.state_set[order],
            packed,
            actions.flatten_n(packed),
            steps.new_state_set[order],
        )
        states, numbers, flat, new_states = (r.reshape(len(order), -1).astype(float) for r in rows)
        # The states must agree too, since a script may skip or shuffle steps.
        continues &= (new_states == np.roll(states, -1, axis=0)).all(axis=1)
        outcomes = (steps.reward_set[order], steps.terminated_set[order])
        return cls(states, numbers, flat, new_states, *outcomes, continues)

    @property
    def inputs(self) -> np.ndarray:
        """Each state followed by its action, one-hot if it is discrete."""
        return np.hstack([self.states, self.flat_actions])

    @property
    def changes(self) -> np.ndarray:
        return self.new_states - self.states

    @property
    def whole(self) -> np.ndarray:
        """`inputs` followed by the new states."""
        return np.hstack([self.inputs, self.new_states])
