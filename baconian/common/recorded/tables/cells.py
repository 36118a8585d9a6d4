"""The numbers in a column's cells, however they are written. NaN stands for an empty cell."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from baconian.common.error import DataError
from baconian.common.recorded.tables.wording import quoted

# A spreadsheet writes its truth values in its own language.
_TRUE = ("true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE = ("false", "no", "falsch", "faux", "falso", "onwaar")
_MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none")
_WORDS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0) | dict.fromkeys(_MISSING, np.nan)
_NUMBER = re.compile(
    r"(?P<sign>[-+]?)"
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<gap>[.,'\u2019\s])\d{3}(?:(?P=gap)\d{3})*)"
    r"(?:(?!(?P=gap))[.,](?P<fraction>\d*))?(?P<exponent>e[-+]?\d+)?"
)
_LIKE_A_NUMBER = rf"(?i)^[^\pL]*\d|^({'|'.join(_TRUE + _FALSE)})$"


class CellError(DataError):
    """A fault in the cell at `index` of those that were given."""

    def __init__(self, index: int, fault: str) -> None:
        super().__init__(fault)
        self.index = index


def as_text(cells: pa.Array) -> pa.Array:
    """Without the blanks around it. Quotes are left over where a blank follows the separator."""
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:
        text = pa.array([x if x is None else str(x) for x in cells.to_pylist()], pa.string())
    return pc.ascii_trim(text.fill_null(""), ' \t"')


def strings_of(text: pa.Array) -> list[str]:
    """Bytes that are not UTF-8 may come after the part of a file that told its encoding."""
    return [raw.decode(errors="backslashreplace") for raw in text.cast(pa.binary()).to_pylist()]


def is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def are_empty(cells: pa.Array) -> np.ndarray:
    if is_text(cells):
        return np.asarray(pc.binary_length(as_text(cells))) == 0
    return np.asarray(cells.is_null(nan_is_null=True))


def has_number(cells: pa.Array) -> bool:
    """Whether any cell starts as a number does, like `21 kg`."""
    return bool(pc.any(pc.match_substring_regex(as_text(cells), _LIKE_A_NUMBER)).as_py())


class NumberReader:
    """Takes a point or a comma as the decimal mark, and keeps watch for where that is in doubt.

    `1,234` by itself has two meanings. Other cells, such as `0,5`, show the table's mark.
    """

    def __init__(self) -> None:
        self._sure_marks: set[str] = set()
        self._first_doubts: dict[str, str] = {}

    def read(self, cells: pa.Array, name_of: Callable[[int], str]) -> np.ndarray:
        """A row of numbers for each cell, which is longer than 1 where cells are lists."""
        kind = cells.type
        if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return self._read_lists(cells, name_of)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            return np.asarray(cells.cast(pa.float64(), safe=False))[:, None]
        return self._read_text(as_text(cells), name_of)[:, None]

    def check_no_doubt(self, separator: str) -> None:
        """With no cell to tell, the mark is a point, or a comma in a file with semicolons."""
        marks = self._sure_marks or {"," if separator == ";" else "."}
        for mark, doubt in self._first_doubts.items():
            if marks != {mark}:
                raise DataError(
                    f"{doubt} may have a decimal mark or a thousands separator. Save the table "
                    "with commas between cells, decimal points, and no thousands separators"
                )

    def _read_lists(self, cells: pa.Array, name_of: Callable[[int], str]) -> np.ndarray:
        filled = np.flatnonzero(np.asarray(cells.is_valid()))
        if not len(filled):
            return np.full((len(cells), 1), np.nan)
        lengths = np.asarray(cells.value_lengths().drop_null())
        usual = np.bincount(lengths).argmax()
        for odd in np.flatnonzero((lengths != usual) | (lengths == 0)):
            raise CellError(filled[odd], f"the list has {lengths[odd]} items, not {usual or 1}")
        try:
            items = self.read(cells.flatten(), lambda index: name_of(filled[index // usual]))
        except CellError as error:
            raise CellError(filled[error.index // usual], str(error)) from None
        numbers = np.full((len(cells), items.size // len(filled)), np.nan)
        numbers[filled] = items.reshape(len(filled), -1)
        return numbers

    def _read_text(self, text: pa.Array, name_of: Callable[[int], str]) -> np.ndarray:
        letters = text.buffers()[2].to_pybytes()
        marks = [mark for mark in ".," if mark.encode() in letters]
        plain = pc.replace_substring(text, ",", ".") if "," in marks else text
        if (is_empty := np.asarray(pc.binary_length(text)) == 0).any():
            plain = pc.if_else(is_empty, "nan", plain)
        try:
            plain[:1].cast(pa.float64())  # A cast is slow to fail on many cells.
            numbers = np.asarray(plain.cast(pa.float64()))
        except pa.ArrowInvalid:
            numbers = _spelled_numbers(text)
        for mark in marks:
            self._watch(mark, text, name_of)
        return numbers

    def _watch(self, mark: str, text: pa.Array, name_of: Callable[[int], str]) -> None:
        if mark in self._sure_marks and mark in self._first_doubts:
            return
        pattern = rf"^[-+\x{{2212}}]?[1-9]\d?\d?[{mark}]\d\d\d$"
        in_doubt = np.asarray(pc.match_substring_regex(text, pattern))
        if mark not in self._first_doubts and in_doubt.any():
            index = int(in_doubt.argmax())
            self._first_doubts[mark] = f"in {name_of(index)}, {quoted(text[index].as_py())}"
        if mark not in self._sure_marks:
            is_last = np.asarray(pc.match_substring_regex(text, rf"^[^{mark}]*[{mark}][^.,]*$"))
            if (is_last & ~in_doubt).any():
                self._sure_marks.add(mark)


def _spelled_numbers(text: pa.Array) -> np.ndarray:
    """The slow way, which reads each distinct cell once."""
    encoded = text.dictionary_encode()
    codes, numbers = np.asarray(encoded.indices), []
    for code, cell in enumerate(strings_of(encoded.dictionary)):
        try:
            numbers.append(_number_in(cell))
        except ValueError:
            index = int((codes == code).argmax())
            raise CellError(index, f"{quoted(cell)} is not a number") from None
    return np.array(numbers)[codes]


def _number_in(cell: str) -> float:
    spelling = cell.strip().casefold().replace("\u2212", "-")
    if spelling in _WORDS:
        return _WORDS[spelling]
    if not (parts := _NUMBER.fullmatch(spelling)):
        raise ValueError(cell)
    whole = re.sub(r"\D", "", parts["whole"])
    return float(f"{parts['sign']}{whole}.{parts['fraction'] or ''}{parts['exponent'] or ''}")
