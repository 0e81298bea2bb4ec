"""Reading a column that says when each row happened."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from ulmc.support import times
from ulmc.support.checks import Floats
from ulmc.support.errors import BadInput
from ulmc.tables.notices import logger
from ulmc.tables.table import Table


def read_times(table: Table, name: str, half_life: timedelta | None) -> Floats:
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


def _seconds(table: Table, name: str) -> Floats:
    column = table.columns[name]
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return times.each_seconds(column)
    if not pa.types.is_temporal(column.type) and not np.isnan(table.parse(name)[0][0]):
        return table.numbers(name)
    seconds = np.array([_parsed(cell) for cell in table.text(name).to_pylist()])
    table.refuse(
        name, np.isnan(seconds), "a time is needed, as 2025-01-31 14:05:00 or in Unix seconds"
    )
    return seconds


def _parsed(cell: Any) -> float:
    """Only ISO 8601 is read, since 01/02/2025 is another day in another country."""
    try:
        return datetime.fromisoformat(cell).timestamp()
    except (ValueError, OverflowError):
        return np.nan
