"""Parts of recorded steps, in which one whole episode follows another."""

import numpy as np

from baconian.common.sample_data import TransitionData


def subset(steps: TransitionData, rows: np.ndarray) -> TransitionData:
    """Those `rows`. Wherever they skip, an episode counts as cut short."""
    return _cut(steps.take(rows), np.diff(rows, append=-1) != 1)


def _cut(steps: TransitionData, is_last: np.ndarray) -> TransitionData:
    steps.truncated_set[is_last & ~steps.done_set] = True
    steps.done_set[is_last] = True
    steps.start_set[:] = np.roll(steps.done_set, 1)
    return steps


def places_in_episodes(starts: np.ndarray) -> np.ndarray:
    """How many steps of its episode come before each, from the flags of those that start one."""
    rows = np.arange(len(starts))
    return rows - np.maximum.accumulate(rows * starts)


def split_off(steps: TransitionData, share: float) -> tuple[TransitionData, TransitionData]:
    """The rest, and about that `share`, the same each time.

    Neighbouring steps are alike, so it takes whole episodes, or long stretches of the long ones.
    """
    wanted = int(share * len(steps))
    stretches = np.cumsum(places_in_episodes(steps.start_set) % max(wanted // 2, 1) == 0) - 1
    sizes = np.bincount(stretches)
    order = np.random.default_rng(0).permutation(len(sizes))
    is_split_off = np.isin(stretches, order[np.cumsum(sizes[order]) <= wanted])
    return subset(steps, np.flatnonzero(~is_split_off)), subset(steps, np.flatnonzero(is_split_off))


def cut_every(steps: TransitionData, length: int) -> TransitionData:
    """A copy in which longer episodes are cut short into stretches of that `length`."""
    return _cut(steps.get_copy(), places_in_episodes(steps.start_set) % length == length - 1)


def at_most(steps: TransitionData, count: int) -> TransitionData:
    """That many steps of episodes from all over `steps`, each from its start."""
    episodes = np.cumsum(steps.start_set) - 1
    ranks = np.random.default_rng(0).permutation(episodes[-1] + 1)
    return subset(steps, np.sort(np.argsort(ranks[episodes], kind="stable")[:count]))
