"""Inferring the kind of column from a value. Dicts, frames and files all use these rules."""

import datetime
import enum
import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict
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
from ulmc.features.spelling import is_missing
from ulmc.features.values import COLLECTIONS, SparseVector

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$|^(?i:userid)$")

# One key may have a column of each of these kinds. They are offered a value in this order.
SCALAR_KINDS = (NumberColumn, MomentColumn, TextColumn)

_CODE = re.compile(r"\s*-?[0-9]+(\.[0-9]+)?\s*")
_BY_SAVED_NAME = {
    "open": Column,
    "number": NumberColumn,
    "level": TextColumn,
    "moment": MomentColumn,
    "bag": BagColumn,
    "vector": VectorColumn,
    "values": ValuesColumn,
}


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
    if _is_moment(value):
        return MomentColumn(name)
    if _is_level(value):
        # A numeral that comes as text is a code, so the same numeral as a number is that code.
        is_code = isinstance(value, str) and bool(_CODE.fullmatch(value))
        return TextColumn(name, codes=is_code, instants=False)
    if is_id(name, value) and not only_numbers:
        return TextColumn(name, codes=True, instants=False)
    # `number` refuses anything else. This first number also stands in for later missing ones.
    return NumberColumn(name, fill=Column(name).number(value))


def is_id(name: Any, value: Any) -> bool:
    """Return whether a value is a whole number under a name like `id` or `store_id`."""
    if not (isinstance(name, str) and ID_NAME.search(name)) or isinstance(value, str):
        return False
    number = values.as_number(value)
    return number is not None and number.is_integer()


def is_amount(name: Any, value: Any) -> bool:
    """Return whether a nested dict's field is a number, and neither a level nor an id."""
    is_number = not isinstance(value, str) and values.as_number(value) is not None
    return is_number and not is_id(name, value)


def _is_moment(value: Any) -> bool:
    """Return whether a value is a date, a time or both.

    Text that is only a date is often a name, such as a version's, so it does not count.
    """
    moment = values.as_moment(value)
    return moment is not None and not (isinstance(value, str) and type(moment) is datetime.date)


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
        fields["levels"] = tuple(fields["levels"])
    # Format 1 had only these two kinds, and did not name them.
    kind = fields.pop("kind", "level" if "levels" in fields else "number")
    return _BY_SAVED_NAME[kind](**fields)
