"""Observations with more digits than float32 has, such as a timestamp: large, and hardly varying.

B is the number of observations, and S the count of one's numbers.
"""

from collections.abc import Sequence

import numpy as np

from baconian.common.error import UnsupportedSpaceError
from baconian.common.spaces import Box, Space

LARGE = 1024.0
"""Below this size, float32 rounds by less than 1e-4, and a smaller spread counts as jitter."""
FLOAT32_SPREAD = 1e-6
"""The least spread, as a share of a number's size, that float32 gives to a few percent."""
FLOAT64_SPREAD = 1e-13

_LEAST_ACTION_SPREAD = 1e-5
_WATCHED_AT_ONCE = 256


def is_wide(leaf: Space) -> bool:
    """Whether it has numbers that float32 lacks."""
    return isinstance(leaf, Box) and not np.can_cast(leaf.item_dtype, np.float32)


def wide_columns(space: Space, widths: Sequence[int]) -> np.ndarray:
    """The places of wide numbers, in rows where the leaves of `space` take those `widths`."""
    return np.flatnonzero(np.repeat(list(map(is_wide, space.leaves)), widths))


def blurred(
    rows: np.ndarray, least_spread: float = FLOAT32_SPREAD, spreads: np.ndarray | None = None
) -> str | None:
    """Describes the first entry of `rows` [B, S] that rounding would blur, if there is one.

    `spreads` [S] are the differences that matter, by default the entries' deviations.
    """
    sizes = np.abs(rows.mean(axis=0))
    if not (sizes >= LARGE).any():
        return None
    spreads = (rows - rows.min(axis=0)).std(axis=0) if spreads is None else spreads
    jitter = FLOAT64_SPREAD * sizes if rows.dtype.kind == "f" else 0
    is_narrow = (sizes >= LARGE) & (jitter < spreads) & (spreads < least_spread * sizes)
    is_rounded = (rows.astype(np.float32).astype(rows.dtype) != rows).any(axis=0)
    if not (is_blurred := is_narrow & is_rounded).any():
        return None
    entry = is_blurred.argmax()
    return f"entry {entry} is near {rows[0, entry]} and varies by {spreads[entry]:.2g}"


def check_not_blurred(fault: str | None, what: str, user: str) -> None:
    if fault is not None:
        raise UnsupportedSpaceError(
            f"In {what}, {fault}, which {user} would lose in rounding to its floats. "
            "Subtract the offset in the environment."
        )


class PrecisionWatch:
    """Refuses observations that `user` would blur. It looks at many at once, so a step is cheap.

    A user that `centres` them does so in float64, which only the widest integers exceed.
    """

    def __init__(self, space: Space, user: str, centres: bool = False) -> None:
        self._space, self._user = space, user
        self._least_spread = FLOAT64_SPREAD if centres else FLOAT32_SPREAD
        watched = [
            place
            for place, leaf in enumerate(space.leaves)
            if is_wide(leaf) and not (centres and leaf.item_dtype.kind == "f")
        ]
        self._seen: dict[int, list[np.ndarray]] = {place: [] for place in watched}
        self._unchecked = 0

    def see(self, observations: np.ndarray) -> None:
        """Takes a packed batch."""
        if not (self._seen and (count := len(observations))):
            return
        leaves = self._space.split_leaves(observations)
        for place, pieces in self._seen.items():
            pieces.append(leaves[place].reshape(count, -1).copy())
        self._unchecked += count
        if self._unchecked >= _WATCHED_AT_ONCE:
            self._unchecked = 0
            self._check()

    def _check(self) -> None:
        names = self._space.leaf_names("the observation")
        for place, pieces in self._seen.items():
            rows = np.concatenate(pieces)
            # The extremes stay, so that an agent may come to rest after it has roamed.
            pieces[:] = [np.stack([rows.min(axis=0), rows.max(axis=0)])]
            fault = blurred(rows, self._least_spread, spreads=np.ptp(rows, axis=0).astype(float))
            check_not_blurred(fault, names[place], self._user)


def check_actions_resolved(space: Space) -> None:
    """Networks give actions as float32, which must tell those within the bounds apart."""
    if isinstance(space, Box) and space.item_dtype.kind == "f" and is_wide(space):
        bounds = np.stack([bound[space.is_bounded_at] for bound in space.bounds])
        if fault := blurred(bounds, _LEAST_ACTION_SPREAD, np.ptp(bounds, axis=0)):
            raise UnsupportedSpaceError(
                f"In the action space, {fault}, which a network's floats cannot tell apart. Wrap "
                "the environment in gymnasium.wrappers.RescaleAction(env, -1.0, 1.0)."
            )
