"""Reading a column that says when each row happened."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ulmc.support import times
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

# The years 1990 to 2070, in the ways that a number can say them.
UNIX_TIMES = {unit: (6.3e8 * unit, 3.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)}
SPREADSHEET_DAYS = (32_800, 62_200)
DIGITS = {"%Y%m%d": (1990e4, 2071e4), "%Y%m%d%H%M%S": (1990e10, 2071e10)}

_RULE = "a time is needed, as 2025-01-31 14:05:00 or in Unix seconds"


def read_times(table: Table, name: str, half_life: timedelta | None = None) -> Floats:
    """Return Unix seconds. If they are to age rows by a `half_life`, they must be plausible."""
    try:
        seconds = _seconds(table, name)
        if half_life is not None:
            times.require_each_plausible(seconds, half_life)
    except BadInput as error:
        raise ValueError(
            f"{table.place(error.row or 0)}: column {name!r}: {error.reason}"
        ) from None
    if half_life is not None:
        first, last = (datetime.fromtimestamp(int(end)) for end in (seconds.min(), seconds.max()))
        span = (last - first) / half_life
        logger.info(f"times: from {first} to {last}, which is {span:,.1f} half-lives")
    return seconds


def order_in_time(table: Table, name: str) -> NDArray[Any] | None:
    """Return numbers that rise with a column of times, or None if it has gaps.

    Text that is not in ISO 8601 has no sure order, and is returned as levels.
    """
    cells = table.categories(name)
    if (cells == "").any():
        return None
    if not pa.types.is_temporal(table.columns[name].type) and not table.parse(name)[1].any():
        return table.parse(name)[0]
    seconds = np.array([_parsed(cell) for cell in cells.categories])
    return np.asarray(cells, object) if np.isnan(seconds).any() else seconds[cells.codes]


def _seconds(table: Table, name: str) -> Floats:
    column = table.columns[name]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return times.each_seconds(column)
    if not pa.types.is_temporal(column.type) and not np.isnan(table.parse(name)[0][0]):
        return _from_numbers(table, name, table.numbers(name))
    cells = table.categories(name)
    seconds = np.array([_parsed(cell) for cell in cells.categories])[cells.codes]
    table.refuse(name, np.isnan(seconds), _RULE)
    return np.asarray(seconds)


def _from_numbers(table: Table, name: str, numbers: Floats) -> Floats:
    """Numbers are seconds, unless most of them are recent times in another form."""

    def is_form(form: str, low: float, high: float) -> bool:
        is_within = (low <= numbers) & (numbers <= high)
        if is_within.mean() <= 0.9:
            return False
        table.refuse(name, ~is_within, f"the other times are {form}")
        logger.info(f"column {name!r}: reading the times as {form}")
        return True

    if is_form("a spreadsheet's days", *SPREADSHEET_DAYS):
        dates = pd.to_datetime(numbers, unit="D", origin="1899-12-30").round("ms")
        return times.each_seconds(dates.to_numpy())
    for pattern, limits in DIGITS.items():
        if is_form("dates like 20250131", *limits):
            digits = numbers.astype(np.int64).astype(str)
            dates = pd.to_datetime(digits, format=pattern, errors="coerce")
            table.refuse(name, np.asarray(dates.isna()), "that is no date")
            return times.each_seconds(dates.to_numpy())
    for unit, limits in UNIX_TIMES.items():
        if unit > 1 and is_form(f"Unix time, in {unit:,.0f} parts of a second", *limits):
            return numbers / unit
    return numbers


def _parsed(cell: Any) -> float:
    """Only ISO 8601 is read, since 01/02/2025 is another day in another country."""
    try:
        return times.from_text(cell)
    except (ValueError, OverflowError):
        return np.nan
