"""Telling which columns are unlikely to be meant as features: ids, timestamps and the like."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ulmc.features.columns import BagColumn, TextColumn
from ulmc.features.kinds import ID_NAME, USER_NAME
from ulmc.features.spelling import fold
from ulmc.support.checks import Floats
from ulmc.tables.cells import barred_cells, holds_numbers, kind_of
from ulmc.tables.dates import DATE_TEXT
from ulmc.tables.table import Mask, Table, present
from ulmc.tables.times import SPREADSHEET_DAYS, UNIX_TIMES, share_of_dates

FREE_TEXT = "it looks like free text"
_ID = "it looks like an id"
_TIME = "it looks like a timestamp"
# With no more distinct values than this, a column is a set of groups and cannot be an id.
_FEW = 20
_SAMPLE_VALUES = 1000
_MOST_NEW = 0.9  # Values recur unless over this fraction of them have not come before.
# A column of times may have so many different placeholders, such as 0, -1 and "never". Failing
# that, this fraction of its rows must be times.
_MOST_PLACEHOLDERS = 3
_LEAST_TIMES = 0.9
_TIME_NAME = re.compile(
    r"(?i:(^|[\W_])(date\w*|day|time\w*|ts|at|on|when|unix\w*|epoch|created|updated)|stamp)$"
    r"|[a-z](At|Date|Time)$"
)
# These ids recur within one occasion, and never afterwards.
_OCCASION_NAME = re.compile(
    "session|visit|request|impression|event|page|slate|query|search|order|transaction|basket|cart",
    re.IGNORECASE,
)
PROPENSITY_NAME = re.compile(r"propensity(.?score)?|pscore|probability", re.IGNORECASE)
_DIGITS = [(1990e4, 2071e4), (1990e10, 2071e10)]  # the ranges of 20250131 and 20250131140500
_CLOCK_TEXT = re.compile(r"\d\d?:\d\d:\d\d(\.\d+)?([ ,].*)?")
# A number with a unit after it or a symbol before it, such as 12 kg or #12.
_WITH_UNIT = re.compile(r"-?[\d.,]+ ?[^\d.,]{1,8}|[^\w.,]-?[\d.,]+")


def why_not(table: Table, name: str) -> str | None:
    """Return why a column is unlikely to be meant as a feature, if it is."""
    if name not in table.reasons:
        table.reasons[name] = _why_not(table, name)
    return table.reasons[name]


def _why_not(table: Table, name: str) -> str | None:
    if name in table.index:
        return "it was a data frame's index"
    if PROPENSITY_NAME.fullmatch(name):
        return "it looks like a propensity"
    if pa.types.is_temporal(table.columns[name].type):
        return "it is a timestamp or a duration"
    if not holds_numbers(table, name):
        return _why_not_text(name, _counts(table, name))
    numbers, _ = table.parse(name)
    return _why_not_numbers(name, present(numbers))


def why_not_lists(table: Table, column: BagColumn) -> str | None:
    """As `why_not`, for lists like a|b. Each list may be new, so long as their entries recur."""
    lists = barred_cells(table, column.name)[:_SAMPLE_VALUES].to_pylist()
    entries = Counter(entry for cell in lists for entry in column.plain(cell))
    return None if _recur(entries.values()) else why_not(table, column.name)


def user_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Return a log's columns of users' ids that recur. Those in `taken` have other roles.

    They are those with a user's name or, if there are none, any others that look like ids.
    """

    @cache
    def has_many_that_recur(name: str) -> bool:
        counts = _counts(table, name)
        return _are_many(len(counts), counts.sum()) and _recur(counts.tolist())

    def has_recurring_ids(name: str) -> bool:
        # Counting rules most text out, and takes far less time than telling what it stands for.
        if table.holds_lists(name) or (table.holds_text(name) and not has_many_that_recur(name)):
            return False
        if not (USER_NAME.search(name) or looks_like_id(table, name)):
            return False
        return type(kind_of(table, name)) is TextColumn and has_many_that_recur(name)

    # In a service's log, "id" is the decision's.
    skipped = {*taken, *table.index, *(["id"] if table.bookkeeping else [])}
    names = [name for name in table.columns if name not in skipped and has_recurring_ids(name)]
    named = [name for name in names if USER_NAME.search(name)]
    return named or [name for name in names if not _OCCASION_NAME.search(name)]


def looks_like_id(table: Table, name: str) -> bool:
    return why_not(table, name) == _ID


def looks_like_time(table: Table, name: str) -> bool:
    """Return whether a column holds times, with no placeholders among them."""
    kind = table.columns[name].type
    if pa.types.is_temporal(kind) or table.holds_lists(name):
        return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))
    return why_not(table, name) == _TIME


