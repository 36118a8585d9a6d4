"""Which of a table's columns holds what: by their names, or as the setting `data_columns` says."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from baconian.common.checks import suggestion
from baconian.common.error import DataError, InappropriateParameterSetting
from baconian.common.recorded.tables.wording import listed, quoted

NEEDED = ("obs", "action", "reward")
FLAGS = ("terminated", "truncated")
# Any name that starts with one of these has that role. The first that fits counts.
PREFIXES = ("next_action_mask", "action_mask", "next_obs", "obs", "action")
_WHOLE_NAMES = {
    "reward": "rewards?",
    "episode": "episodes?(id|index|name|number)?",
    "terminated": "terminated|terminals?|terminations?",
    "truncated": "truncated|truncations?|timeouts",
}
ROLES = (*reversed(PREFIXES), *_WHOLE_NAMES)
_SPELLINGS = (
    (r"^(next)?observation(s\b)?", r"\1obs"),
    (r"^(next)?actions?(mask)?s?\b", r"\1action\2"),
    (r"^obs(?:next((?: \d+)*)|((?: \d+)+) next)$", r"nextobs\1\2"),
)
_UNIT = re.compile(r"[(\[].*[)\]]\s*$")

Stated = Mapping[str, list[str]]
"""The names that the user gave for each role."""


def checked_setting(setting: Mapping[str, Any]) -> Stated:
    stated = {}
    for word, given in setting.items():
        role = str(word).lower()
        if role not in ROLES:
            raise InappropriateParameterSetting(
                f"data_columns has the key {word!r}. Its keys are among {', '.join(ROLES)}, and "
                f"its values are the table's names.{suggestion(word, ROLES)}"
            )
        names = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InappropriateParameterSetting(
                f"In data_columns, {role} takes a name or a list of different ones, not {given!r}."
            )
        if (role in NEEDED and not names) or (role in ("reward", *FLAGS) and len(names) > 1):
            raise InappropriateParameterSetting(
                f"In data_columns, {role} cannot be {len(names)} columns."
            )
        stated[role] = names
    return stated


def key_of(name: str) -> str:
    """The same for all spellings: `Next Observation 01` and `next_obs_1` are `nextobs 1`."""
    parts = re.findall(r"\d+|\D+", unicodedata.normalize("NFKC", name).casefold())
    words = (str(int(part)) if part.isdecimal() else re.sub(r"[\W_]", "", part) for part in parts)
    key = " ".join(filter(None, words))
    for pattern, usual in _SPELLINGS:
        key = re.sub(pattern, usual, key)
    return key


def numbers_in(name: str) -> list[int]:
    return [int(word) for word in key_of(name).split() if word.isdecimal()]


def header_score(names: Sequence[str], stated: Stated) -> int:
    """How many roles a row of cells would name, if it were the header."""
    keys = set(map(key_of, names))
    by_setting = {role for role, own in stated.items() if keys & set(map(key_of, own))}
    return len(by_setting | set(filter(None, map(_role_of, names))))


def places_by_role(names: Sequence[str], stated: Stated) -> dict[str, list[int]]:
    """The columns of each role that has any, in the order of their numbers."""
    places = {role: [_place_of(name, names) for name in own] for role, own in stated.items()}
    taken = {place for own in places.values() for place in own}
    free = {place: _role_of(name) for place, name in enumerate(names) if place not in taken}
    for role in ROLES:
        if role not in stated:
            places[role] = _in_order(role, [at for at in free if free[at] == role], names)
    if missing := [role for role in NEEDED if not places[role]]:
        raise DataError(
            f"it has no column for {' or '.join(missing)}. Name yours in data_columns, as in "
            f'{{"{missing[0]}": "NAME"}}. Its columns are {listed(filter(None, names)) or "none"}'
        )
    if not places["terminated"] and "terminated" not in stated:
        for name in (names[at] for at in free if key_of(names[at]) in ("done", "dones")):
            raise DataError(
                f"column {quoted(name)} may mark episodes that ended for good, or ones that were "
                "cut short. Give it in data_columns, as terminated or as truncated"
            )
    return {role: places[role] for role in ROLES if places[role]}


def may_hold_text(name: str) -> bool:
    """Whether a name that starts as a role's may be no part of it, like `observer`."""
    return _role_of(name) in ("obs", "next_obs", "action") and not numbers_in(name)


def _role_of(name: str) -> str | None:
    key = key_of(name)
    by_prefix = (role for role in PREFIXES if key.startswith(role.replace("_", "")))
    plain = key_of(_UNIT.sub("", unicodedata.normalize("NFKC", name)))
    by_name = (role for role, pattern in _WHOLE_NAMES.items() if re.fullmatch(pattern, plain))
    return next(by_prefix, None) or next(by_name, None)


def _place_of(wanted: str, names: Sequence[str]) -> int:
    places = [at for at, name in enumerate(names) if name == wanted] or [
        at for at, name in enumerate(names) if key_of(name) == key_of(wanted)
    ]
    if not places:
        raise DataError(
            f"it has no column {quoted(wanted)}, which data_columns names."
            f"{suggestion(wanted, names)} Its columns are {listed(filter(None, names))}"
        )
    if len(places) > 1:
        raise DataError(_twice(wanted, places, names))
    return places[0]


def _in_order(role: str, places: list[int], names: Sequence[str]) -> list[int]:
    """Columns that differ only in their numbers go by those. Others keep the table's order."""
    by_key: dict[str, int] = {}
    stems: dict[str, int] = {}
    ranks = {}
    for place in places:
        key = key_of(names[place]) if role in PREFIXES else role
        if by_key.setdefault(key, place) != place:
            raise DataError(_twice(key, [by_key[key], place], names))
        ranks[place] = (stems.setdefault(re.sub(r" \d+", "", key), place), numbers_in(key))
    return sorted(places, key=ranks.__getitem__)


def _twice(what: str, places: Sequence[int], names: Sequence[str]) -> str:
    both = " and ".join(f"{place + 1} ({quoted(names[place])})" for place in places)
    return f"columns {both} both stand for {quoted(what)}. Rename or remove one"
