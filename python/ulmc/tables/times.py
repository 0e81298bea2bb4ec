"""Reading a column that says when each row happened."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ulmc.support import times
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput
from ulmc.tables.dates import ADVICE, read_dates
from ulmc.tables.notices import logger
from ulmc.tables.table import Table

# The range of the years 1990 to 2070 in Unix time (by ticks per second), and in a spreadsheet's
# day numbers.
UNIX_TIMES = {unit: (6.3e8 * unit, 3.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)}
SPREADSHEET_DAYS = (32_800, 62_200)

_SAMPLE_VALUES = 1000
_YEAR = r"(199\d|20[0-6]\d)"
_MONTH = r"(0[1-9]|1[0-2])"
_DAY = r"(0[1-9]|[12]\d|3[01])"
# These digits are read: 20250131, which may go on with the hour, the minute and the second.
_YEAR_FIRST = rf"{_YEAR}{_MONTH}{_DAY}(([01]\d|2[0-3])([0-5]\d){{0,2}})?"
# These are refused, since most of them could be several dates.
_UNCLEAR_DIGITS = (
    rf"{_YEAR}{_MONTH}{_DAY}\.\d+",  # 20250131.5
    rf"{_DAY}{_MONTH}({_YEAR}|\d\d)|{_DAY}\.{_MONTH}",  # 31012025, 310125 and 31.01
    rf"{_MONTH}{_DAY}({_YEAR}|\d\d)|{_MONTH}\.{_DAY}",  # 01312025, 013125 and 01.31
    rf"\d\d{_MONTH}{_DAY}|2\d{_MONTH}{_DAY}[0-2]\d([0-5]\d)?",  # 250131 and 2501311405
    rf"{_YEAR}(\.?[0-5]\d|[0-3]\d\d)?|{_MONTH}\.?{_YEAR}",  # a year, with a month, week or day
)


def read_times(table: Table, name: str, half_life: timedelta | None = None) -> Floats:
    """Return a column as Unix seconds. With a `half_life`, refuse implausible times."""
    try:
        seconds = table.once(name, _seconds)
        if half_life is not None:
            times.require_each_plausible(seconds, half_life)
    except BadInput as error:
        raise ValueError(
            f"{table.place(error.row or 0)}: column {name!r}: {error.reason}"
        ) from None
    if half_life is not None:
        first, last = (times.to_local(int(end)) for end in (seconds.min(), seconds.max()))
        span = (last - first) / half_life
        logger.info(f"times: from {first} to {last}, which is {span:,.1f} half-lives")
    return seconds


def order_in_time(table: Table, name: str) -> NDArray[Any] | None:
    """Return numbers that rise with a column of times, or None if it has gaps.

    Text that cannot be read as times is returned as text.
    """
    cells = table.categories(name)
    if (cells == "").any():
        return None
    if not pa.types.is_temporal(table.columns[name].type):
        numbers, is_word = table.parse(name)
        if not is_word.any():
            return numbers
    with suppress(ValueError):
        return read_dates(table, name)
    return np.asarray(cells, object)


def share_of_dates(
    numbers: Floats, forms: Sequence[str] = (_YEAR_FIRST, *_UNCLEAR_DIGITS)
) -> float:
    """Return the largest share of the numbers that are a date's digits in one of these forms."""
    sample = numbers[:: 1 + len(numbers) // _SAMPLE_VALUES].tolist()
    texts = [f"{number:.15g}" for number in sample]
    # As a number, a date has lost any zero at its start, and the last one of 31.10.
    texts = [text + "0" if re.search(r"\.\d$", text) else text for text in texts]
    counts = (
        sum(bool(re.fullmatch(form, text) or re.fullmatch(form, f"0{text}")) for text in texts)
        for form in forms
    )
    return max(counts) / len(texts)


def _seconds(table: Table, name: str) -> Floats:
    column = table.columns[name]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return times.each_seconds(column)
    if not pa.types.is_temporal(column.type):
        numbers, _ = table.parse(name)
        if not np.isnan(numbers[0]):  # The first cell decides between numbers and text.
            return _from_numbers(table, name, table.numbers(name))
    return read_dates(table, name)


def _from_numbers(table: Table, name: str, numbers: Floats) -> Floats:
    """Return Unix seconds, which the numbers are unless most are recent times in another form."""

    def is_form(form: str, low: float, high: float) -> bool:
        """Return whether over 90% of the numbers are in the range. If so, refuse any others."""
        is_within = (low <= numbers) & (numbers <= high)
        if is_within.mean() <= 0.9:
            return False
        table.refuse(name, ~is_within, f"the other times are {form}")
        logger.info(f"column {name!r}: reading the times as {form}")
        return True

    if is_form("a spreadsheet's days", *SPREADSHEET_DAYS):
        dates = pd.to_datetime(numbers, unit="D", origin="1899-12-30").round("ms")
        return times.each_seconds(dates.to_numpy())
    if share_of_dates(numbers, [_YEAR_FIRST]) > 0.5:
        digits = pd.Series(numbers).map("{:.15g}".format)
        padded = digits.str.ljust(14, "0").where(digits.str.fullmatch(_YEAR_FIRST))
        dates = pd.to_datetime(padded, format="%Y%m%d%H%M%S", errors="coerce")
        table.refuse(name, np.asarray(dates.isna()), "the other times are dates like 20250131")
        logger.info(f"column {name!r}: reading the times as dates like 20250131")
        return times.each_seconds(dates.to_numpy())
    for unit, limits in UNIX_TIMES.items():
        if unit > 1 and is_form(f"Unix time, in {unit:,.0f} parts of a second", *limits):
            return numbers / unit
    first, last = UNIX_TIMES[1]
    if share_of_dates(numbers, _UNCLEAR_DIGITS) > 0.5 or np.median(numbers) > last:
        rule = f"such digits do not show which date they are: {ADVICE}"
        table.refuse(name, np.ones(table.rows, bool), rule)
    is_stray = (numbers < first) | (numbers > last)
    if is_stray.any() and is_stray.mean() < 0.5:
        logger.warning(
            f"{table.describe(name, is_stray)}: reading that as Unix time too, which puts it "
            "before 1990 or after 2070"
        )
    return numbers
