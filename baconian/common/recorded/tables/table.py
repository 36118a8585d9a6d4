"""A table's rows as steps, with every fault named by its row and column."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]

from baconian.common.error import DataError
from baconian.common.recorded.data_spaces import Evidence
from baconian.common.recorded.episode_arrays import (
    FLAG,
    REWARD,
    RowError,
    blur_in,
    check_allowed,
    check_finite,
    fit_numbers,
    joined_steps,
)
from baconian.common.recorded.tables.columns import (
    FLAGS,
    Stated,
    checked_setting,
    key_of,
    numbers_in,
)
from baconian.common.recorded.tables.contents import Contents, read_contents
from baconian.common.recorded.tables.links import link_rows
from baconian.common.recorded.tables.order import check_time_runs_on
from baconian.common.recorded.tables.sheets import FrameSheet, ParquetSheet, Sheet
from baconian.common.recorded.tables.text_sheet import TextSheet
from baconian.common.recorded.tables.wording import listed, quoted
from baconian.common.sample_data import HasSpaces, TransitionData
from baconian.common.shell import counted, printable
from baconian.common.spaces import Space

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROLES = {
    "obs": "Observations, in this order",
    "action": "Actions, in this order",
    "action_mask": "Masks, in this order",
}


class Table:
    """`columns` is as the setting `data_columns`. Columns take the order of those of `like`."""

    def __init__(
        self, source: "Path | pd.DataFrame", columns: Mapping[str, Any], like: "Table | None" = None
    ) -> None:
        stated = checked_setting(columns)
        self._sheet, contents = _read(source, stated)
        self._rows, self._parts, self.notes = contents.rows, contents.parts, contents.notes
        if like is not None:
            self._order_like(like)
        for role in ("obs", "action_mask"):
            self._pair_with_next(role, stated)
        self.notes[:0] = [
            f"{title}: {listed(self._parts[role].names)}."
            for role, title in _SHOWN_ROLES.items()
            if role in self._parts
        ]
        is_bare = self._are_empty("action") & self._are_empty("reward")
        flags = [self._flags(role, is_bare) for role in FLAGS]
        has_next_obs = ~self._are_empty("next_obs")
        self._links = link_rows(contents.episodes, flags[0], flags[1], is_bare, has_next_obs)
        self._check_values(has_next_obs)
        if "next_obs" not in self._parts:
            linked = (self._links.steps, self._links.successors)
            check_time_runs_on(self._sheet, *(self._rows[each] for each in linked))
        self._fill_next_obs(has_next_obs)
        self._note_links(has_names=bool(contents.episodes.any()))

    def evidence(self) -> Evidence:
        seen = [self._parts[role].numbers for role in ("obs", "next_obs") if role in self._parts]
        actions = self._parts["action"].numbers[self._links.steps]
        masks = self._parts["action_mask"].names if "action_mask" in self._parts else []
        options = [number for name in masks for number in numbers_in(name)[-1:]]
        return Evidence(seen, actions, len(masks), first_option=min(options, default=0))

    def steps(self, env_spec: HasSpaces) -> TransitionData:
        links, obs_space = self._links, env_spec.obs_space
        states = self._packed("obs", links.steps, obs_space)
        if "next_obs" in self._parts:
            new_states = self._packed("next_obs", links.steps, obs_space)
        else:
            new_states = self._packed("obs", links.successors, obs_space)
        actions = self._packed("action", links.steps, env_spec.action_space)
        rewards = self._packed("reward", links.steps, REWARD)
        masks = self._masks(env_spec.mask_size)
        steps = joined_steps(
            env_spec, states, actions, rewards, new_states, links.terminated, links.is_last, masks
        )
        try:
            check_allowed(steps)
        except RowError as error:
            names = ", ".join(self._parts["action"].names)
            raise self._refusal(links.steps[error.row], names, error) from None
        return steps

    def _order_like(self, first: "Table") -> None:
        for role in _SHOWN_ROLES:
            if role in self._parts and role in first._parts:
                part, wanted = self._parts[role], first._parts[role].names
                keys = list(map(key_of, part.names))
                if sorted(keys) != sorted(map(key_of, wanted)):
                    raise DataError(
                        f"it has the columns {listed(part.names)}, and the first table has "
                        f"{listed(wanted)}"
                    )
                if keys != list(map(key_of, wanted)):
                    part.keep([keys.index(key_of(name)) for name in wanted])

    def _pair_with_next(self, role: str, stated: Stated) -> None:
        """Puts each column of the next state in the place of its partner."""
        if (later := self._parts.get(f"next_{role}")) is None:
            return
        names = self._parts[role].names if role in self._parts else []
        if f"next_{role}" not in stated and names:
            places = {key_of(name): at for at, name in enumerate(later.names)}
            for name in names:
                if f"next{key_of(name)}" not in places:
                    raise DataError(
                        f"column {quoted(name)} has no partner among {listed(later.names)}. Give "
                        f"next_{role} in data_columns, or [] to take each episode's next row"
                    )
            partners = [places.pop(f"next{key_of(name)}") for name in names]
            if places and role in stated:
                self.notes.append(
                    f"Ignored too: {listed(later.names[at] for at in places.values())}."
                )
            later.keep(partners if role in stated else [*partners, *places.values()])
        if len(later.names) != len(names):
            raise DataError(
                f"it has {counted(len(names), 'column')} for {role}, and {len(later.names)} for "
                f"next_{role}: {listed(later.names)}"
            )

    def _are_empty(self, role: str) -> np.ndarray:
        if role not in self._parts:
            return np.ones(len(self._rows), bool)
        return np.asarray(np.isnan(self._parts[role].numbers).all(axis=1))

    def _flags(self, role: str, is_bare: np.ndarray) -> np.ndarray:
        """An empty cell is false in a column that only marks what is true."""
        flags = np.zeros(len(self._rows), bool)
        if role in self._parts:
            part, is_empty = self._parts[role], self._are_empty(role)
            if (part.numbers == 0).any():
                self._check_filled(role, np.flatnonzero(~is_bare))
            elif is_empty.any():
                self.notes.append(f"Empty cells of {listed(part.names)} count as false.")
            flags[~is_empty] = self._packed(role, np.flatnonzero(~is_empty), FLAG)
        return flags

    def _check_values(self, has_next_obs: np.ndarray) -> None:
        links = self._links
        self._check_filled("obs", np.arange(len(self._rows)))
        if not len(links.steps):
            raise DataError(
                "it has no steps: no row is terminated, has next_obs, or is followed by another "
                "of its episode"
            )
        for role in ("action", "reward", "action_mask"):
            self._check_filled(role, links.steps)
        if "next_obs" in self._parts:
            is_needed = has_next_obs[links.steps] | ~links.is_last
            self._check_filled("next_obs", links.steps[is_needed])

    def _fill_next_obs(self, has_next_obs: np.ndarray) -> None:
        """Where an episode's end leaves it empty, the successor's own observation stands in."""
        if "next_obs" in self._parts and not has_next_obs.all():
            links, seen, later = self._links, self._parts["obs"].numbers, self._parts["next_obs"]
            later.numbers = later.numbers.astype(np.result_type(seen, later.numbers), copy=False)
            successors = np.arange(len(seen))
            successors[links.steps] = links.successors
            later.numbers[~has_next_obs] = seen[successors[~has_next_obs]]

    def _check_filled(self, role: str, rows: np.ndarray) -> None:
        for name, numbers in self._columns(role, rows):
            for row in np.sort(rows[np.isnan(numbers)]):
                raise self._refusal(row, name, "the value is missing")
            try:
                check_finite(numbers)
            except RowError as error:
                raise self._refusal(rows[error.row], name, error) from None

    def _note_links(self, has_names: bool) -> None:
        links = self._links
        if "terminated" not in self._parts:
            self.notes.append("No column is terminated, so every episode counts as cut short.")
        self._note(links.only_successors, "Used only as the last state of an episode")
        self._note(links.lone_rows, "Left out, as no other row is of the same episode")
        if has_names:
            self._note(links.restarts, "Starting a new episode under the name of one that ended")
        is_resumed = links.successors > links.steps + 1
        self._note(links.successors[is_resumed], "Going on with an episode after rows of others")
        if "next_obs" in self._parts:
            rows, following = links.steps[~links.is_last], links.successors[~links.is_last]
            jumps = np.zeros(len(rows), bool)
            pairs = zip(
                self._columns("next_obs", rows), self._columns("obs", following), strict=True
            )
            for (_, expected), (_, seen) in pairs:
                jumps |= expected != seen
            self._note(rows[jumps], "Cut short, as next_obs is not the obs of the following row")

    def _note(self, rows: np.ndarray, what: str) -> None:
        if len(rows):
            first = self._sheet.row_name(self._rows[rows.min()])
            others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            self.notes.append(f"{what}: {first}{others}.")

    def _masks(self, size: int) -> list[np.ndarray]:
        """Where the table does not give the mask of a next state, it allows every action."""
        if "action_mask" not in self._parts:
            return []
        if not size:
            if (note := "The masks are ignored, as the task has none.") not in self.notes:
                self.notes.append(note)
            return []
        self._check_count("action_mask", size, f"the task's actions have {size} options")
        links = self._links
        masks = self._allowed("action_mask", links.steps)
        if "next_action_mask" in self._parts:
            return [masks, self._allowed("next_action_mask", links.steps)]
        new_masks = self._allowed("action_mask", links.successors)
        is_unknown = links.successors == links.steps
        if "next_obs" in self._parts:
            seen, later = (self._parts[role].numbers for role in ("obs", "next_obs"))
            is_unknown |= (later[links.steps] != seen[links.successors]).any(axis=1)
        return [masks, new_masks | is_unknown[:, None]]

    def _allowed(self, role: str, rows: np.ndarray) -> np.ndarray:
        columns = self._columns(role, rows)
        flags = [
            self._fitted(np.nan_to_num(x, nan=1), name, rows, FLAG, 0) > 0 for name, x in columns
        ]
        return np.column_stack(flags)

    def _packed(self, role: str, rows: np.ndarray, space: Space) -> np.ndarray:
        """In the order of `Space.from_numbers`, but a column at a time, to spare memory."""
        self._check_count(role, space.number_count, f"{space} has {space.number_count} numbers")
        packed = np.empty((len(rows), *space.item_shape), space.item_dtype)
        columns = self._columns(role, rows)
        for leaf, batch in zip(space.leaves, space.split_leaves(packed), strict=True):
            for entry, index in enumerate(np.ndindex(leaf.item_shape)):
                name, numbers = next(columns)
                batch[:, *index] = self._fitted(numbers, name, rows, leaf, entry, role == "action")
        return packed

    def _fitted(
        self,
        numbers: np.ndarray,
        name: str,
        rows: np.ndarray,
        leaf: Space,
        entry: int,
        boxes_bind: bool = False,
    ) -> np.ndarray:
        if len(numbers) and blur_in(leaf.item_dtype, numbers[:, None]):
            raise DataError(
                f"column {quoted(name)} is near {numbers[0]} and varies by {numbers.std():.2g}, "
                f"which the task's {leaf.item_dtype} would lose"
            )
        try:
            return fit_numbers(numbers, leaf, boxes_bind, entry)
        except RowError as error:
            raise self._refusal(rows[error.row], name, error) from None

    def _columns(self, role: str, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        if part := self._parts.get(role):
            for name, numbers in zip(part.names, part.numbers.T, strict=True):
                yield name, numbers[rows]

    def _check_count(self, role: str, count: int, reason: str) -> None:
        if len(names := self._parts[role].names) != count:
            own = counted(len(names), "column")
            raise DataError(f"it has {own} for {role} ({listed(names)}), and {reason}")

    def _refusal(self, row: int, column: str, fault: object) -> DataError:
        return DataError(f"in {self._sheet.cell_name(self._rows[row], column)}, {fault}")


def _read(source: "Path | pd.DataFrame", stated: Stated) -> tuple[Sheet, Contents]:
    sheet: Sheet
    try:
        if not isinstance(source, Path):
            sheet = FrameSheet(source)
        elif source.suffix.lower() == ".parquet":
            sheet = ParquetSheet(source)
        else:
            sheet = TextSheet(source, stated)
        return sheet, read_contents(sheet, stated)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"it cannot be read ({printable(str(error))})") from None
    finally:
        pa.default_memory_pool().release_unused()
