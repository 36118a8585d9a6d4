"""Recorded steps as named arrays, and the checks that such arrays from outside must pass."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from baconian.common.choices import Choices
from baconian.common.error import DataError
from baconian.common.precision import blurred
from baconian.common.sample_data import MASK_SETS, HasSpaces, TransitionData
from baconian.common.spaces import Box, Dict, Discrete, MultiBinary, Space, Tuple

NAMES = ("observations", "actions", "rewards", "next_observations", "terminations", "truncations")
MASK_NAMES = ("action_masks", "next_action_masks")
REWARD, FLAG = Box(-np.inf, np.inf, (), np.float64), Discrete(2)
_LARGEST = np.finfo(np.float32).max


class RowError(DataError):
    """A fault in the row at this place of a batch. Its catcher knows what the user calls it."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row = row


def arrays_of(steps: TransitionData) -> dict[str, np.ndarray]:
    shape = (len(steps), *steps.obs_space.item_shape)
    states, new_states = steps.state_set.reshape(shape), steps.new_state_set.reshape(shape)
    flags = (steps.terminated_set, steps.truncated_set)
    columns = (states, steps.action_set, steps.reward_set, new_states, *flags)
    return dict(zip((*NAMES, *MASK_NAMES), (*columns, *steps.masks()), strict=False))


def steps_of(arrays: Mapping[str, np.ndarray], env_spec: HasSpaces) -> TransitionData:
    _check_lengths(arrays)
    states, new_states = (
        _checked(name, arrays[name], env_spec.obs_space, boxes_bind=False)
        for name in ("observations", "next_observations")
    )
    terminated, truncated = (_checked(name, arrays[name], FLAG) > 0 for name in NAMES[-2:])
    actions = _checked("actions", arrays["actions"], env_spec.action_space)
    rewards = _checked("rewards", arrays["rewards"], REWARD)
    size = env_spec.mask_size
    masks = [
        _checked(name, arrays[name], MultiBinary(size)) > 0 if size and name in arrays else None
        for name in MASK_NAMES
    ]
    steps = joined_steps(
        env_spec, states, actions, rewards, new_states, terminated, truncated, masks
    )
    with _in_array("actions"):
        check_allowed(steps)
    return steps


def joined_steps(
    env_spec: HasSpaces,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    new_states: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    masks: Sequence[np.ndarray | None],
) -> TransitionData:
    """Takes over packed batches. Where masks are left out, they allow every action.

    An episode is cut where its rows stop, or where the next row does not start at its end.
    """
    count = len(rewards)
    breaks = (new_states[:-1] != states[1:]).any(axis=tuple(range(1, states.ndim)))
    done = terminated | truncated | np.append(breaks, True)
    sets = {
        "state_set": states.reshape(count, *env_spec.obs_shape),
        "action_set": actions,
        "new_state_set": new_states.reshape(count, *env_spec.obs_shape),
        "reward_set": rewards,
        "done_set": done,
        "truncated_set": done & ~terminated,
        "start_set": np.roll(done, 1),
        "env_index_set": np.zeros(count, np.int64),
    }
    if size := env_spec.mask_size:
        for name, given in zip(MASK_SETS, masks or (None, None), strict=True):
            sets[name] = np.ones((count, size), bool) if given is None else given
    return TransitionData(env_spec).followed_by([sets])


def check_allowed(steps: TransitionData) -> None:
    if masks := steps.masks():
        is_forbidden = Choices(steps.action_space).are_forbidden(steps.action_set, masks[0])
        for row in np.flatnonzero(is_forbidden):
            raise RowError(int(row), f"{steps.action_set[row]} is masked out")


def check_arrays(arrays: Mapping[str, np.ndarray]) -> None:
    """The checks that need no spaces."""
    _check_lengths(arrays)
    for name in ("observations", "actions", "next_observations"):
        _check_numbers(name, arrays[name])


def check_finite(rows: np.ndarray) -> None:
    if rows.dtype.kind == "f":
        _refuse(rows, ~(np.abs(rows) <= _LARGEST), "is not a finite float32")


