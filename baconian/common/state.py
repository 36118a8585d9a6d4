"""The one interface through which objects declare their state.

An object names its parts in `declare_state`. A part is another `Stateful`, or a `Slot` that holds
values. Saving, loading and copying all walk this tree.
"""

import copy
import enum
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from baconian.common.error import CheckpointError, NotInitializedError

Values = Mapping[str, Any]
"""What a slot holds: NumPy arrays, and anything that JSON can express."""

Snapshot = Mapping[str, Values]
"""The values of many slots, by path."""


class Role(enum.Enum):
    """What a piece of state is for, which decides who takes it."""

    MODEL = "model"
    """Weights and scalers. Fine-tuning starts from these alone."""
    LEARNER = "learner"
    """Optimiser slots and hyperparameters. `copy_from` takes these and the model."""
    PROGRESS = "progress"
    """Counters, timers and random streams."""
    BULK = "bulk"
    """Samples and running episodes, which only resuming needs. Old checkpoints drop them."""


class Slot(ABC):
    """A group of values that are read and written together."""

    may_be_absent = False
    """True if older checkpoints lack the whole slot, which is then given no values."""

    def __init__(self, role: Role) -> None:
        self.role = role

    @abstractmethod
    def read(self) -> Values:
        """The present values. Arrays may be views, valid until the owner next changes."""

    def read_for_disk(self) -> Values:
        """`read`, in which a value may be `LongRows`. `write` then gets those as `StoredRows`."""
        return self.read()

    @abstractmethod
    def check(self, values: Values) -> None:
        """Raises `ValueError` if `values` do not fit, so that `write` never fails halfway."""

    @abstractmethod
    def write(self, values: Values) -> None:
        """Takes a copy of `values` as the present ones."""


class BatchedSlot(Slot):
    """A slot for which each access has a fixed cost, so that many are read or written at once."""

    @classmethod
    @abstractmethod
    def read_all(cls, slots: Sequence[Self]) -> list[Values]: ...

    @classmethod
    @abstractmethod
    def write_all(cls, slots: Sequence[Self], values: Sequence[Values]) -> None: ...

    def read(self) -> Values:
        return self.read_all([self])[0]

    def write(self, values: Values) -> None:
        self.write_all([self], [values])


class Stateful:
    """An object with state."""

    def declare_state(self) -> "Parts":
        """The object's state by name. The names are part of the checkpoint format."""
        return {}


Parts = Mapping[str, Slot | Stateful]


