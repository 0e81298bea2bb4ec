"""Inferring the kind of column from its values. Dicts, frames and files all use these rules."""

import datetime
import enum
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import filterfalse
from typing import Any

import numpy as np

from ulmc.features import values
from ulmc.features.columns import (
    BagColumn,
    Column,
    MomentColumn,
    NumberColumn,
    TextColumn,
    ValuesColumn,
    VectorColumn,
)
from ulmc.features.spelling import is_missing, level_key
from ulmc.features.values import COLLECTIONS, SparseVector

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$|^(?i:userid)$")
_USER = (
    "(user|customer|viewer|visitor|client|member|subscriber|account|person|listener|reader|player"
    "|buyer|shopper|reviewer|rater)"
)
# This matches user, customerNo and app_user_id, but not new_user or user_age.
USER_NAME = re.compile(
    rf"(^|\.)(uid|{_USER}([\W_]?(no|nr|number|code|key|idx|hash|name))?)$|{_USER}[\W_]?(uu)?id$",
    re.IGNORECASE,
)

# One key may have a column of each of these kinds. They are offered a value in this order.
SCALAR_KINDS = (NumberColumn, MomentColumn, TextColumn)

SAMPLE_ROWS = 1000  # how many of a column's cells are looked at
_ENOUGH_NUMBERS = 50  # so many settle a column's kind, which keeps a wide batch quick
_BY_SAVED_NAME = {
    "open": Column,
    "number": NumberColumn,
    "level": TextColumn,
    "moment": MomentColumn,
    "bag": BagColumn,
    "vector": VectorColumn,
    "values": ValuesColumn,
}


def kind_of(name: Any, cells: Iterable[object], *, only_numbers: bool = False) -> Column:
    """Return the column that most of the first cells call for. On a tie, the earlier one wins."""
    votes: Counter[Column] = Counter()
    given = list(filterfalse(is_missing, cells))
    # "7" and then 7 show that the key's numbers are codes.
    if len(given) > 1 and values.is_code(given[0]) and not isinstance(given[1], str):
        is_same = values.is_scalar(given[1]) and level_key(given[0]) == level_key(given[1])
        if is_same and not only_numbers:
            return TextColumn(name, codes=True, instants=False)

    def vote_of(cell: object) -> Column:
        # A column of words would take a date too, so the first cell would decide between the two.
        rivals = () if values.as_moment(cell) else votes
        takers = (each for each in rivals if isinstance(each, SCALAR_KINDS) and each.takes(cell))
        return next(takers, None) or column_for(name, cell, only_numbers=only_numbers)

    # Text often repeats, and votes as it did before unless a new column has come up since.
    earlier: dict[tuple[str, int], Column] = {}
    for cell in given:
        if type(cell) is str:
            key = cell, len(votes)
            column = earlier[key] = earlier.get(key) or vote_of(cell)
        else:
            column = vote_of(cell)
        if type(column) is not Column:  # An empty cell has no say.
            votes[column] += 1
            if isinstance(column, NumberColumn) and votes[column] == _ENOUGH_NUMBERS:
                break
    typical = max(votes, key=votes.__getitem__, default=Column(name))
    # A list of one entry has no bar, so any bar shows that the words are lists. An id stays whole.
    may_be_lists = type(typical) is TextColumn and not (only_numbers or is_id(name, 1))
    if may_be_lists and any(isinstance(cell, str) and "|" in cell for cell in given):
        return BagColumn(name, separators="|")
    return typical


def column_for(name: Any, value: Any, *, only_numbers: bool = False) -> Column:
    """Return the column for a value. An id is a level or, with `only_numbers`, a number."""
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = np.asarray(value)
        value = value.ravel() if value.ndim else value[()]
    if is_missing(value):
        return Column(name)
    if isinstance(value, Mapping):
        return ValuesColumn(name) if value else Column(name)
    if hasattr(value, "tocsr") or isinstance(value, SparseVector):
        length = value.length if isinstance(value, SparseVector) else value.shape[-1]
        return VectorColumn(name, length, mostly_zero=True)
    if isinstance(value, COLLECTIONS):
        if len(value) == 0:
            return Column(name)
        if isinstance(value, set | frozenset) or isinstance(value[0], str):
            return BagColumn(name)
        return VectorColumn(name, len(value))
    if values.as_moment(value) is not None:
        return MomentColumn(name)
    if _is_level(value):
        return TextColumn(name, codes=is_id(name, 1) and values.is_code(value), instants=False)
    if is_id(name, value) and not only_numbers:
        return TextColumn(name, codes=True, instants=False)
    # This first number stands in for later missing ones. Anything else is refused when it is read.
    return NumberColumn(name, fill=values.as_number(value))


def is_id(name: Any, value: Any) -> bool:
    """Return whether a value is a whole number under a name like `id`, `store_id` or `user`."""
    if not isinstance(name, str) or isinstance(value, str):
        return False
    is_user = USER_NAME.search(name) and not isinstance(value, bool | np.bool_)
    number = values.as_number(value) if is_user or ID_NAME.search(name) else None
    return number is not None and number.is_integer()


def is_amount(name: Any, value: Any) -> bool:
    """Return whether a nested dict's field is a number, and neither a level nor an id."""
    is_number = not isinstance(value, str) and values.as_number(value) is not None
    # Here a plain word such as "user" is no id's name, since the dict may count words.
    return is_number and not (ID_NAME.search(str(name)) and is_id(name, value))


def _is_level(value: Any) -> bool:
    if isinstance(value, enum.Enum):
        return not isinstance(value, int)
    return isinstance(value, str | uuid.UUID | datetime.timedelta | np.timedelta64)


def column_to_json(column: Column) -> dict[str, Any]:
    kind = next(name for name, kind in _BY_SAVED_NAME.items() if type(column) is kind)
    return {"kind": kind} | asdict(column)


def column_from_json(saved: Mapping[str, Any]) -> Column:
    fields = dict(saved)
    if "levels" in fields:
        fields.setdefault("exact", False)  # as up to format 5
        fields["levels"] = tuple(fields["levels"])
    if fields.get("kind") == "bag":
        fields.setdefault("separators", " ")  # as in the files of earlier releases
    # Format 1 had only these two kinds, and did not name them.
    kind = fields.pop("kind", "level" if "levels" in fields else "number")
    return _BY_SAVED_NAME[kind](**fields)