def fit_numbers(
    rows: np.ndarray, leaf: Space, boxes_bind: bool, entry: int | None = None
) -> np.ndarray:
    """A copy of finite `rows` in the type of `leaf`. With `entry`, they are that one of an item."""
    dtype = leaf.item_dtype
    if dtype.kind == "f":
        boxes_bind |= rows.dtype.kind != "f"  # as for pixels, where the task has shares of 1
        _refuse(rows, np.abs(rows) > np.finfo(dtype).max, f"is too large for {dtype}")
        rows = rows.astype(dtype, copy=False)  # Precision alone puts no value outside.
    elif leaf is not FLAG:
        _refuse(rows, rows % 1 != 0, "is not a whole number")
    if leaf is FLAG:
        _refuse(rows, (rows != 0) & (rows != 1), "is not true or false")
    elif boxes_bind or dtype.kind != "f":
        low, high = (side if entry is None else side.flat[entry] for side in _limits(leaf))
        _refuse(rows, (rows < low) | (rows > high), f"lies outside {leaf}")
    return rows.astype(dtype)


def blur_in(dtype: np.dtype, rows: np.ndarray) -> str | None:
    """Describes the first entry of `rows` that would lose its differences in `dtype`, if any."""
    is_narrowed = dtype.kind == "f" and dtype.itemsize <= 4 <= rows.itemsize and rows.dtype != dtype
    return blurred(rows.reshape(len(rows), -1)) if is_narrowed else None


def _check_lengths(arrays: Mapping[str, np.ndarray]) -> None:
    if missing := [name for name in NAMES if name not in arrays]:
        raise DataError(f"it lacks {', '.join(missing)}; it has {', '.join(arrays) or 'nothing'}")
    names = [name for name in (*NAMES, *MASK_NAMES) if name in arrays]
    lengths = {name: len(arrays[name]) if arrays[name].ndim else 0 for name in names}
    usual = max(lengths.values(), key=list(lengths.values()).count)
    like = next(name for name in NAMES if lengths[name] == usual)
    for name, length in lengths.items():
        if length != usual:
            fault = "is missing" if length < usual else "is the first too many"
            raise DataError(
                f"{name} has {length} rows and {like} has {usual}: row {min(length, usual)} {fault}"
            )
    if not usual:
        raise DataError("it has no rows")


def _checked(name: str, rows: np.ndarray, space: Space, boxes_bind: bool = True) -> np.ndarray:
    """`rows` as a packed batch. Environments often overstep the bounds of their observations."""
    if isinstance(space, Dict | Tuple):
        packed = np.empty(len(rows), space.item_dtype)
        for key, part in space.named_parts().items():
            if str(key) not in (rows.dtype.names or ()):
                raise DataError(f"{name} lacks the field {str(key)!r}")
            packed[str(key)] = _checked(f"{name}[{key!r}]", rows[str(key)], part, boxes_bind)
        if extra := set(rows.dtype.names or ()) - set(packed.dtype.names or ()):
            raise DataError(f"{name} has the field {min(extra)!r}, which {space} lacks")
        return packed

    if rows.dtype.names:
        raise DataError(f"{name} holds {rows.dtype}, where numbers are needed")
    _check_numbers(name, rows)
    if rows.shape[1:] != space.item_shape and not rows[0].size == space.number_count == 1:
        raise DataError(f"{name} has rows of shape {rows.shape[1:]}, not {space.item_shape}")
    if fault := blur_in(space.item_dtype, rows):
        raise DataError(f"in {name}, {fault}, which the task's {space.item_dtype} would lose")
    with _in_array(name):
        return fit_numbers(rows.reshape(len(rows), *space.item_shape), space, boxes_bind)


def _check_numbers(name: str, rows: np.ndarray) -> None:
    for field in rows.dtype.names or ():
        _check_numbers(f"{name}[{field!r}]", rows[field])
    if not rows.dtype.names and rows.dtype.kind not in "biuf":
        raise DataError(f"{name} holds {rows.dtype}, where numbers are needed")
    with _in_array(name):
        check_finite(rows)


@contextlib.contextmanager
def _in_array(name: str) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise DataError(f"in {name}, row {error.row}, {error}") from None


def _limits(space: Space) -> tuple[Any, Any]:
    if isinstance(space, Box):
        return space.bounds
    assert space.options is not None
    firsts, sizes = (each.reshape(space.item_shape) for each in space.options)
    return firsts, firsts + sizes - 1


def _refuse(rows: np.ndarray, faults: np.ndarray, complaint: str) -> None:
    if faults.any():
        place = tuple(np.argwhere(faults)[0])
        raise RowError(place[0], f"{rows[place]!s} {complaint}")
