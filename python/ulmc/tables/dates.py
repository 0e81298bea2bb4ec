"""Reading dates and times of day as people's files spell them, with one format for a column."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ulmc.support import times
from ulmc.support.checks import Floats
from ulmc.tables.table import Mask, Table

ADVICE = "write it like 2025-01-31 or 2025-01-31 14:05"

# The formats are listed, since pandas cannot guess those with "1:00 PM" or a two-digit year.
_DAYS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d"]
_DAYS += ["%d %m %y", "%m %d %y", "%d %b %y", "%b %d %y"]
_CLOCKS = ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%H:%M:%S.%f", "%I:%M:%S.%f%p"]
# The groups are the time of day, the name of UTC, and an offset from it.
_CLOCK = re.compile(r"T?(?<!\d)(\d\d?:\d\d[\d:.]*\s?(?:[AP]M)?)\s?(UTC|GMT|Z)?\s?([-+][\d:]+)?")
# A date can do without its weekday, its punctuation, "th", "at", and the end of its month's name.
_FILLER = re.compile(
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|[\W年月日]|(?<=\d)(ST|ND|RD|TH)|\bAT\b|(?<=[A-Z]{3})[A-Z]+"
)


def read_dates(table: Table, name: str) -> Floats:
    """Return a column of text as Unix seconds. Refuse it if it can be read in two ways."""
    cells = table.categories(name)
    texts = cells.categories.tolist()
    seconds = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        with suppress(ValueError, OverflowError):
            seconds[index] = times.from_text(text)
    is_unclear = np.zeros(len(texts), bool)
    if np.isnan(seconds).any():
        spelled, is_unclear = _spelled(texts)
        # If neither way reads every cell, the better one shows which cells are at fault.
        seconds = min(seconds, spelled, key=lambda found: np.isnan(found[cells.codes]).sum())
    rule = f"a time is needed, with its date, in one format for the whole column: {ADVICE}"
    table.refuse(name, np.isnan(seconds)[cells.codes], rule)
    rule = f"nothing in the column tells the day from the month or the year: {ADVICE}"
    table.refuse(name, is_unclear[cells.codes], rule)
    return np.asarray(seconds[cells.codes])


def _spelled(texts: Sequence[str]) -> tuple[Floats, Mask]:
    """Return Unix seconds, or NaN, and a mask of the texts that could be another day."""
    days, clocks, zones = map(pd.Categorical, zip(*map(_parts, texts), strict=True))
    midnights, is_unclear = _midnights([_FILLER.sub(" ", day).strip() for day in days.categories])
    since_midnight = _since_midnight(clocks.categories)
    on_the_wall = midnights[days.codes] + since_midnight[clocks.codes]
    shifts = _parsed("1970 " + zones.categories, "%Y %z")
    seconds = np.where(
        zones == "", times.from_local(on_the_wall), on_the_wall + shifts[zones.codes]
    )
    return seconds, is_unclear[days.codes]


def _parts(text: str) -> tuple[str, str, str]:
    """Split text into its date, its time of day, and its zone, which is "" for local time."""
    text = text.upper()
    found = _CLOCK.search(text)
    if found is None:
        return text, "0:00", ""
    clock, utc, offset = found.groups()
    return text.replace(found[0], " "), "".join(clock.split()), offset or ("Z" if utc else "")


def _midnights(days: Sequence[str]) -> tuple[Floats, Mask]:
    """Read dates in the format that suits most, and mark those that another format reads apart."""
    readings = [_parsed(days, form) for form in _DAYS]
    best = min(readings, key=lambda found: np.isnan(found).sum())
    rivals = [other for other in readings if not np.isnan(other).any()]
    # A two-digit year is taken to come last, unless the dates lie closer together with it first.
    year_first = _parsed(days, "%y %m %d")
    if np.ptp(year_first) < np.ptp(best):
        rivals.append(year_first)
    return best, np.any([other != best for other in [best, *rivals]], axis=0)


def _since_midnight(clocks: pd.Index) -> Floats:
    seconds = np.full(len(clocks), np.nan)
    for form in _CLOCKS:
        is_unread = np.isnan(seconds)
        seconds[is_unread] = _parsed("1970 " + clocks[is_unread], f"%Y {form}")
    return seconds


def _parsed(texts: Sequence[str], form: str) -> Floats:
    """Return the seconds since 1970 in UTC, or NaN where a text is not in this format."""
    found = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    return np.array((found - pd.Timestamp(0, tz="UTC")).total_seconds(), float)
