"""Random play, and what it has shown of an environment."""

import itertools
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from baconian.common.error import NonFiniteError
from baconian.common.seeding import derive_seed
from baconian.common.spaces import Space
from baconian.core.env import Env, EnvSpec
from baconian.envs.gym_env import outcome_of_reset, outcome_of_step, with_mask
from baconian.envs.outcomes import Info, Reader, Shown
from baconian.envs.results import packed_observation

_ACTIONS_AT_ONCE = 256


class Moment(NamedTuple):
    """What a reset gave, which has no reward, or a step."""

    observation: np.ndarray
    reward: float | None = None
    done: bool = False
    truncated: bool = False
    seconds: float = 0.0
    overwrote_last: bool = False
    """Whether the observation of the step before has changed since it was returned."""

    def is_like(self, other: "Moment") -> bool:
        is_same_sight = np.array_equal(self.observation, other.observation)
        return is_same_sight and (self.reward, self.done) == (other.reward, other.done)


def random_play(env: Env, spec: EnvSpec) -> Iterator[Moment]:
    """Plays for ever, with the same seeds and actions each time, and within any masks of `spec`."""
    rng = np.random.default_rng(derive_seed(0, "actions"))  # A task may draw from the seed 0.
    space, reader, unmasked = spec.obs_space, Reader(spec), _random_actions(spec.action_space, rng)

    def checked_masks(packed: np.ndarray, info: Info, method: str, done: bool) -> np.ndarray | None:
        """Read as training does it, and checked with the observation."""
        infos = [with_mask(info, env) if spec.has_masks else info]
        masks = reader.masks(packed[None], infos, [done])
        reader.check(Shown(packed[None], masks), method, np.array([done]))
        return masks

    def action_within(masks: np.ndarray | None) -> object:
        if masks is None:
            return next(unmasked)
        return spec.action_space.unpack(spec.choices.sample(1, rng, masks)[0])

    as_returned, as_it_was = None, None
    for seed in itertools.count():
        observation, info = outcome_of_reset(env, seed)
        packed = packed_observation(observation, space, "reset")
        masks, done = checked_masks(packed, info, "reset", False), False
        yield Moment(packed)
        while not done:
            action, start = action_within(masks), time.perf_counter()
            observation, reward, done, truncated, info = outcome_of_step(env, action)
            seconds = time.perf_counter() - start
            if not math.isfinite(reward):
                raise NonFiniteError(f"The reward from step is {reward}.")
            packed = packed_observation(observation, space, "step")
            masks = checked_masks(packed, info, "step", done)
            overwrote = as_it_was is not None and space.pack(as_returned).tobytes() != as_it_was
            as_returned, as_it_was = observation, packed.tobytes()
            yield Moment(packed, reward, done, truncated, seconds, overwrote)


class Tally:
    """Sums up play in flat memory. `lows` and `highs` have an array for each leaf of the space."""

    def __init__(self, space: Space) -> None:
        self._space, self._length, self._return = space, 0, 0.0
        self.lows = [np.full(leaf.item_shape, np.inf) for leaf in space.leaves]
        self.highs = [-low for low in self.lows]
        self.lowest_reward, self.highest_reward = math.inf, -math.inf
        self.returns: list[float] = []
        self.lengths: list[int] = []
        self.truncations: list[bool] = []
        self.steps, self.seconds, self.reuses_arrays = 0, 0.0, False

    def add(self, moment: Moment) -> None:
        for index, values in enumerate(self._space.split_leaves(moment.observation[None])):
            self.lows[index] = np.minimum(self.lows[index], values[0])
            self.highs[index] = np.maximum(self.highs[index], values[0])
        if moment.reward is None:
            return
        self.steps += 1
        self.seconds += moment.seconds
        self.reuses_arrays |= moment.overwrote_last
        self.lowest_reward = min(self.lowest_reward, moment.reward)
        self.highest_reward = max(self.highest_reward, moment.reward)
        self._length += 1
        self._return += moment.reward
        if moment.done:
            self.returns.append(self._return)
            self.lengths.append(self._length)
            self.truncations.append(moment.truncated)
            self._length, self._return = 0, 0.0


def _random_actions(space: Space, rng: np.random.Generator) -> Iterator[object]:
    while True:
        yield from map(space.unpack, space.sample_batch(_ACTIONS_AT_ONCE, rng))
