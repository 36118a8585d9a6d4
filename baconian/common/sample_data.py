"""Containers for steps and for episodes."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

import numpy as np

from baconian.common.checks import all_finite
from baconian.common.error import NonFiniteError, ShapeNotCompatibleError
from baconian.common.spaces import Box, Space
from baconian.common.state import Parts, Role, Slot, Stateful, Values

MASK_SETS = ("mask_set", "new_mask_set")
_PACKED_SETS = ("state_set", "action_set", "new_state_set")


class HasSpaces(Protocol):
    @property
    def obs_space(self) -> Space: ...
    @property
    def action_space(self) -> Space: ...
    @property
    def obs_shape(self) -> tuple[int, ...]: ...

    @property
    def mask_size(self) -> int: ...


class SampleData(Stateful):
    """The base of the containers. Give an `env_spec`, or both shapes."""

    def __init__(
        self,
        env_spec: HasSpaces | None = None,
        obs_shape: Sequence[int] | None = None,
        action_shape: Sequence[int] | None = None,
    ) -> None:
        self.env_spec = env_spec
        if env_spec is not None:
            self.obs_space, self.action_space = env_spec.obs_space, env_spec.action_space
            obs_shape = env_spec.obs_shape
        elif obs_shape is not None and action_shape is not None:
            self.obs_space = Box(-np.inf, np.inf, tuple(obs_shape), np.float64)
            self.action_space = Box(-np.inf, np.inf, tuple(action_shape), np.float64)
        else:
            raise ValueError("Sample data needs an env_spec, or obs_shape and action_shape.")
        self.obs_shape = tuple(obs_shape)
        self.action_shape = self.action_space.item_shape
        self.reset()

    def reset(self) -> None:
        raise NotImplementedError

    def __call__(self, set_name: str) -> np.ndarray:
        raise NotImplementedError

    def get_sum_of(self, set_name: str) -> np.ndarray:
        return np.asarray(np.sum(self(set_name)))


def _set_property(name: str) -> Any:
    doc = f"The set {name!r}, one row per step."
    return property(lambda self: self._sets[name][: self._length], doc=doc)


class TransitionData(SampleData):
    """Steps, held as named arrays ("sets") with one row each.

    `done_set` marks the last step of an episode. `truncated_set` marks those among them where the
    episode was only cut short, so that its value goes on. `env_index_set` says which of several
    environments took the step, and `start_set` marks a step known not to follow its last one.
    A task with action masks has `mask_set` and `new_mask_set` too, for the two states.
    """

    state_set = _set_property("state_set")
    action_set = _set_property("action_set")
    new_state_set = _set_property("new_state_set")
    reward_set = _set_property("reward_set")
    done_set = _set_property("done_set")
    truncated_set = _set_property("truncated_set")
    start_set = _set_property("start_set")
    env_index_set = _set_property("env_index_set")

    def reset(self) -> None:
        obs_dtype = self.obs_space.item_dtype
        self._length = 0
        self._sets = {
            "state_set": np.empty((0, *self.obs_shape), obs_dtype),
            "action_set": np.empty((0, *self.action_shape), self.action_space.item_dtype),
            "new_state_set": np.empty((0, *self.obs_shape), obs_dtype),
            "reward_set": np.empty(0, np.float64),
            "done_set": np.empty(0, bool),
            "truncated_set": np.empty(0, bool),
            "start_set": np.empty(0, bool),
            "env_index_set": np.empty(0, np.int64),
        }
        if self.env_spec is not None and self.env_spec.mask_size:
            self._sets |= {name: np.empty((0, self.env_spec.mask_size), bool) for name in MASK_SETS}

    def __len__(self) -> int:
        return self._length

    def __call__(self, set_name: str) -> np.ndarray:
        if set_name not in self._sets:
            raise ValueError(f"There is no set {set_name!r}, only {', '.join(self._sets)}.")
        return self._sets[set_name][: self._length]

    @property
    def terminated_set(self) -> np.ndarray:
        """The steps after which nothing follows, and so nothing is bootstrapped."""
        return self.done_set & ~self.truncated_set

    def append(
        self,
        state: Any,
        action: Any,
        new_state: Any,
        done: bool,
        reward: float,
        truncated: bool = False,
    ) -> None:
        """Adds a copy of one step. `truncated` says that a time limit alone made it `done`."""
        if truncated and not done:
            raise ValueError(
                "truncated needs done. From gymnasium's flags, pass done=terminated or truncated "
                "and truncated=truncated and not terminated."
            )
        self.extend(
            {
                "state_set": self.obs_space.pack(state).reshape(1, *self.obs_shape),
                "action_set": self.action_space.pack(action)[None],
                "new_state_set": self.obs_space.pack(new_state).reshape(1, *self.obs_shape),
                "reward_set": np.reshape(reward, 1),
                "done_set": [done],
                "truncated_set": [truncated],
                "start_set": [False],
                "env_index_set": [0],
            }
        )

    def extend(self, sets: Mapping[str, Any]) -> None:
        """Adds a copy of several steps, given as packed rows for each set.

        Where masks are left out, they allow every action.
        """
        sets = {**{name: True for name in MASK_SETS if name in self._sets}, **sets}
        if sets.keys() != self._sets.keys():
            odd = sorted(sets.keys() ^ self._sets.keys())
            raise ShapeNotCompatibleError(f"Only some of the steps would have the sets {odd}.")
        start = self._length
        end = start + len(sets["reward_set"])
        if end > len(self._sets["reward_set"]):
            self.reserve(max(end, 2 * start))
        for name, rows in sets.items():
            self._sets[name][start:end] = self._in_type_of(name, rows)
        self._length = end

    def followed_by(self, blocks: Sequence[dict[str, np.ndarray]]) -> Self:
        """A copy with the sets of `blocks` added. It takes over their arrays, and checks none."""
        if len(blocks) == 1 and not self._length:
            return self._holding(blocks[0])
        parts = [self.as_dict(), *blocks]
        return self._holding({name: np.concatenate([x[name] for x in parts]) for name in parts[0]})

    def masks(self) -> list[np.ndarray]:
        """`mask_set` and `new_mask_set`, or nothing."""
        return [self(name) for name in MASK_SETS if name in self._sets]

    def union(self, sample_data: "TransitionData") -> None:
        if len(self):
            self.extend(sample_data.as_dict())
        else:
            self._replace(sample_data.as_dict())

    def append_new_set(self, name: str, data_set: Any, shape: Sequence[int]) -> None:
        """Adds or replaces a set whose rows have `shape`."""
        rows = np.array(data_set)
        if len(rows) != len(self):
            raise ShapeNotCompatibleError(f"{name!r} has {len(rows)} rows for {len(self)} steps.")
        self._sets = {**self.as_dict(), name: rows.reshape(len(self), *shape)}

    def as_dict(self) -> dict[str, np.ndarray]:
        return {name: rows[: self._length] for name, rows in self._sets.items()}

    def take(self, rows: np.ndarray | slice) -> Self:
        """A copy of the chosen steps."""
        return self._holding({name: np.array(all_[rows]) for name, all_ in self.as_dict().items()})

    def get_copy(self) -> Self:
        return self.take(slice(None))

    def keep_newest(self, count: int) -> None:
        if len(self) > count:
            self._replace(
                {name: rows[len(self) - count :] for name, rows in self.as_dict().items()}
            )

    def check_finite(self) -> None:
        checks = {
            "state_set": self.obs_space.is_finite,
            "action_set": self.action_space.is_finite,
            "new_state_set": self.obs_space.is_finite,
            "reward_set": all_finite,
        }
        for name, is_finite in checks.items():
            if not is_finite(self(name)):
                step = next(t for t, row in enumerate(self(name)) if not is_finite(row))
                raise NonFiniteError(f"Step {step} of the samples has NaN or infinity in {name}.")

    def cut_ends(self) -> None:
        """Makes these steps stand alone: an episode that is still running counts as truncated."""
        self.start_set[np.unique(self.env_index_set, return_index=True)[1]] = True
        _, from_end = np.unique(self.env_index_set[::-1], return_index=True)
        last = len(self) - 1 - from_end
        self.truncated_set[last] |= ~self.done_set[last]
        self.done_set[last] = True

    def chain(self) -> tuple[np.ndarray, np.ndarray]:
        """The order that groups steps by environment, and there, whether the next one follows."""
        order = np.argsort(self.env_index_set, kind="stable")
        next_is_same_env = np.diff(self.env_index_set[order], append=-1) == 0
        breaks = self.done_set[order] | np.roll(self.start_set[order], -1)
        return order, next_is_same_env & ~breaks

    def split_episodes(self) -> list[Self]:
        """The finished episodes in the order that they ended, then the unfinished ones."""
        order, continues = self.chain()
        episodes = np.split(order, np.flatnonzero(~continues) + 1)[:-1]
        episodes.sort(key=lambda rows: (not self.done_set[rows[-1]], rows[-1]))
        return [self.take(rows) for rows in episodes]

    def declare_state(self) -> Parts:
        return {"steps": _StepsSlot(self)}

    def _in_type_of(self, name: str, rows: Any) -> Any:
        """Steps of another task must not be rounded or wrapped into this one's spaces."""
        rows, own = np.asarray(rows), self._sets[name].dtype
        space = self.action_space if name == "action_set" else self.obs_space
        if rows.dtype == own or name not in _PACKED_SETS or own != space.item_dtype:
            return rows
        return space.as_batch(rows.reshape(-1, *space.item_shape))[0].reshape(rows.shape)

    def reserve(self, capacity: int) -> None:
        """Makes room for that many steps in all, so that adding them copies no earlier one."""
        for name, rows in self.as_dict().items():
            self._sets[name] = np.empty((capacity, *rows.shape[1:]), rows.dtype)
            self._sets[name][: len(rows)] = rows

    def _holding(self, sets: dict[str, np.ndarray]) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {**self.__dict__, "_sets": sets, "_length": len(sets["reward_set"])}
        return twin

    def _replace(self, sets: Mapping[str, np.ndarray]) -> None:
        self._sets = {name: np.array(rows) for name, rows in sets.items()}
        self._length = len(sets["reward_set"])


