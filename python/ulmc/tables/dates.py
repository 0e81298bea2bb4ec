"""Reading dates and times of day as people's files spell them, with one format for a column."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.features.values import as_moment
from ulmc.support import times
from ulmc.support.checks import Floats
from ulmc.tables.table import Mask, Table, objects

ADVICE = "write it like 2025-01-31 or 2025-01-31 14:05"
_UNREAD = f"a time is needed, with its date, in one format for the whole column: {ADVICE}"
_UNCLEAR = f"nothing in the column tells the day from the month or the year: {ADVICE}"

# Text that looks like a date, whether or not it can be read.
DATE_TEXT = re.compile(
    r"""([a-z]{3,9},?\ )?
        ( \d{4}[-/.年]\ ?\d\d?[-/.月]\ ?\d\d?[.日]? | \d\d?[-/.]\ ?\d\d?[-/.]\ ?(19|20)\d\d\.?
        | \d\d?/\d\d?/\d\d | \d\d\.[01]\d\.\d\d | \d\d-\d\d-\d\d | \d{4}[- ][a-z]{3}[- ]\d\d?
        | \d\d?(\.|st|nd|rd|th)?[-/ ][a-z]{3,9}[.,]?[-/ ](19|20)\d\d
        | \d\d?[-/ ](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ]\d\d
        | [a-z]{3,9}\.?[- ]\d\d?(st|nd|rd|th)?,?[- ]([\d:]{8}\ )?\d{4} ) ([t ,:].*)?""",
    re.IGNORECASE | re.VERBOSE,
)

# The formats are listed, since pandas cannot guess those with "1:00 PM" or a two-digit year.
_DAYS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d"]
_DAYS += ["%d %m %y", "%m %d %y", "%d %b %y", "%b %d %y"]
_CLOCKS = ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%H:%M:%S.%f", "%I:%M:%S.%f%p"]
# The groups are the time of day, the name of UTC, and an offset from it.
# 10:00-11:00 is a range of hours, and has no offset.
_CLOCK = re.compile(
    r"T?(?<!\d)(\d\d?:\d\d[\d:.]*\s?(?:[AP]M)?)\s?(UTC|GMT|Z)?\s?"
    r"((?!(?<=[ T]\d\d:\d\d)-|(?<=[ T]\d:\d\d)-)[-+][\d:]+)?"
)
# A date can do without its weekday, its punctuation, "th", "at", and the end of its month's name.
_FILLER = re.compile(
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|[\W年月日]|(?<=\d)(ST|ND|RD|TH)|\bAT\b|(?<=[A-Z]{3})[A-Z]+"
)


class _Reading(NamedTuple):
    """What some texts say. The seconds are NaN where a text cannot be read."""

    seconds: Floats  # in Unix time
    on_the_wall: Floats  # the seconds since 1970 in each text's own time zone
    is_unclear: Mask  # whether the text could be another day too


def read_dates(table: Table, name: str) -> Floats:
    """Return a column of text as Unix seconds. Refuse it if it can be read in two ways."""
    seconds, is_unclear = best_dates(table, name)
    table.refuse(name, np.isnan(seconds), _UNREAD)
    table.refuse(name, is_unclear, _UNCLEAR)
    return seconds


def best_dates(table: Table, name: str) -> tuple[Floats, Mask]:
    """Return each cell's Unix seconds or NaN, and whether it could be read in another way."""
    cells = table.categories(name)
    texts = cells.categories.tolist()
    seconds = np.fromiter(map(_iso_seconds, texts), float, len(texts))
    is_unclear = np.zeros(len(texts), bool)
    if np.isnan(seconds).any():
        spelled, _, is_unclear = _spelled(texts)
        # If neither way reads every cell, the better one shows which cells are at fault.
        seconds = min(seconds, spelled, key=lambda found: np.isnan(found[cells.codes]).sum())
    return seconds[cells.codes], is_unclear[cells.codes]


def read_moments(table: Table, name: str) -> NDArray[Any]:
    """Return a feature's cells, with datetimes for the dates in text. Other cells are unchanged."""
    if not table.holds_text(name):
        return table.values(name)
    cells = table.categories(name)
    texts = objects(cells.categories.tolist())
    moments = objects(list(map(as_moment, texts)))
    is_iso = pd.notna(moments)
    is_spelled = ~is_iso
    is_spelled[~is_iso] = [bool(DATE_TEXT.fullmatch(text)) for text in texts[~is_iso]]
    if is_spelled.any():
        _, on_the_wall, is_unclear = _spelled(texts.tolist())
        if not is_iso.any():  # Among ISO times, one like 0000-00-00 is a word.
            table.refuse(name, (is_spelled & np.isnan(on_the_wall))[cells.codes], _UNREAD)
        is_read = ~is_iso & ~np.isnan(on_the_wall)
        table.refuse(name, (is_read & is_unclear)[cells.codes], _UNCLEAR)
        moments[is_read] = on_the_wall[is_read].astype("datetime64[s]").astype(datetime)
    found = moments[cells.codes]
    is_other = pd.isna(found)
    return np.where(is_other, table.values(name), found) if is_other.any() else found


def _iso_seconds(text: str) -> float:
    """Return the Unix seconds of a text, or NaN if it is not in ISO 8601."""
    try:
        return times.from_text(text)
    except (ValueError, OverflowError):
        return np.nan


def _spelled(texts: Sequence[str]) -> _Reading:
    days, clocks, zones = map(pd.Categorical, zip(*map(_parts, texts), strict=True))
    midnights, is_unclear = _midnights([_FILLER.sub(" ", day).strip() for day in days.categories])
    on_the_wall = midnights[days.codes] + _since_midnight(clocks.categories)[clocks.codes]
    in_zone = on_the_wall + _parsed("1970 " + zones.categories, "%Y %z")[zones.codes]
    seconds = np.where(zones == "", times.from_local(on_the_wall), in_zone)
    return _Reading(seconds, on_the_wall, is_unclear[days.codes])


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
    is_read = ~np.isnan(best)
    # A two-digit year is taken to come last, unless the dates lie closer together with it first.
    year_first = _parsed(days, "%y %m %d")
    if is_read.any() and np.ptp(year_first[is_read]) < np.ptp(best[is_read]):
        readings.append(year_first)
    rivals = [other for other in readings if not np.isnan(other[is_read]).any()]
    return best, np.any([other != best for other in rivals], axis=0)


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
