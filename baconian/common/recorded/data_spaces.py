"""The spaces of a task that is known only by its recorded steps."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baconian.common.choices import Choices
from baconian.common.error import DataError, InappropriateParameterSetting
from baconian.common.recorded.episode_arrays import blur_in
from baconian.common.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

FEW_CHOICES = 20
"""More whole numbers than these are taken for an amount, such as a percentage."""
MOST_CHOICES = 10_000

Batches = Sequence[np.ndarray]


@dataclasses.dataclass
class Evidence:
    """What one source tells of its task."""

    observations: Batches
    actions: np.ndarray
    mask_size: int = 0
    first_option: int = 0
    """The action that the first flag of a mask seems to stand for."""
    stated: tuple[Space, Space] | None = None


def spaces_of(
    sources: Sequence[Evidence], observations: Any, actions: Any
) -> tuple[Space, Space, bool]:
    """As the settings `data_observations` and `data_actions` say, or else a source, or the data."""
    stated = [source.stated for source in sources if source.stated]
    if any(other != stated[0] for other in stated):
        raise DataError(f"The data sets state different spaces: {', '.join(map(str, stated))}.")
    masked = [source for source in sources if source.mask_size]
    seen = [batch for source in sources for batch in source.observations]
    taken = [source.actions for source in sources]

    if observations is not None:
        obs_space = _stated_observations(observations, _shape_for("data_observations", seen))
    else:
        obs_space = stated[0][0] if stated else _by_field("observations", seen, _observation_leaf)
    if actions is not None:
        action_space = _stated_actions(actions, taken)
    elif stated:
        action_space = stated[0][1]
    else:
        action_space = _by_field("actions", taken, _action_leaf)
    if masked and (actions is None or isinstance(actions, str)):
        action_space = _with_all_options(action_space, taken, masked[0], actions)
    for source in masked:
        if (width := Choices(action_space).width) != source.mask_size:
            raise DataError(
                f"The data's masks have {source.mask_size} flags, and its actions, {action_space}, "
                f"have {width} options. Give the number of choices in data_actions."
            )
    return obs_space, action_space, bool(masked)


def _by_field(what: str, batches: Batches, leaf_of: Callable[[Batches], Space]) -> Space:
    names = batches[0].dtype.names
    if len({_layout(batch) for batch in batches}) > 1:
        kinds = dict.fromkeys(f"{x.dtype.names or x.shape[1:]}" for x in batches)
        raise DataError(f"The data's {what} are not all alike: {' and '.join(kinds)}.")
    if names is None:
        return leaf_of(batches)
    parts = {name: _by_field(what, [x[name] for x in batches], leaf_of) for name in names}
    is_tuple = names == tuple(map(str, range(len(names))))
    return Tuple(list(parts.values())) if is_tuple else Dict(parts)


def _layout(batch: np.ndarray) -> object:
    return frozenset(batch.dtype.names) if batch.dtype.names else math.prod(batch.shape[1:])


def _observation_leaf(batches: Batches) -> Space:
    shape, dtype = _shape_of(batches), np.result_type(*batches)
    if not shape and dtype.kind in "biu" and _span(batches) <= MOST_CHOICES:
        return _choices(*_range_of(batches))
    if dtype == np.uint8:
        return Box(0, 255, shape, np.uint8)
    if dtype.kind == "b":
        return MultiBinary(shape[0] if len(shape) == 1 else shape)
    return Box(-np.inf, np.inf, shape or (1,), _float_type(batches))


def _action_leaf(batches: Batches) -> Space:
    are_integers = all(batch.ndim == 1 and batch.dtype.kind in "biu" for batch in batches)
    if (are_integers and _span(batches) <= MOST_CHOICES) or _are_few_and_consecutive(batches):
        return _choices(*_range_of(batches))
    return _box(*_range_of(batches), batches)


def _are_few_and_consecutive(batches: Batches) -> bool:
    if _span(batches) > FEW_CHOICES or not _are_whole(batches):
        return False
    columns = np.concatenate([_flat(batch) for batch in batches]).T
    return all((np.diff(np.unique(column).astype(float)) == 1).all() for column in columns)


def _with_all_options(space: Space, taken: Batches, masked: Evidence, setting: Any) -> Space:
    """Masks show that the actions are choices, and the options that were never taken."""
    is_settled = isinstance(space, Dict | Tuple) or str(setting).lower() == "continuous"
    if is_settled or _span(taken) > MOST_CHOICES:
        return space
    low, high = _range_of(taken)
    if Choices(covered := _choices(low, high)).width == masked.mask_size:
        return covered
    size, rest = divmod(masked.mask_size, low.size)
    for start in (masked.first_option, 0):
        if not rest and start <= low.min() and high.max() < start + size:
            return _choices(np.full_like(low, start), np.full_like(high, start + size - 1))
    return covered


def _stated_observations(setting: Any, shape: tuple[int, ...]) -> Space:
    counts = list(setting) if isinstance(setting, list | tuple) else [setting] * math.prod(shape)
    if len(counts) != math.prod(shape) or not all(map(_is_count, counts)):
        raise InappropriateParameterSetting(
            "data_observations is a number of choices, or a list with one for each of an "
            f"observation's {math.prod(shape)} numbers, not {setting!r}."
        )
    return _choices(np.zeros(shape), np.reshape(counts, shape) - 1)


def _stated_actions(setting: Any, taken: Batches) -> Space:
    shape = _shape_for("data_actions", taken)
    word = setting.lower() if isinstance(setting, str) else None
    if word == "continuous":
        return _box(*_range_of(taken), taken)
    if word == "discrete":
        if _span(taken) > MOST_CHOICES:
            raise InappropriateParameterSetting(
                f"data_actions cannot be discrete: they range over {_span(taken):,.0f} numbers."
            )
        return _choices(*_range_of(taken))
    if _is_count(setting):
        return _choices(np.zeros(shape), np.full(shape, setting - 1))
    if bounds := _bounds_in(setting, shape):
        return _box(*bounds, taken)
    raise InappropriateParameterSetting(
        'data_actions is a number of choices, "discrete", "continuous", or [low, high], where each '
        f"is a finite number or a list of {math.prod(shape)}, and low is not above high. "
        f"It cannot be {setting!r}."
    )


def _bounds_in(setting: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray] | None:
    if not isinstance(setting, list | tuple):
        return None
    try:
        sides = [np.ravel(side).astype(float, casting="same_kind") for side in setting]
        low, high = (np.broadcast_to(side, math.prod(shape)).reshape(shape) for side in sides)
    except (TypeError, ValueError):
        return None
    is_finite = (np.abs([low, high]) <= np.finfo(np.float32).max).all()
    return (low, high) if is_finite and (low <= high).all() else None


def _is_count(value: Any) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and value >= 1 and value % 1 == 0


def _choices(low: np.ndarray, high: np.ndarray) -> Space:
    first = np.floor(low).astype(np.int64)
    sizes = np.ceil(high).astype(np.int64) - first + 1
    if sizes.size == 1:
        return Discrete(sizes.item(), start=first.item())
    return MultiDiscrete(sizes, start=first)


def _box(low: np.ndarray, high: np.ndarray, batches: Batches) -> Space:
    dtype = _float_type(batches)
    return Box(np.atleast_1d(low).astype(dtype), np.atleast_1d(high).astype(dtype), dtype=dtype)


def _float_type(batches: Batches) -> Any:
    """Float32, unless it would blur an entry within one batch or between them."""
    wide = [_flat(batch) for batch in batches if not np.can_cast(batch.dtype, np.float32)]
    if wide:
        wide.append(_flat(np.stack(_range_of(batches))))
    entries = (rows[:, at : at + 1] for rows in wide for at in range(rows.shape[1]))
    is_blurred = any(blur_in(np.dtype(np.float32), entry) for entry in entries)
    return np.float64 if is_blurred else np.float32


def _shape_for(setting: str, batches: Batches) -> tuple[int, ...]:
    if any(batch.dtype.names for batch in batches) or len(set(map(_layout, batches))) > 1:
        raise InappropriateParameterSetting(
            f"{setting} is for plain arrays of one size, and the data's are not. Leave it null."
        )
    return _shape_of(batches)


def _shape_of(batches: Batches) -> tuple[int, ...]:
    """A table's flat columns take the shape that another source has."""
    return max((batch.shape[1:] for batch in batches), key=lambda shape: (not shape, len(shape)))


def _range_of(batches: Batches) -> tuple[np.ndarray, np.ndarray]:
    lows, highs = ([pick(_flat(x), axis=0) for x in batches] for pick in (np.min, np.max))
    low, high = np.min(lows, axis=0).astype(float), np.max(highs, axis=0).astype(float)
    return low.reshape(_shape_of(batches)), high.reshape(_shape_of(batches))


def _span(batches: Batches) -> float:
    """The most whole numbers that an entry ranges over."""
    low, high = _range_of(batches)
    are_countable = np.abs([low, high]).max() < 2**53
    return float(np.max(high - low)) + 1 if are_countable else math.inf


def _are_whole(batches: Batches) -> bool:
    return not any((batch % 1).any() for batch in batches)


def _flat(batch: np.ndarray) -> np.ndarray:
    return batch.reshape(len(batch), -1)
