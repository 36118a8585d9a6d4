"""Recorded steps as named arrays, and the checks that such arrays from outside must pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from baconian.common.choices import Choices
from baconian.common.error import DataError
from baconian.common.precision import blurred
from baconian.common.sample_data import MASK_SETS, HasSpaces, TransitionData
from baconian.common.spaces import Box, Dict, Discrete, MultiBinary, Space, Tuple

NAMES = ("observations", "actions", "rewards", "next_observations", "terminations", "truncations")
MASK_NAMES = ("action_masks", "next_action_masks")
_REWARD, _FLAG = Box(-np.inf, np.inf, (), np.float64), Discrete(2)
_LARGEST = np.finfo(np.float32).max


def arrays_of(steps: TransitionData) -> dict[str, np.ndarray]:
    shape = (len(steps), *steps.obs_space.item_shape)
    states, new_states = steps.state_set.reshape(shape), steps.new_state_set.reshape(shape)
    flags = (steps.terminated_set, steps.truncated_set)
    columns = (states, steps.action_set, steps.reward_set, new_states, *flags)
    return dict(zip((*NAMES, *MASK_NAMES), (*columns, *steps.masks()), strict=False))


def steps_of(arrays: Mapping[str, np.ndarray], env_spec: HasSpaces) -> TransitionData:
    """An episode is cut where its rows stop, or where the next row does not start at its end."""
    count = _common_length(arrays)
    states, new_states = (
        _checked(name, arrays[name], env_spec.obs_space, boxes_bind=False)
        for name in ("observations", "next_observations")
    )
    terminated, truncated = (_checked(name, arrays[name], _FLAG) > 0 for name in NAMES[-2:])
    breaks = (new_states[:-1] != states[1:]).any(axis=tuple(range(1, states.ndim)))
    done = terminated | truncated | np.append(breaks, True)
    steps = TransitionData(env_spec)
    steps.extend(
        {
            "state_set": states.reshape(count, *steps.obs_shape),
            "action_set": _checked("actions", arrays["actions"], env_spec.action_space),
            "new_state_set": new_states.reshape(count, *steps.obs_shape),
            "reward_set": _checked("rewards", arrays["rewards"], _REWARD),
            "done_set": done,
            "truncated_set": done & ~terminated,
            "start_set": np.roll(done, 1),
            "env_index_set": np.zeros(count, int),
            **_masks_in(arrays, env_spec.mask_size),
        }
    )
    if masks := steps.masks():
        is_forbidden = Choices(env_spec.action_space).are_forbidden(steps.action_set, masks[0])
        for row in np.flatnonzero(is_forbidden):
            raise DataError(f"in actions, row {row}, {steps.action_set[row]} is masked out")
    return steps


def _masks_in(arrays: Mapping[str, np.ndarray], size: int) -> dict[str, np.ndarray]:
    return {
        set_name: _checked(name, arrays[name], MultiBinary(size))
        for set_name, name in zip(MASK_SETS, MASK_NAMES, strict=True)
        if size and name in arrays
    }


def _common_length(arrays: Mapping[str, np.ndarray]) -> int:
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
    return usual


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

    if rows.dtype.kind not in "biuf":
        raise DataError(f"{name} holds {rows.dtype}, where numbers are needed")
    if rows.shape[1:] != space.item_shape and not rows[0].size == space.number_count == 1:
        raise DataError(f"{name} has rows of shape {rows.shape[1:]}, not {space.item_shape}")
    rows = rows.reshape(len(rows), *space.item_shape)
    if rows.dtype.kind == "f":
        _refuse(name, rows, ~(np.abs(rows) <= _LARGEST), "is not a finite float32")
    if space.item_dtype.kind == "f":
        boxes_bind |= rows.dtype.kind != "f"  # as for pixels, where the task has shares of 1
        rows = _as_floats(name, rows, space.item_dtype)  # Precision alone puts no value outside.
    else:
        _refuse(name, rows, rows % 1 != 0, "is not a whole number")
    if boxes_bind or space.item_dtype.kind != "f":
        low, high = _limits(space)
        where = "is not true or false" if space is _FLAG else f"lies outside {space}"
        _refuse(name, rows, (rows < low) | (rows > high), where)
    return rows.astype(space.item_dtype)


def _as_floats(name: str, rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    _refuse(name, rows, np.abs(rows) > np.finfo(dtype).max, f"is too large for {dtype}")
    is_narrowed = dtype.itemsize <= 4 <= rows.itemsize and rows.dtype != dtype
    if is_narrowed and (fault := blurred(rows.reshape(len(rows), -1))):
        raise DataError(f"in {name}, {fault}, which the task's {dtype} would lose")
    return rows.astype(dtype)


def _limits(space: Space) -> tuple[Any, Any]:
    if isinstance(space, Box):
        return space.bounds
    assert space.options is not None
    firsts, sizes = (each.reshape(space.item_shape) for each in space.options)
    return firsts, firsts + sizes - 1


def _refuse(name: str, rows: np.ndarray, faults: np.ndarray, complaint: str) -> None:
    if faults.any():
        place = tuple(np.argwhere(faults)[0])
        raise DataError(f"in {name}, row {place[0]}, {rows[place]} {complaint}")