class TrajectoryData(SampleData):
    """A list of trajectories, each a `TransitionData`."""

    def reset(self) -> None:
        self.trajectories: list[TransitionData] = []

    def __len__(self) -> int:
        return len(self.trajectories)

    def __call__(self, set_name: str) -> np.ndarray:
        return self.return_as_transition_data()(set_name)

    def append(self, transition_data: TransitionData) -> None:
        """Adds a copy of one trajectory."""
        self.trajectories.append(transition_data.get_copy())

    def union(self, sample_data: "TrajectoryData") -> None:
        self.trajectories += [trajectory.get_copy() for trajectory in sample_data.trajectories]

    def get_copy(self) -> Self:
        duplicate = copy.copy(self)
        duplicate.reset()
        duplicate.union(self)
        return duplicate

    def return_as_transition_data(self) -> TransitionData:
        """All the steps, joined in order."""
        joined = TransitionData(self.env_spec, self.obs_shape, self.action_shape)
        for trajectory in filter(len, self.trajectories):
            joined.union(trajectory)
        return joined

    def declare_state(self) -> Parts:
        return {"steps": _TrajectoriesSlot(self)}


def _check_sets(sets: Values) -> None:
    if "reward_set" not in sets or len({len(rows) for rows in sets.values()}) != 1:
        raise ValueError("its sets are incomplete")


class _StepsSlot(Slot):
    def __init__(self, data: TransitionData) -> None:
        super().__init__(Role.BULK)
        self._data = data

    def read(self) -> Values:
        return self._data.as_dict()

    def check(self, values: Values) -> None:
        _check_sets(values)

    def write(self, values: Values) -> None:
        self._data._replace(values)


class _TrajectoriesSlot(Slot):
    def __init__(self, data: TrajectoryData) -> None:
        super().__init__(Role.BULK)
        self._data = data

    def read(self) -> Values:
        lengths = [len(trajectory) for trajectory in self._data.trajectories]
        return {**self._data.return_as_transition_data().as_dict(), "lengths": lengths}

    def check(self, values: Values) -> None:
        _check_sets({name: rows for name, rows in values.items() if name != "lengths"})

    def write(self, values: Values) -> None:
        self._data.reset()
        joined = self._data.return_as_transition_data()
        joined._replace({name: rows for name, rows in values.items() if name != "lengths"})
        edges = itertools.pairwise(np.cumsum([0, *values["lengths"]]))
        self._data.trajectories = [joined.take(slice(start, end)) for start, end in edges]
