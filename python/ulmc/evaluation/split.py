"""Whether the arms of a fixed split were played on the same kind of rows.

A feature that differs by arm is either an outcome that came after the choice, or a sign that the
split was not random. Nothing in the log says which. A date that every row has is not an outcome.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ulmc.logs.diagnostics import chi_square_tail
from ulmc.logs.outcomes import Outcomes
from ulmc.logs.units import Units
from ulmc.support.checks import Floats
from ulmc.tables.exclusions import looks_like_time
from ulmc.tables.times import order_in_time

_FALSE_ALARM_RATE = 0.005  # the chance that a random split has some feature which seems to differ
_BINS = 4  # for a numeric feature; more bins would find a small shift less often
_MOST_LEVELS = 20  # Rarer levels share one group.
# A date rules out a verdict if its p-value is below the first, and it moves an arm's share by more
# than the second.
_DATE_P_VALUE = 1e-6
_LEAST_GAP = 0.1
_LEAST_EXPECTED = 5  # The chi-square test needs about this many rows in a cell.
_SAMPLE_ROWS = 200_000


class _Comparison(NamedTuple):
    p_value: float
    gap: float  # the most that an arm's share of a group differs from its overall share


class Split:
    """Tests on a sample of rows for columns whose values differ by arm."""

    def __init__(self, outcomes: Outcomes, arms: NDArray[np.intp], units: Units | None) -> None:
        self._outcomes = outcomes
        # A unit's rows share their arm, so only one of them is evidence.
        rows: NDArray[np.intp]
        if units is None:
            rows = np.arange(len(arms))
        else:
            _, rows = np.unique(units.codes, return_index=True)
        self._rows = np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS]
        self._arms = arms[self._rows]
        self._counts = None if outcomes.counts is None else outcomes.counts[self._rows]

    def uneven_features(self, features: Mapping[Any, NDArray[Any]]) -> list[Any]:
        return [
            name
            for name, values in features.items()
            if self._compare(values).p_value < _FALSE_ALARM_RATE / len(features)
        ]

    def uneven_dates(self) -> list[str]:
        table = self._outcomes.table
        names = self._outcomes.names
        others = [name for name in table.columns if name not in self._outcomes.taken]
        dates = [name for name in others if looks_like_time(table, name)]
        if "time" in names:
            dates.append(names["time"])
        found = []
        for name in dates:
            order = order_in_time(table, name)
            if order is None:  # A date with gaps, such as the time of a purchase, is an outcome.
                continue
            p_value, gap = self._compare(order)
            if p_value < _DATE_P_VALUE and gap > _LEAST_GAP:
                found.append(name)
        return found

    def _compare(self, values: NDArray[Any]) -> _Comparison:
        """Test whether the values are independent of the arm, by Pearson's chi-square."""
        groups = _groups(values[self._rows])
        arm_count = self._arms.max() + 1
        cells = np.bincount(
            groups * arm_count + self._arms, self._counts, (groups.max() + 1) * arm_count
        )
        observed = cells.reshape(-1, arm_count)
        observed = observed[observed.any(axis=1)][:, observed.any(axis=0)]
        sizes = observed.sum(axis=1, keepdims=True)
        expected = sizes * observed.sum(axis=0) / observed.sum()
        is_large = expected.mean(axis=1) >= _LEAST_EXPECTED
        degrees_of_freedom = (is_large.sum() - 1) * (observed.shape[1] - 1)
        if degrees_of_freedom < 1:
            return _Comparison(1.0, 0.0)
        gaps = (observed - expected)[is_large]
        p_value = chi_square_tail(float((gaps**2 / expected[is_large]).sum()), degrees_of_freedom)
        return _Comparison(p_value, float(np.abs(gaps / sizes[is_large]).max()))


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
