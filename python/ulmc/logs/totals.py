"""Recognising running totals, whose rows would count the same decisions again and again.

They never fall, but nor may the daily totals of a growing site. So two readings of a series are
compared by their likelihoods: that its rows are independent, or that its steps are. A total of n
decisions with the mean m is taken to be normal, with the mean n m and the variance n σ².
"""

import numpy as np
import pandas as pd

from ulmc.logs.grouping import Indices
from ulmc.support.checks import Floats
from ulmc.tables.exclusions import holds_dates
from ulmc.tables.table import Table
from ulmc.tables.times import read_times

_FEWEST_STEPS = 3  # by which the count rises, in the longest series
_LEAST_RISING = 0.5  # the share of the rows in which it does
_MOST_FALLING = 0.05  # the share of the rows that may be corrections
# A series with dates and steady steps counts as independent rows only if that log likelihood is
# higher by this much. Any other counts as running totals only if theirs is.
_DOUBT = 3.0
_STEADY = 0.5  # the largest sd of such steps' logarithms


def refuse_running_totals(
    table: Table, names: dict[str, str], played: Indices, means: Floats, counts: Floats
) -> None:
    """Refuse totals that run for each arm, or for each arm and each value of another column."""
    rows = pd.DataFrame({"count": counts, "total": means * counts, "arm": played})
    if "time" in names:
        rows = rows.iloc[np.argsort(read_times(table, names["time"]), kind="stable")]
    others = [x for x in table.columns if x not in names.values() and not table.holds_lists(x)]
    is_dated = "time" in names or any(holds_dates(table, name) for name in others)
    labels = [x for x in others if len(table.columns[x].unique()) * _FEWEST_STEPS < table.rows]
    # Each of these may tell series apart, such as a country, or all of them may together.
    for keys in [[], *([name] for name in labels), labels]:
        codes = [table.categories(name).codes[rows.index] for name in keys]
        series = rows.groupby(["arm", *codes]).ngroup()
        # Without times, the newest row may come first.
        directions = (1,) if "time" in names else (1, -1)
        if any(_run(rows[::step], series[::step], is_dated) for step in directions):
            count = names.get("out_of") or names["weight"]
            raise ValueError(
                f"{table.name}: columns {count!r} and {names['reward']!r} look like running "
                "totals, as no arm's ever fall: give each period's own figures, by subtracting "
                "the row before. If they are such figures already, add up each arm's rows"
            )


def _run(rows: pd.DataFrame, series: pd.Series, is_dated: bool) -> bool:
    """Return whether each series of rows may be of running totals."""
    levels = rows[["count", "total"]]
    steps = levels.groupby(series).diff().fillna(levels)
    # Means may have been rounded, so a total may seem to fall slightly.
    has_fallen = (steps["count"] < 0) | (steps["total"] < -0.01 * levels["total"].abs())
    # A correction distorts the step after it too.
    is_distorted = has_fallen | has_fallen.groupby(series).shift(fill_value=False)
    has_risen = (steps["count"] > 0) & ~is_distorted
    if has_fallen.mean() > _MOST_FALLING or has_risen.groupby(series).sum().max() <= _FEWEST_STEPS:
        return False
    # The count of a running total rises nearly every time, and that of a ramp only in stages.
    if has_risen.mean() < _LEAST_RISING:
        return False
    as_rows, as_steps = (_log_likelihood(x[has_risen], series[has_risen]) for x in (levels, steps))
    spread = np.log(steps["count"][has_risen]).groupby(series).std().mean()
    return as_rows < as_steps + (_DOUBT if is_dated and spread < _STEADY else -_DOUBT)


def _log_likelihood(rows: pd.DataFrame, series: pd.Series) -> float:
    """Return the log likelihood of independent totals, at the likeliest σ² and means."""
    sums = rows.groupby(series).transform("sum")
    counts = rows["count"]
    means = sums["total"] / sums["count"]
    squares = (rows["total"] - counts * means) ** 2 / counts
    # Rates vary at least as a binomial does.
    variance = max(squares.mean(), (means * (1 - means)).mean(), 1e-300)
    return float(-(np.log(counts * variance) + squares / variance).sum() / 2)
