"""Reading a sheet's cells into an array of numbers for each role."""

import array
import dataclasses
import re

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from baconian.common.error import DataError
from baconian.common.memory import check_room
from baconian.common.recorded.tables.cells import (
    CellError,
    NumberReader,
    are_empty,
    as_text,
    has_number,
    is_text,
    strings_of,
)
from baconian.common.recorded.tables.columns import Stated, may_hold_text, places_by_role
from baconian.common.recorded.tables.sheets import Block, Sheet
from baconian.common.recorded.tables.wording import listed, quoted
from baconian.common.shell import counted

_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt|somme|average|mean")
_BYTES_TO_LINK_A_ROW = 100


@dataclasses.dataclass
class Part:
    """The columns of one role."""

    names: list[str]
    numbers: np.ndarray
    """[rows, columns], with NaN for an empty cell."""

    def keep(self, columns: list[int]) -> None:
        if columns != list(range(len(self.names))):
            self.names, self.numbers = [self.names[at] for at in columns], self.numbers[:, columns]


class _GrowingNumbers:
    """It grows in place, as joining blocks takes twice the memory. Float32 while that is exact."""

    def __init__(self) -> None:
        self._held = array.array("f")

    def add(self, numbers: np.ndarray) -> None:
        if self._held.typecode == "f" and not _fit_float32(numbers):
            self._held = array.array("d", self._held)
        self._held.frombytes(numbers.astype(self._held.typecode).tobytes())

    def as_rows(self, width: int) -> np.ndarray:
        return np.asarray(self._held).reshape(-1, width)


@dataclasses.dataclass
class Contents:
    """The rows of a table that are not empty."""

    rows: np.ndarray
    """The number that the user knows each by."""
    episodes: np.ndarray
    """A number for each name, in the order in which they first appear."""
    parts: dict[str, Part]
    notes: list[str]


def read_contents(sheet: Sheet, stated: Stated) -> Contents:
    reader = _Reader(sheet, stated)
    reader.check_room()
    for block in sheet.blocks():
        reader.add(block)
    return reader.finish()


