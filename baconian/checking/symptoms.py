"""What a tally of random play says about observations, rewards and the ends of episodes."""

import collections
from collections.abc import Iterator

import numpy as np

from baconian.checking.play import Tally
from baconian.checking.report import Finding
from baconian.common.spaces import Box, Space

_WILD = 1e4
"""Sizes above this, or below its inverse, are far from the unit that networks start from."""
_ROUNDING = 1e-12
_MOST_NAMED = 5


def of_observations(tally: Tally, space: Space) -> Iterator[Finding]:
    if tally.reuses_arrays:
        yield Finding(
            "The environment reuses one array or dict for its observations, so each step changes "
            "the last. Baconian copies them, but a wrapper of yours that keeps one is misled.",
            "Return a copy.",
        )
    if is_blind := all(map(np.array_equal, tally.lows, tally.highs)):
        yield Finding(
            "The observation was constant, so the agent cannot tell one state from another.",
            "Unless the task has only one state, return the present one from step.",
        )
    for name, leaf, low, high in zip(
        space.leaf_names("observation"), space.leaves, tally.lows, tally.highs, strict=True
    ):
        if isinstance(leaf, Box):
            yield from _of_bounds(name, leaf, low, high)
            if leaf.item_dtype != np.uint8 and not is_blind:
                yield from _of_scales(name, low, high)


def of_rewards(tally: Tally) -> Iterator[Finding]:
    low, high = tally.lowest_reward, tally.highest_reward
    # A constant reward does teach something where actions decide how long it is paid.
    if low == high and len(set(tally.returns)) <= 1:
        yield Finding(
            f"The reward never varied: it was {low:g} on each of {tally.steps:,} steps, so random "
            "play finds nothing to learn from.",
            "Check that it follows the actions. If it is rare by design, pay for progress too, "
            "start nearer the goal, or set an exploration bonus.",
        )


def of_episodes(tally: Tally, time_limit: int | None) -> Iterator[Finding]:
    ends = zip(tally.lengths, tally.truncations, strict=True)
    terminations = collections.Counter(length for length, is_cut in ends if not is_cut)
    longest = max(tally.lengths, default=0)
    # True ends thin out towards the longest episode, while a limit piles them up there.
    is_piled_up = terminations[longest] > max(1, 3 * terminations[longest - 1])
    if longest > 1 and is_piled_up and terminations[longest] > len(tally.lengths) / 50:
        yield Finding(
            f"{terminations[longest]:,} of {len(tally.lengths):,} episodes terminated at exactly "
            f"step {longest:,}, which looks like a time limit reported as termination. The agent "
            "would learn that nothing follows those states.",
            "At a time limit return truncated=True and terminated=False. If the task truly ends "
            "then, and its observation shows the time, it is right as it is.",
        )
    elif longest != 1 and time_limit is None and not any(tally.truncations):
        seen = "none was truncated" if longest else f"none ended in {tally.steps:,} steps"
        yield Finding(
            f"The environment declares no time limit for its episodes, and {seen}. One that never "
            "ends gives no whole return.",
            "Unless every episode must end, register it with max_episode_steps, or wrap it in "
            "gymnasium.wrappers.TimeLimit.",
        )


def _of_bounds(name: str, box: Box, low: np.ndarray, high: np.ndarray) -> Iterator[Finding]:
    if (is_outside := (low < box.low) | (high > box.high)).any():
        first = tuple(np.argwhere(is_outside)[0])
        value = low[first] if low[first] < box.low[first] else high[first]
        yield Finding(
            f"Values of {_entries(name, is_outside)} lie outside the observation space: "
            f"{value:.7g} is not between {box.low[first]:.7g} and {box.high[first]:.7g}.",
            "Widen the bounds, or mend the values.",
            is_error=True,
        )


def _of_scales(name: str, low: np.ndarray, high: np.ndarray) -> Iterator[Finding]:
    size = np.maximum(-low, high)
    if (is_constant := high - low < _ROUNDING).any():
        yield Finding(
            f"Some of the observation was constant: {_entries(name, is_constant)}.",
            "If it should change under random actions, check that step updates it.",
        )
    for is_wild, how in ((size > _WILD, "large"), (~is_constant & (size < 1 / _WILD), "small")):
        if is_wild.any():
            yield Finding(
                f"The scale of {_entries(name, is_wild)} is wildly {how}, with sizes up to "
                f"{size[is_wild].max():.3g}.",
                "Choose units that give values near 1, or at least leave scale_observations on.",
            )


def _entries(name: str, is_chosen: np.ndarray) -> str:
    if is_chosen.all():
        return name
    indices = np.argwhere(is_chosen).tolist()
    more = f" and {len(indices) - _MOST_NAMED:,} more" if len(indices) > _MOST_NAMED else ""
    return ", ".join(f"{name}{index}" for index in indices[:_MOST_NAMED]) + more
