"""Whether the arms of a fixed split met the same kind of rows.

A feature that differs by arm is either an outcome that came after the choice, or a sign that the
split was not random. Nothing in the log says which. A date that differs by arm is no outcome.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.logs.diagnostics import chi_square_tail
from ulmc.logs.outcomes import Outcomes
from ulmc.logs.units import Units
from ulmc.support.checks import Floats
from ulmc.tables.exclusions import looks_like_time
from ulmc.tables.times import order_in_time

_CHANCE = 0.005  # that a random split has some feature which seems to differ
_BINS = 4  # of a number; more would find a small shift less often
_MOST_LEVELS = 20
# A date has to differ so surely, and by so much of an arm's share, to rule a verdict out.
_CHANCE_OF_DATE, _LEAST_GAP = 1e-6, 0.1
_SAMPLE_ROWS = 200_000


class Split:
    def __init__(self, outcomes: Outcomes, arms: NDArray[np.intp], units: Units | None) -> None:
        self._outcomes = outcomes
        # A unit's rows share their arm, so only one of them is evidence.
        rows = np.arange(len(arms)) if units is None else np.unique(units.codes, True)[1]
        self._rows = np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS]
        self._arms = arms[self._rows]
        self._counts = None if outcomes.counts is None else outcomes.counts[self._rows]

    def uneven_features(self, features: Mapping[Any, NDArray[Any]]) -> list[Any]:
        return [
            name
            for name, values in features.items()
            if self._compare(values)[0] < _CHANCE / len(features)
        ]

    def uneven_dates(self) -> list[str]:
        table, names = self._outcomes.table, self._outcomes.names
        others = [name for name in table.columns if name not in self._outcomes.taken]
        dates = [name for name in others if looks_like_time(table, name)]
        found = []
        for name in [*dates, *([names["time"]] if "time" in names else [])]:
            # One with gaps, such as the time of a purchase, is an outcome.
            if (order := order_in_time(table, name)) is not None:
                chance, gap = self._compare(order)
                found += [name] * (chance < _CHANCE_OF_DATE and gap > _LEAST_GAP)
        return found

    def _compare(self, values: NDArray[Any]) -> tuple[float, float]:
        """Return Pearson's p-value, and the most that an arm's share differs from its usual one."""
        groups = _groups(values[self._rows])
        arms = self._arms.max() + 1
        cells = np.bincount(groups * arms + self._arms, self._counts, (groups.max() + 1) * arms)
        observed = cells.reshape(-1, arms)
        observed = observed[observed.any(axis=1)][:, observed.any(axis=0)]
        sizes = observed.sum(axis=1, keepdims=True)
        expected = sizes * observed.sum(axis=0) / observed.sum()
        # The test needs a few rows in each cell.
        is_large = expected.mean(axis=1) >= 5
        free = (is_large.sum() - 1) * (observed.shape[1] - 1)
        if free < 1:
            return 1.0, 0.0
        gaps = (observed - expected)[is_large]
        chance = chi_square_tail(float((gaps**2 / expected[is_large]).sum()), free)
        return chance, float(np.abs(gaps / sizes[is_large]).max())


def _groups(values: NDArray[Any]) -> NDArray[np.intp]:
    """Return a code for each of the commonest levels or, for many numbers, for each quartile."""
    try:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
    except TypeError:  # lists and the like
        return np.zeros(len(values), np.intp)
    if values.dtype == object:
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        return np.asarray(np.minimum(ranks, _MOST_LEVELS)[codes])
    if len(distinct) <= _BINS:
        return np.asarray(codes)
    numbers: Floats = values
    edges = np.nanquantile(numbers, np.arange(1, _BINS) / _BINS, method="lower")
    return np.where(np.isnan(numbers), _BINS, np.searchsorted(edges, numbers))
