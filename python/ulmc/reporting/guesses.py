"""Checking the column that a report took for the time, where no option named one.

Without propensities, a report assumes that the split is steady within each period. If the guess is
the date of a sign-up, its periods hide a roll-out, and equal arms get a winner. The true time then
shows the arms' shares changing among the rows of one period.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from ulmc.features.spelling import fold_name
from ulmc.logs.checks import LEAST_EXPECTED, SPLIT_P_VALUE, chi_square_tail
from ulmc.logs.grouping import Indices, by_quartile, cross_table
from ulmc.logs.outcomes import Outcomes
from ulmc.reporting.periods import periods_of
from ulmc.support.checks import Floats
from ulmc.tables.cells import holds_numbers
from ulmc.tables.dates import best_dates
from ulmc.tables.exclusions import holds_dates
from ulmc.tables.table import Table
from ulmc.tables.times import read_times

_ADVICE = "name with --time the one that says when each row's arm was shown"


def check_guessed_time(found: Outcomes, parts: Sequence[Outcomes], is_stated: bool) -> None:
    """Refuse a doubtful guess. `found` has the rows of the `parts`, which each have a table.

    `is_stated` says whether the user gave the propensities.
    """
    if found.times is None:
        return
    guesses = {fold_name(part.names["time"]): part.names["time"] for part in parts}
    rivals = [{fold_name(x): x for x in part.free if holds_dates(part.table, x)} for part in parts]
    if any(guesses.keys() & rival.keys() for rival in rivals):
        names = " and ".join(map(repr, guesses.values()))
        raise ValueError(f"the tables have columns {names} in different orders: {_ADVICE}")
    periods = periods_of(found.times, len(found.played)).codes
    sizes = cross_table(periods, found.played, len(found.arms), found.decisions)
    if not found.is_fixed or (is_stated and not found.contradicts_propensities(sizes)):
        return
    for key, name in rivals[0].items():
        if not all(key in rival for rival in rivals):
            continue
        columns = zip(parts, rivals, strict=True)
        dates = np.concatenate([_with_gaps(part.table, rival[key]) for part, rival in columns])
        if _changes_within(found, periods, dates):
            raise ValueError(
                f"columns {found.names['time']!r} and {name!r} both hold dates, and the arms' "
                f"shares change with {name!r}: {_ADVICE}"
            )


def _with_gaps(table: Table, name: str) -> Floats:
    """Return a column as Unix seconds, with NaN for each cell that does not read as a time."""
    if table.holds_text(name) and not holds_numbers(table, name):
        return best_dates(table, name)[0]
    is_filled = np.asarray(table.categories(name) != "")
    seconds = np.full(table.rows, np.nan)
    with suppress(ValueError):
        seconds[is_filled] = read_times(table.take(is_filled), name)
    return seconds


def _changes_within(found: Outcomes, periods: Indices, dates: Floats) -> bool:
    """Return whether the arms' shares change with the dates, among the rows of one period."""
    rows = np.flatnonzero(~np.isnan(dates))
    # A single date for each arm, such as its launch, cannot be the time.
    if not (pd.Series(dates[rows]).groupby(found.played[rows]).nunique() > 1).any():
        return False
    if found.units is not None:  # A unit's rows share their arm, so only its first is evidence.
        rows = rows[np.lexsort((periods[rows], dates[rows]))]
        rows = rows[np.unique(found.units[rows], return_index=True)[1]]
    days = periods_of(dates[rows], len(rows)).codes
    arms = found.played[rows]
    # Single days show a weekly change, and quartiles of them show a slow one in a thin log.
    return any(
        _p_value(groups, periods[rows], arms, found.decisions[rows]) < SPLIT_P_VALUE
        for groups in (days, by_quartile(days.astype(float)))
    )


def _p_value(groups: Indices, periods: Indices, arms: Indices, counts: Floats) -> float:
    """Test whether each group has the arms' shares of the periods that its rows are in."""
    width = arms.max() + 1
    by_period = cross_table(periods, arms, width, counts)
    sizes = by_period.sum(axis=1)[periods]
    expected = np.column_stack(
        [np.bincount(groups, counts * by_period[periods, arm] / sizes) for arm in range(width)]
    )
    observed = cross_table(groups, arms, width, counts)
    is_large = expected >= LEAST_EXPECTED
    statistic = ((observed - expected)[is_large] ** 2 / expected[is_large]).sum()
    # A group's size is known, which settles one of its cells.
    degrees_of_freedom = np.minimum(is_large.sum(axis=1), width - 1).sum()
    return chi_square_tail(statistic, degrees_of_freedom) if degrees_of_freedom else 1.0
