"""Times and durations, in whatever type they come, as seconds."""

import math
import numbers
import re
import time
import warnings
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, TypeAlias

import numpy as np

from ulmc.support import checks
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput

Time: TypeAlias = date | np.datetime64 | float
HalfLife: TypeAlias = float | timedelta

DAY = 86_400  # in seconds
_EPOCH = datetime(1970, 1, 1)
_EARLIEST = -6e10  # in the first century, so that a datetime holds it in any time zone
# How far in the future a time may be. Less would refuse simulations that run on from today, and
# more would let a mistyped year through.
_YEARS_AHEAD = 20
_YEAR_SECONDS = 365.25 * DAY
_ZONE_STEP = 900  # in seconds; time zones change their offsets only on the quarter hour
_DIGITS_OF_A_DAY = r"(199\d|20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"


def half_life(name: str, value: Any) -> HalfLife:
    """Return a count of updates as a float, or a duration as a plain timedelta."""
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        if not timedelta(milliseconds=1) <= value <= timedelta(days=100_000):
            raise ValueError(f"{name} must be between a millisecond and 100,000 days, not {value}")
        return timedelta(value.days, value.seconds, value.microseconds)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number of updates or a timedelta, not {value!r}")
    return checks.number(name, value, low=0.1, high=1e15)


def seconds(value: Any) -> float:
    """Return a time as Unix seconds. One without a time zone is local, whatever its type."""
    if isinstance(value, np.datetime64):
        return float(each_seconds(np.array([value]), numbered=False)[0])
    if isinstance(value, bool | np.timedelta64) or not isinstance(
        value, float | date | numbers.Real
    ):
        raise TypeError(f"a time must be a datetime or Unix seconds, not {value!r}")
    with suppress(ValueError, OverflowError):
        found = _timestamp(value) if isinstance(value, date) else float(value)
        if math.isfinite(found):
            return found
    raise BadInput(f"the time is {value}, which is missing or out of range")


def from_iso(text: str) -> datetime:
    """Parse ISO 8601 text, which may also end in UTC. Any other raises ValueError."""
    return datetime.fromisoformat(text.replace(" UTC", "Z"))


def from_text(text: str) -> float:
    """Return the Unix seconds of ISO 8601 text, which may also end in UTC or GMT."""
    return _timestamp(datetime.fromisoformat(_with_z(text.strip())))


def _with_z(text: str) -> str:
    return f"{text[:-3].removesuffix(' ')}Z" if text.endswith(("UTC", "GMT")) else text


def bound(name: str, value: Any) -> float:
    """Return one end of a period as Unix seconds. It may also be text, in ISO 8601 or seconds."""
    if isinstance(value, numbers.Integral) and re.fullmatch(_DIGITS_OF_A_DAY, str(value)):
        value = str(value)
    if not isinstance(value, str):
        return seconds(value)
    # Ten digits like 2025013112 could be Unix seconds, or a date and an hour.
    if not re.fullmatch(rf"{_DIGITS_OF_A_DAY}([01]\d|2[0-3])", value):
        with suppress(ValueError, OverflowError):
            is_seconds = re.fullmatch(r"[0-9]{9,11}(\.[0-9]*)?", value)
            return float(value) if is_seconds else from_text(value)
    raise ValueError(f"{name} must be a time like 2025-01-31 or 2025-01-31T12:00Z, not {value!r}")


def each_seconds(values: Any, numbered: bool = True) -> Floats:
    """Return a sequence of times as Unix seconds. If `numbered`, an error names its row."""
    kind = getattr(values, "dtype", getattr(values, "type", None))
    # Columns with a time zone, of pandas, pyarrow or polars, turn into UTC.
    is_utc = bool(getattr(kind, "tz", None) or getattr(kind, "time_zone", None))
    array = np.asarray(values, "datetime64[us]" if is_utc else None)
    if array.ndim != 1:
        raise ValueError(f"times must hold a time for each row, but has shape {array.shape}")
    if array.dtype.kind == "M":
        found = (array.astype("datetime64[us]") - np.datetime64(_EPOCH)) / np.timedelta64(1, "s")
        found = found if is_utc else from_local(found)
    elif array.dtype.kind in "iuf":
        found = array.astype(np.float64)
    else:
        found = np.array([_row_seconds(row, value) for row, value in enumerate(values)], np.float64)
    finite = np.isfinite(found)
    if not finite.all():
        row = int(finite.argmin())
        reason = f"the time is {array[row]}, which is missing or out of range"
        raise BadInput(reason, row if numbered else None)
    return np.asarray(found)


def require_plausible(moment: float, half_life: timedelta, row: int | None = None) -> None:
    """Refuse a time that must be a mistake, and warn of one that would erase what is known."""
    ahead = moment - time.time()
    if moment < _EARLIEST or ahead > _YEARS_AHEAD * _YEAR_SECONDS:
        raise BadInput(
            f"the time is {abs(ahead) / _YEAR_SECONDS:,.0f} years in the "
            f"{'future' if ahead > 0 else 'past'}: check its year, and that a number is in seconds",
            row,
        )
    if ahead > 10 * half_life.total_seconds():
        warnings.warn(
            "a time is over ten half-lives in the future, so the policy forgets all that happens "
            "up to now",
            RuntimeWarning,
            stacklevel=1,
        )


def require_each_plausible(moments: Floats, half_life: timedelta) -> None:
    """Apply `require_plausible` to the earliest and the latest time."""
    for row in (moments.argmin(), moments.argmax()) if moments.size else ():
        require_plausible(moments[row], half_life, int(row))


def _timestamp(value: date) -> float:
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    if value != value:  # NaT
        return math.nan
    try:
        # Call datetime's method, since pandas overrides it to read a time without a zone as UTC.
        return datetime.timestamp(value)
    except OSError:
        return value.replace(tzinfo=_usual_zone(value)).timestamp()


def to_local(moment: float) -> datetime:
    """Return the wall clock's time at these Unix seconds."""
    try:
        return datetime.fromtimestamp(moment)
    except OSError:
        in_utc = (_EPOCH + timedelta(seconds=moment)).replace(tzinfo=UTC)
        return in_utc.astimezone(_usual_zone(in_utc)).replace(tzinfo=None)


def _usual_zone(day: date) -> tzinfo | None:
    """Return the local zone on this day of the year. Windows knows none before 1970."""
    return datetime(2000, day.month, day.day).astimezone().tzinfo


def _row_seconds(row: int, value: Any) -> float:
    try:
        return seconds(value)
    except (BadInput, TypeError) as error:
        raise BadInput(str(error), row) from None


def from_local(readings: Floats) -> Floats:
    """Turn seconds since 1970 on the wall clock into Unix seconds."""
    # The zone's offset is looked up once for each distinct quarter of an hour.
    starts, which = np.unique(readings // _ZONE_STEP * _ZONE_STEP, return_inverse=True)
    shifts = np.full(len(starts), math.nan)
    for index, start in enumerate(starts.tolist()):
        with suppress(ValueError, OverflowError):
            shifts[index] = _timestamp(_EPOCH + timedelta(seconds=start)) - start
    return np.asarray(readings + shifts[which])