class _Reader:
    """Gathers the blocks of one sheet. Columns are known by their places in its header."""

    def __init__(self, sheet: Sheet, stated: Stated) -> None:
        self._sheet, self._stated = sheet, stated
        self._places = places_by_role(sheet.names, stated)
        self._episode_places = self._places.pop("episode", [])
        self._number_places = {place for own in self._places.values() for place in own}
        self._reader = NumberReader()
        self._numbers = {role: _GrowingNumbers() for role in self._places}
        self._rows, self._episodes = array.array("q"), array.array("q")
        self._widths: dict[int, int] = {}
        self._episode_codes: dict[str, int] = {}
        self._first_text: dict[int, DataError] = {}
        self._last_block: Block | None = None

    def check_room(self) -> None:
        """For the numbers as doubles, and for the steps that are made of them."""
        counts = {
            role: sum(self._widths.get(place, 1) for place in places)
            for role, places in self._places.items()
        }
        numbers = sum(counts.values()) + counts["obs"] + 2 * counts["action"]
        rows = self._sheet.expected_rows
        size = rows * (8 * numbers + _BYTES_TO_LINK_A_ROW)
        check_room(size, f"A table of about {rows:,} rows", "the number of its rows or columns")

    def add(self, block: Block) -> None:
        block = _without_empty_rows(block)
        if not len(block.rows):
            return
        for role, places in self._places.items():
            columns = [self._numbers_in(block, place, role) for place in places]
            self._numbers[role].add(np.hstack(columns))
        if self._sheet.separator:
            self._check_quotes(block)
        self._episodes.frombytes(self._episodes_in(block).astype(np.int64).tobytes())
        self._rows.frombytes(block.rows.astype(np.int64).tobytes())
        if self._last_block is None:  # Cells that are lists have now shown their lengths.
            self.check_room()
        self._last_block = block

    def finish(self) -> Contents:
        if self._last_block is None:
            raise DataError("it has no rows")
        self._check_no_totals(self._last_block)
        self._reader.check_no_doubt(self._sheet.separator)
        parts = {role: self._part(role) for role in self._places}
        rows, episodes = np.asarray(self._rows), np.asarray(self._episodes)
        return Contents(rows, episodes, {r: x for r, x in parts.items() if x.names}, self._notes())

    def _numbers_in(self, block: Block, place: int, role: str) -> np.ndarray:
        cells, name = block.columns[place], self._sheet.names[place]

        def name_of(index: int) -> str:
            return self._sheet.cell_name(block.rows[index], name)

        try:
            numbers = self._reader.read(cells, name_of)
        except CellError as error:
            refusal = DataError(f"in {name_of(error.index)}, {error}")
            if role in self._stated or not may_hold_text(name) or has_number(cells):
                raise refusal from None
            self._first_text.setdefault(place, refusal)
            numbers = np.full((len(cells), 1), np.nan)
        width = self._widths.setdefault(place, numbers.shape[1])
        if numbers.shape[1] != width and not np.isnan(numbers).all():
            raise DataError(f"in {name_of(0)}, the list has {numbers.shape[1]} items, not {width}")
        return numbers if numbers.shape[1] == width else np.full((len(cells), width), np.nan)

    def _episodes_in(self, block: Block) -> np.ndarray:
        if not self._episode_places:
            return np.zeros(len(block.rows))
        for place in self._episode_places:
            for row in block.rows[are_empty(block.columns[place])]:
                cell = self._sheet.cell_name(row, self._sheet.names[place])
                raise DataError(f"in {cell}, the value is missing")
        texts = [as_text(block.columns[place]) for place in self._episode_places]
        names = pc.binary_join_element_wise(*texts, "\t").dictionary_encode()
        known = self._episode_codes
        codes = [known.setdefault(x.strip(), len(known)) for x in strings_of(names.dictionary)]
        return np.array(codes)[np.asarray(names.indices)]

    def _check_quotes(self, block: Block) -> None:
        """A quote that is never closed makes the rows after it part of its cell."""
        for place, cells in enumerate(block.columns):
            if place in self._number_places and place not in self._first_text:
                continue  # Such a cell would not have passed for a number.
            separators = np.asarray(pc.count_substring(cells, self._sheet.separator))
            for index in np.flatnonzero(separators >= len(block.columns) - 1):
                if re.search("[\r\n]", strings_of(cells[index : index + 1])[0]):
                    cell = self._sheet.cell_name(block.rows[index], self._label(place))
                    raise DataError(f"in {cell}, an open quote takes in the rows below")

    def _check_no_totals(self, last: Block) -> None:
        for cells in filter(is_text, last.columns):
            *others, label = strings_of(as_text(cells))
            if _TOTAL.fullmatch(label.casefold().rstrip(":")) and label not in others:
                row = self._sheet.row_name(last.rows[-1])
                raise DataError(f"{row} is marked {quoted(label)}, and so is no step. Remove it")

    def _part(self, role: str) -> Part:
        """Without the columns that hold only text."""
        places = [place for place in self._places[role] for _ in range(self._widths[place])]
        names = [
            self._sheet.names[place] + (f"[{item}]" if self._widths[place] > 1 else "")
            for place in self._places[role]
            for item in range(self._widths[place])
        ]
        part = Part(names, self._numbers[role].as_rows(len(names)))
        kept = [at for at, place in enumerate(places) if place not in self._first_text]
        for at, place in enumerate(places):
            if place in self._first_text and not (kept and np.isnan(part.numbers[:, at]).all()):
                raise self._first_text[place]
        part.keep(kept)
        return part

    def _notes(self) -> list[str]:
        notes = list(self._sheet.notes)
        used = self._number_places | set(self._episode_places)
        if ignored := [at for at in range(len(self._sheet.names)) if at not in used]:
            notes.append(f"Ignored columns: {listed(map(self._label, ignored))}.")
        if self._first_text:
            notes.append(
                f"Ignored, as they hold text: {listed(map(self._label, self._first_text))}."
            )
        if empty := self._rows[-1] - self._rows[0] + 1 - len(self._rows):
            notes.append(f"Skipped {counted(empty, 'empty row')}.")
        spellings: dict[str, str] = {}
        for name in self._episode_codes:
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                return [*notes, f"{quoted(other)} and {quoted(name)} count as two episodes."]
        return notes

    def _label(self, place: int) -> str:
        return self._sheet.names[place] or f"(unnamed {place + 1})"


def _fit_float32(numbers: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(numbers.astype(np.float32), numbers, equal_nan=True)


def _without_empty_rows(block: Block) -> Block:
    is_empty = np.ones(len(block.rows), bool)
    for cells in block.columns:
        is_empty &= are_empty(cells)
        if not is_empty.any():
            return block
    kept = pa.array(~is_empty)
    return Block(block.rows[~is_empty], [cells.filter(kept) for cells in block.columns])
