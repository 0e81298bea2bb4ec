"""The batches in which a policy learns a log. To the policy, each batch is one moment."""

from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from ulmc.logs.log import Log
from ulmc.policies.learned import Hashes
from ulmc.support.times import HalfLife
from ulmc.tables.notices import CHUNK_ROWS

# A log with times is cut into about this many moments. More follow faster drift, and take longer.
_MOMENTS = 200
# The first batch has about this many numbers. A row counts as its features plus an overhead.
_FIRST_CELLS = 2**22
_ROW_OVERHEAD = 32


def batches(log: Log, hashes: Hashes, half_life: HalfLife | None) -> list[NDArray[np.intp]]:
    """Return each batch's rows.

    A half-life says how rows age: by their times or, if it counts updates, by their places in the
    log. Without one, rows that have times come in that order, so that the policy follows drift.
    """
    in_file_order = not isinstance(half_life, timedelta | None)
    order = np.arange(len(hashes)) if in_file_order else _shuffled(log, hashes)
    moments = [order]
    if log.times is not None and half_life is None:
        order = order[np.argsort(log.times[order], kind="stable")]
        times = log.times[order]
        # Rows of one time stay together.
        starts = np.searchsorted(times, times[:: 1 + len(times) // _MOMENTS])
        moments = np.split(order, np.unique(starts)[1:])
    # The first batch is fitted as a whole, so it is as large as memory easily allows.
    first_batch_rows = max(
        CHUNK_ROWS, _FIRST_CELLS // (_ROW_OVERHEAD + log.inputs.contexts.encoding.width)
    )
    found: list[NDArray[np.intp]] = []
    for moment in moments:
        first_cut = CHUNK_ROWS if found else first_batch_rows
        found += np.split(moment, range(first_cut, len(moment), CHUNK_ROWS))
    return found


def _shuffled(log: Log, hashes: Hashes) -> NDArray[np.intp]:
    """Return a shuffled order that depends on the rows' contents, and not on their file order."""
    keys = [column for column in (log.times, log.weights, hashes) if column is not None]
    return np.random.default_rng(0).permutation(np.lexsort(keys))
