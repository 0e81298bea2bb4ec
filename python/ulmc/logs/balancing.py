"""Weights under which each arm's rows stand for the whole log.

If an arm was played more as the base rate fell, its plain mean is too low, and no feature need
show why. Inverse propensities undo that.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.support.checks import Floats

# So many of an arm's rows share its largest weight. With fewer, one lucky row that was barely
# explored sets the arm's mean; with more, a short first stage of a roll-out is not made up for.
_MOST_CAPPED = 20


def balanced(
    arms: NDArray[Any], propensities: Floats | None, counts: Floats | None
) -> Floats | None:
    """Return each row's weight, or None if all are 1.

    An arm's weights add up to their effective sample size, so that its posterior is as wide as the
    weighted mean is noisy. Equal propensities therefore change nothing.
    """
    if propensities is None or np.ptp(propensities) == 0:
        return counts
    codes = pd.factorize(arms)[0]
    sizes = np.ones(len(arms)) if counts is None else counts
    weights, order = np.empty(len(arms)), np.lexsort((propensities, codes))
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        size, seen = sizes[rows], sizes[rows].cumsum()
        last = np.searchsorted(seen, min(_MOST_CAPPED, np.sqrt(seen[-1]) / 2, seen[-1]))
        inverse = np.minimum(propensities[rows[last]] / propensities[rows], 1)
        weights[rows] = size * inverse * (size @ inverse) / (size @ inverse**2)
    return weights