class Attributes(Slot):
    """State held in attributes of `owner`. An array among them keeps its shape for life.

    `added` names more attributes, with the values to give them from a checkpoint that lacks them.
    """

    def __init__(
        self, owner: object, role: Role, *names: str, added: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(role)
        self._owner = owner
        self._added = {name.lstrip("_"): value for name, value in (added or {}).items()}
        self._names = {name.lstrip("_"): name for name in (*names, *(added or ()))}
        self.may_be_absent = not names

    def read(self) -> Values:
        return {key: getattr(self._owner, name) for key, name in self._names.items()}

    def check(self, values: Values) -> None:
        values = {**self._added, **values}
        check_keys(values, self._names)
        for key, present in self.read().items():
            if isinstance(present, np.ndarray):
                check_shape(key, values[key], present.shape)

    def write(self, values: Values) -> None:
        values = {**self._added, **values}
        for key, name in self._names.items():
            setattr(self._owner, name, copy.deepcopy(values[key]))


class GrowingArrays(Attributes):
    """Attributes that are arrays of any shape."""

    def check(self, values: Values) -> None:
        check_keys({**self._added, **values}, self._names)


class Signature(Slot):
    """Fixed facts that give other state its meaning. They are compared, and never overwritten."""

    def __init__(self, role: Role, **facts: Any) -> None:
        super().__init__(role)
        self._facts = facts

    def read(self) -> Values:
        return self._facts

    def check(self, values: Values) -> None:
        for name, fact in self._facts.items():
            if values.get(name) != fact:
                raise ValueError(f"{name} was {values.get(name)} there, and is {fact} here")

    def write(self, values: Values) -> None:
        pass


class Added(Stateful):
    """A `part` that older checkpoints lack. One of those leaves it as it is."""

    def __init__(self, part: Stateful) -> None:
        self._part = part

    def declare_state(self) -> Parts:
        return {path: _AddedSlot(slot) for path, slot in walk(self._part.declare_state())}


class _AddedSlot(Slot):
    may_be_absent = True

    def __init__(self, slot: Slot) -> None:
        super().__init__(slot.role)
        self._slot = slot

    def read(self) -> Values:
        return self._slot.read()

    def check(self, values: Values) -> None:
        if values:
            self._slot.check(values)

    def write(self, values: Values) -> None:
        if values:
            self._slot.write(values)


def check_keys(values: Values, expected: Collection[str]) -> None:
    if set(values) != set(expected):
        raise ValueError(f"it holds {sorted(values)}, where {sorted(expected)} are needed")


def check_shape(name: str, value: Any, expected: tuple[int, ...]) -> None:
    if np.shape(value) != expected:
        raise ValueError(f"{name} has shape {np.shape(value)}, where {expected} is needed")


def walk(parts: Parts, roles: Collection[Role] = tuple(Role)) -> Iterator[tuple[str, Slot]]:
    """Yields the path and slot of everything under `parts` that has one of `roles`."""
    for name, part in parts.items():
        if isinstance(part, Stateful):
            for path, slot in walk(part.declare_state(), roles):
                yield f"{name}/{path}", slot
        elif part.role in roles:
            yield name, part


def take_snapshot(
    parts: Parts, roles: Collection[Role] = tuple(Role), for_disk: bool = False
) -> Snapshot:
    slots, batched = dict(walk(parts, roles)), dict[str, Values]()
    for kind, batch in _batches(slots).items():
        batched.update(zip(batch, kind.read_all(list(batch.values())), strict=True))
    readers = {path: slot.read_for_disk if for_disk else slot.read for path, slot in slots.items()}
    return {path: batched[path] if path in batched else read() for path, read in readers.items()}


def _batches(slots: Mapping[str, Slot]) -> dict[type[BatchedSlot], dict[str, BatchedSlot]]:
    batches: dict[type[BatchedSlot], dict[str, BatchedSlot]] = {}
    for path, slot in slots.items():
        if isinstance(slot, BatchedSlot):
            batches.setdefault(type(slot), {})[path] = slot
    return batches


def is_blank(part: Stateful) -> bool:
    """Whether the weights of `part` have yet to be initialised, loaded or copied."""
    try:
        take_snapshot(part.declare_state(), [Role.MODEL])
    except NotInitializedError:
        return True
    return False


def restore(parts: Parts, snapshot: Snapshot, roles: Collection[Role] = tuple(Role)) -> None:
    """Writes `snapshot` into `parts`. If any of it does not fit, nothing changes."""
    slots = dict(walk(parts, roles))
    snapshot = {**{path: {} for path, slot in slots.items() if slot.may_be_absent}, **snapshot}
    for path, slot in slots.items():
        if path not in snapshot:
            raise CheckpointError(f"The stored state lacks {path!r}.")
        try:
            slot.check(snapshot[path])
        except ValueError as error:
            raise CheckpointError(f"The stored state of {path!r} does not fit: {error}.") from None
    for kind, batch in _batches(slots).items():
        kind.write_all(list(batch.values()), [snapshot[path] for path in batch])
    for path, slot in slots.items():
        if not isinstance(slot, BatchedSlot):
            slot.write(snapshot[path])


def check_copies(source: object, target: object) -> None:
    if not isinstance(source, type(target)):
        raise TypeError(f"A {type(target).__name__} cannot copy from a {type(source).__name__}.")
    theirs, ours = (getattr(each, "env_spec", None) for each in (source, target))
    if theirs is not None and ours is not None:
        theirs.check_fits(ours, "The source", "the copy", CheckpointError)


def copy_state(source: Stateful, target: Stateful) -> None:
    """Gives `target` the model and learner state of `source`."""
    check_copies(source, target)
    roles = (Role.MODEL, Role.LEARNER)
    restore(target.declare_state(), take_snapshot(source.declare_state(), roles), roles)
