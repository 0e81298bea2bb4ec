"""The periods of an experiment. Arms are only compared within a period."""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ulmc.support.checks import Floats
from ulmc.support.times import DAY

_HOUR = 3600
_FEWEST_STEPS = 3  # An experiment is cut into days, or else hours, if it spans this many.
_MOST_TIMES = 400  # In a shorter one, up to this many repeating times are each a period.
# Otherwise it is cut into equal slices of time.
_MOST_SLICES = 30
_ROWS_PER_SLICE = 100
# Times in this range of seconds are dates. A smaller one is a count, such as a day's number.
_FIRST_DATE = 1e8
_LAST_DATE = 1e10


class Periods(NamedTuple):
    codes: NDArray[np.intp]  # of the rows, from 0 and in order of time
    starts: Floats | None = None  # each period's earliest time

    @property
    def are_dates(self) -> bool:
        return self.starts is not None and bool(_FIRST_DATE < self.starts[0] < _LAST_DATE)


def periods_of(times: Floats | None, rows: int) -> Periods:
    """Return each row's period: local days or, in a short experiment, hours or slices.

    A few times that repeat, such as the days' numbers, are the periods already.
    """
    if times is None:
        return Periods(np.zeros(rows, np.intp))
    distinct, codes = np.unique(times, return_inverse=True)
    span = distinct[-1] - distinct[0]
    step = next((unit for unit in (DAY, _HOUR) if span >= _FEWEST_STEPS * unit), None)
    if step is not None:
        # The time zone's offset is the one at the start, so a log gives one report in any season.
        start = np.clip(distinct[0], 0, _LAST_DATE)
        keys = (distinct + time.localtime(start).tm_gmtoff) // step
    elif len(distinct) <= min(_MOST_TIMES, 0.9 * rows):
        keys = distinct
    else:
        slices = min(_MOST_SLICES, rows // _ROWS_PER_SLICE + 1)
        keys = np.minimum((distinct - distinct[0]) * slices // (span or 1), slices - 1)
    _, firsts, coarse = np.unique(keys, return_index=True, return_inverse=True)
    return Periods(coarse[codes], distinct[firsts])
