"""The spaces of an environment, and the classic environment interface."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from baconian.common.choices import MASK, Choices
from baconian.common.error import (
    InappropriateParameterSetting,
    StateOrActionOutOfBoundError,
    UsageError,
)
from baconian.common.seeding import resolve_seed
from baconian.common.spaces import Box, Dict, Discrete, Space, from_gymnasium
from baconian.core.basic import Basic
from baconian.core.recorder import Recorder

TRUNCATED = "TimeLimit.truncated"
"""The key in a step's `info` that is true when a time limit alone ended the episode."""


class EnvSpec:
    """An observation space and an action space, which is all that an algorithm needs to know.

    If it `has_masks`, each observation comes with a mask of the actions that are allowed. If it
    `is_from_data`, its actions are those that a recording covers, and a task may have more.
    """

    obs_space: Space
    action_space: Space

    def __init__(
        self,
        obs_space: gymnasium.Space[Any],
        action_space: gymnasium.Space[Any],
        has_masks: bool = False,
        is_from_data: bool = False,
    ) -> None:
        self.obs_space, self.action_space = obs_space, action_space  # type: ignore[assignment]
        self.has_masks, self.is_from_data = has_masks, is_from_data
        if has_masks and not self.choices.width:
            raise InappropriateParameterSetting(f"{action_space} has no choices to mask.")

    def __setattr__(self, name: str, value: Any) -> None:
        is_space = name in ("obs_space", "action_space")
        super().__setattr__(name, from_gymnasium(value) if is_space else value)
        vars(self).pop("choices", None)

    @functools.cached_property
    def choices(self) -> Choices:
        return Choices(self.action_space)

    @property
    def mask_size(self) -> int:
        return self.choices.width if self.has_masks else 0

    @property
    def shows_masks(self) -> bool:
        """Whether an observation holds its mask."""
        return isinstance(self.obs_space, Dict) and MASK in self.obs_space.spaces

    def masks_for(self, obs: Any, given: Any) -> np.ndarray | None:
        """[B, M] for one observation or many: those `given`, or else their own, or else all true.

        It is None without `has_masks`.
        """
        if not self.has_masks:
            if given is not None:
                raise InappropriateParameterSetting(
                    "This agent was built for a task without action masks, and takes none."
                )
            return None
        observations, _ = self.obs_space.as_batch(obs)
        if given is None and self.shows_masks:
            given = observations[MASK].reshape(len(observations), -1)
        masks = self.choices.masks_of(given, len(observations))
        for row in np.flatnonzero(self.choices.are_empty(masks)):
            raise StateOrActionOutOfBoundError(f"The action mask of row {row} allows no action.")
        return masks

    @property
    def obs_shape(self) -> tuple[int, ...]:
        return (1,) if isinstance(self.obs_space, Discrete) else self.obs_space.item_shape

    @property
    def action_shape(self) -> tuple[int, ...]:
        return self.action_space.item_shape

    @property
    def flat_obs_dim(self) -> int:
        return self.obs_space.flat_dim

    @property
    def flat_action_dim(self) -> int:
        return self.action_space.flat_dim

    def check_fits(
        self,
        other: "EnvSpec",
        owner: str = "The agent",
        other_owner: str = "the environment",
        error: type[UsageError] = InappropriateParameterSetting,
    ) -> None:
        """Raises unless an agent built for this spec can act in an environment with `other`."""
        sees_alike = self.obs_space.layout == other.obs_space.layout
        if not sees_alike or self.action_space != other.action_space:
            raise error(f"{owner} was built for {self}, but {other_owner} has {other}.")

    def check_acts_in(self, task: "EnvSpec") -> None:
        """`check_fits`, but actions from data need only lie among those of the `task`."""
        is_covered = self.is_from_data and _covers(task.action_space, self.action_space)
        masks_fit = self.mask_size in (0, task.choices.width)
        if not (is_covered and masks_fit and self.obs_space.layout == task.obs_space.layout):
            self.check_fits(task)

    def __repr__(self) -> str:
        return f"observations {self.obs_space} and actions {self.action_space}"


