"""Parts of recorded steps, in which one whole episode follows another."""

import numpy as np

from baconian.common.sample_data import TransitionData


def subset(steps: TransitionData, rows: np.ndarray) -> TransitionData:
    """Those `rows`. Wherever they skip, an episode counts as cut short."""
    part = steps.take(rows)
    is_last = np.diff(rows, append=-1) != 1
    part.truncated_set[is_last & ~part.done_set] = True
    part.done_set[is_last] = True
    part.start_set[:] = np.roll(part.done_set, 1)
    return part


def places_in_episodes(steps: TransitionData) -> np.ndarray:
    """How many steps of its episode come before each."""
    rows = np.arange(len(steps))
    return rows - np.maximum.accumulate(rows * steps.start_set)


def split_off(steps: TransitionData, share: float) -> tuple[TransitionData, TransitionData]:
    """The rest, and about that `share`, the same each time.

    Neighbouring steps are alike, so it takes whole episodes, or long stretches of the long ones.
    """
    wanted = int(share * len(steps))
    stretches = np.cumsum(places_in_episodes(steps) % max(wanted // 2, 1) == 0) - 1
    sizes = np.bincount(stretches)
    order = np.random.default_rng(0).permutation(len(sizes))
    is_split_off = np.isin(stretches, order[np.cumsum(sizes[order]) <= wanted])
    return subset(steps, np.flatnonzero(~is_split_off)), subset(steps, np.flatnonzero(is_split_off))


def at_most(steps: TransitionData, count: int) -> TransitionData:
    """That many steps of episodes from all over `steps`, each from its start."""
    episodes = np.cumsum(steps.start_set) - 1
    ranks = np.random.default_rng(0).permutation(episodes[-1] + 1)
    return subset(steps, np.sort(np.argsort(ranks[episodes], kind="stable")[:count]))