def holds_dates(table: Table, name: str) -> bool:
    """Return whether nearly every row has a date. A purchase's date or a time of day is not so."""
    if table.holds_lists(name):
        return False
    if holds_numbers(table, name):
        numbers, _ = table.parse(name)
        return looks_like_time(table, name) and len(present(numbers)) >= _LEAST_TIMES * table.rows
    cells = table.text(name)[:: 1 + table.rows // _SAMPLE_VALUES].to_pylist()
    return bool(np.mean([bool(DATE_TEXT.fullmatch(cell)) for cell in cells]) >= _LEAST_TIMES)


def _counts(table: Table, name: str) -> Any:
    """Return the number of rows for each text that is not empty."""
    texts, counts = table.text(name).value_counts().flatten()
    is_filled = pc.not_equal(texts, "")
    return pd.Series(counts.filter(is_filled).to_numpy(), texts.filter(is_filled).to_pandas())


def _are_many(distinct: int, rows: int) -> bool:
    """Return whether a column has too many distinct values to be a set of groups."""
    return bool(distinct > min(_FEW, rows / 2))


def _recur(counts: Collection[int]) -> bool:
    """Return whether values recur, given how many times each one comes."""
    return len(counts) < _MOST_NEW * sum(counts)


def _is_id_name(name: str) -> bool:
    return bool(ID_NAME.search(name)) or name.lower() == "index"


def _why_not_text(name: str, counts: Any) -> str | None:
    """`counts` has the number of rows for each text that is not empty."""
    distinct = counts.index.sort_values()
    filled = counts.sum()
    if not filled:
        return "it is empty"
    commonest = counts.nlargest(_SAMPLE_VALUES)
    found = (DATE_TEXT.fullmatch(cell) or _CLOCK_TEXT.fullmatch(cell) for cell in commonest.index)
    is_time = np.fromiter(map(bool, found), bool)
    if why := _why_not_times(commonest, is_time):
        return why
    if len(distinct) > _FEW and all(map(_WITH_UNIT.fullmatch, distinct)):
        return f"it holds numbers with units, such as {distinct[0]!r}; remove the units"
    if _is_id_name(name):
        return _ID if _are_many(len(distinct), filled) else None
    singletons = (counts == 1).sum()
    if singletons > max(_FEW, filled / 2) or singletons == filled >= 10:
        median_words = np.median([len(cell.split()) for cell in distinct[:_SAMPLE_VALUES]])
        return FREE_TEXT if median_words > 1 else _ID
    return None


def _why_not_numbers(name: str, values: Floats) -> str | None:
    if not values.size:
        return "it is empty"
    low, high = values.min(), values.max()
    in_order = _is_rising(values)
    # Numbers in the range of recent times are times only if they are sorted or the name says so.
    is_named = bool(_TIME_NAME.search(name))
    other_forms = [SPREADSHEET_DAYS, *_DIGITS] if is_named else []
    for start, stop in [*UNIX_TIMES.values(), *other_forms]:
        times = values[(start <= values) & (values <= stop)]
        if times.size and (is_named or (2 * len(times) > len(values) and _is_rising(times))):
            counts = pd.Series(values).value_counts()
            if why := _why_not_times(counts, counts.index.isin(times)):
                return why
    if is_named and share_of_dates(values) >= _LEAST_TIMES:
        return _TIME
    if _is_id_name(name) or (USER_NAME.search(name) and not (values % 1).any()):
        is_id = _are_many(len(pd.unique(values)), len(values))
    elif len(values) < _FEW:
        # In so short a column, only row numbers from 0 or 1 are ids.
        is_id = len(values) > 2 and low in (0, 1) and bool((np.diff(values) == 1).all())
    else:
        # Ids are distinct whole numbers: row numbers that may have been filtered or shuffled, or
        # long keys of about one length.
        is_compact = high - low < 2 * len(values)
        are_long_keys = 1e8 <= high / 10 <= low <= high / 2
        is_id = (
            (in_order or is_compact or are_long_keys)
            and all(map(float.is_integer, values))
            and len(pd.unique(values)) == len(values)
        )
    return _ID if is_id else None


def _why_not_times(counts: Any, is_time: Mask) -> str | None:
    """`counts` has the number of rows for each value, and `is_time` marks those that are times."""
    if is_time.all():
        return _TIME
    others = counts[~is_time]
    are_few = len(others) <= _MOST_PLACEHOLDERS and len(others) < is_time.sum()
    if are_few or counts[is_time].sum() >= _LEAST_TIMES * counts.sum():
        return f"{_TIME}, with placeholders such as {fold(others.idxmax())!r:.60}"
    return None


def _is_rising(values: Floats) -> bool:
    return bool(values[0] < values[-1] and (values[:-1] <= values[1:]).all())