def _covers(whole: Space, part: Space) -> bool:
    if isinstance(whole, Box) and isinstance(part, Box):
        return all(map(whole.contains, part.bounds))
    if whole.options is None or part.options is None or whole.item_shape != part.item_shape:
        return False
    (first, count), (own_first, own_count) = whole.options, part.options
    return bool(((first <= own_first) & (own_first + own_count <= first + count)).all())


class Env(Basic, gymnasium.Env[Any, Any]):
    """The classic interface: `reset()` gives the observation, and `step` gives four values.

    A subclass sets `observation_space`, `action_space` and `env_spec`, implements `get_state`, and
    calls the base `step`, `reset` and `init`, which keep the counts. When a time limit ends an
    episode, its `step` sets `info["TimeLimit.truncated"]`.
    """

    STATUS_LIST = ("JUST_RESET", "INITED", "TRAIN", "TEST", "CREATED")
    INIT_STATUS = "CREATED"
    allow_duplicate_name = True

    env_spec: EnvSpec
    env_id: str | None = None
    max_episode_steps: int | None = None
    reward_range = (-np.inf, np.inf)

    def __init__(self, name: str = "env", copy_from_env: "Env | None" = None) -> None:
        super().__init__(name)
        self.recorder = Recorder(default_obj=self)
        self.last_seed: int | None = None
        self.sampler_state: Any = None  # What the sampler keeps between calls.
        self.reset_count = 0
        self._step_count = 0
        self._last_reset_point = 0
        self._has_been_lent = False  # since its last reset
        if copy_from_env is not None:
            self.observation_space = copy_from_env.observation_space
            self.action_space = copy_from_env.action_space
            self.env_spec = copy_from_env.env_spec

    @property
    def id_that_makes_it(self) -> str | None:
        """The id that a run records, to make this environment again."""
        return self.env_id

    @property
    def wrapped_env(self) -> gymnasium.Env[Any, Any] | None:
        """The one that it passes its calls on to."""
        return None

    @property
    def trajectory_level_step_count(self) -> int:
        return self._step_count - self._last_reset_point

    def total_step_count_fn(self) -> int:
        return self._step_count

    def init(self) -> None:
        self.set_status("INITED")
        self._status.update_info("init", 1)

    def step(self, action: Any) -> Any:
        if self._has_been_lent:
            raise UsageError(
                f"A test has played in {self.name}, which cannot be taken back to where its "
                "episode stood. Reset it after a test, or give the agent a test_env."
            )
        self._step_count += 1
        self._status.update_info("step", 1)

    def reset(self) -> Any:  # type: ignore[override]
        self.reset_count += 1
        self._has_been_lent = False
        self._last_reset_point = self._step_count
        if not (self.is_training or self.is_testing):
            self.set_status("JUST_RESET")
        self._status.update_info("reset", 1)

    def get_state(self) -> Any:
        """The current observation."""
        raise NotImplementedError

    def seed(self, seed: int | None = None) -> list[int]:
        """Seeds `np_random`, from which a repeatable environment draws all its randomness."""
        self.last_seed = resolve_seed(seed)
        self.np_random = np.random.default_rng(self.last_seed)
        return [self.last_seed]

    @contextlib.contextmanager
    def uncounted(self) -> Iterator[None]:
        """Leaves the steps and resets in the block out of the totals, which may be clocks."""
        steps, resets = self._step_count, self.reset_count
        try:
            with self.looking():
                yield
        finally:
            self._last_reset_point -= self._step_count - steps
            self._step_count, self.reset_count = steps, resets

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Lets a test play in it. Its own episode is then interrupted."""
        kept = self._last_reset_point, self.last_seed, self._np_random
        try:
            with self.uncounted():
                yield
        finally:
            self._last_reset_point, self.last_seed, self._np_random = kept
            self._has_been_lent = True
