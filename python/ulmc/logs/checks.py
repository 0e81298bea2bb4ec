"""The checks of a log's split: whether its arms were played at random, on the same kind of rows.

Under a fixed split, a column that differs by arm is either an outcome that came after the choice,
or a sign that the split was not random. Nothing in the log says which, but a date that every row
has is not an outcome.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ulmc.logs.grouping import Cells, Indices, by_level, by_quartile, cross_table, sample_of
from ulmc.support.checks import Floats, Label
from ulmc.tables.exclusions import looks_like_time
from ulmc.tables.table import Table
from ulmc.tables.times import order_in_time

_FALSE_ALARM_RATE = 0.005  # the chance that a random split has some column which seems to differ
# A date counts if its p-value is below the first, and it moves an arm's share by over the second.
_DATE_P_VALUE = 1e-6
_LEAST_GAP = 0.1
SPLIT_P_VALUE = 1e-4  # Below this, the observed split contradicts the stated one.
LEAST_EXPECTED = 5  # The chi-square test needs about this many decisions in a cell.
_SAMPLE_ROWS = 200_000
_FEWEST_OTHERS = 20  # rows outside the largest arm, to show that a feature settles the arm
_DRIFT_SIGMAS = 3.5  # the standard errors by which both the shares and the rewards must move
_LEAST_SHIFT = 0.02  # of an arm's mean position, as a share of the log's length
_LOPSIDED_SIGMAS = 4.0  # This is high, since a report tests it at every look.
MOST_CHANCE = 1.05  # The arms' propensities may add up to a little over 1, as they are rounded.


@dataclass(frozen=True, eq=False)
class Split:
    """How a log's decisions went to the arms. Each array has a number for each row."""

    played: Indices  # the arms, numbered from 0
    rewards: Floats  # for totals, the mean of each row's decisions
    counts: Floats | None  # the decisions in each row
    propensities: Floats | None
    units: Indices | None  # Rows with the same code, such as a user's, are not independent.

    @cached_property
    def is_fixed(self) -> bool:
        """Whether every row had the same chances of the arms, as far as the log says."""
        if self.propensities is None:
            return True
        by_arm = pd.Series(self.propensities).groupby(self.played)
        largest = by_arm.max()
        return bool((largest == by_arm.min()).all() and largest.sum() <= MOST_CHANCE)

    @cached_property
    def decisions(self) -> Floats:
        """The `counts`, or a 1 for each row."""
        return np.ones(len(self.played)) if self.counts is None else self.counts

    @cached_property
    def are_totals(self) -> bool:
        """If every reward is 0 or 1, a row only counts equal decisions, and is not a total."""
        has_counts = self.counts is not None and self.counts.max() > 1
        return bool(has_counts and not np.isin(self.rewards, (0, 1)).all())

    def confounders(self, features: Mapping[Label, Cells]) -> list[str]:
        """Return warnings that the arms' effects cannot be told from a feature's, or from drift."""
        found = [
            f"column {name!r} settles the arm, so their effects cannot be told apart: if it "
            "only describes the arm, leave it out with --ignore"
            for name in self._settling(features)
        ]
        if self.drifts(self.rewards):
            found.append(
                "the arms' shares and their rewards both change along the log, as in a roll-out, "
                "which can make the worse arm look better: give each row's propensity"
            )
        return found

    def drifts(self, rewards: Floats) -> bool:
        """Return whether a fixed split's shares and these rewards both move along the log."""
        orders = [np.arange(len(rewards))]
        if self.are_totals:  # One arm's days may be listed after another's, so interleave them too.
            places = pd.Series(self.played).groupby(self.played).cumcount()
            orders.append(np.argsort(places.to_numpy(), kind="stable"))
        return self.is_fixed and any(self._drifts_along(order, rewards) for order in orders)

    def _drifts_along(self, order: Indices, rewards: Floats) -> bool:
        arms = self.played
        if np.count_nonzero(np.diff(arms[order])) < 2 * (arms.max() + 1):  # sorted by arm
            return False
        counts = self.decisions
        sizes = np.bincount(arms, counts)
        # A row's position runs from -0.5 at the log's start to 0.5 at its end.
        position = np.empty(len(arms))
        position[order] = (counts[order].cumsum() - counts[order] / 2) / counts.sum() - 0.5
        mean_positions = np.bincount(arms, counts * position) / sizes
        errors = rewards - (np.bincount(arms, counts * rewards) / sizes)[arms]
        trend = counts * (position - mean_positions[arms]) * errors
        # Under a steady split an arm's positions are uniform, with a variance of 1/12.
        has_moved = np.abs(mean_positions) > _LEAST_SHIFT + _DRIFT_SIGMAS / np.sqrt(12 * sizes)
        has_trend = abs(trend.sum()) > _DRIFT_SIGMAS * np.sqrt((trend**2).sum())
        return bool(has_moved.any() and has_trend)

    def uneven(self, columns: Mapping[Label, Cells]) -> list[Label]:
        """Return the columns that differ by arm under a fixed split."""
        return [
            name
            for name, values in columns.items()
            if self.is_fixed and self._dependence(values)[0] < _FALSE_ALARM_RATE / len(columns)
        ]

    def uneven_date(self, table: Table, names: Mapping[str, str]) -> str | None:
        """Return a column of dates by which a fixed split changes. `names` are the roles'."""
        if not self.is_fixed:
            return None
        others = [name for name in table.columns if name not in names.values()]
        dates = [name for name in others if looks_like_time(table, name)]
        for name in [*dates, names["time"]] if "time" in names else dates:
            order = order_in_time(table, name)
            if order is not None:  # A date with gaps, such as a purchase's, is an outcome.
                p_value, gap = self._dependence(order)
                if p_value < _DATE_P_VALUE and gap > _LEAST_GAP:
                    return name
        return None

    def contradicts_propensities(self, sizes: Floats) -> bool:
        """Return whether the arms' counts contradict a fixed split's, by period or overall.

        `sizes` has the decisions, with a row for each period and a column for each arm.
        """
        if self.propensities is None or not self.is_fixed:
            return False
        stated = np.zeros(sizes.shape[1])
        stated[self.played] = self.propensities
        if self.units is not None:
            arms = self.played[self._independent]
            sizes = np.bincount(arms, minlength=len(stated))[None].astype(float)
        p_values = (_pearson(each, stated)[0] for each in (sizes, sizes.sum(0, keepdims=True)))
        return min(p_values) < SPLIT_P_VALUE

    @cached_property
    def _independent(self) -> Indices:
        """The rows in random order. A unit's rows share their arm, so only one is evidence."""
        rows = np.arange(len(self.played))
        if self.units is not None:
            rows = np.unique(self.units, return_index=True)[1]
        return np.random.default_rng(0).permutation(rows)

    def _settling(self, features: Mapping[Label, Cells]) -> list[Label]:
        """Return the features whose every value comes with just one arm."""
        if len(self.played) - np.bincount(self.played).max() <= _FEWEST_OTHERS:
            return []
        rows = sample_of(len(self.played))
        arms = self.played[rows]
        found = []
        for name, values in features.items():
            groups = by_level(values[rows])
            pair_count = len(np.unique(groups * (arms.max() + 1) + arms))
            # Small groups could each have one arm by chance.
            if pair_count == len(np.unique(groups)) < len(rows) / 10:
                found.append(name)
        return found

    def _dependence(self, values: Cells) -> tuple[float, float]:
        """Test on a sample of the rows whether the values are independent of the arm."""
        rows = self._independent[:_SAMPLE_ROWS]
        groups = by_quartile(values[rows])
        arms = self.played[rows]
        observed = cross_table(groups, arms, arms.max() + 1, self.decisions[rows])
        return _pearson(observed[:, observed.any(axis=0)])


def is_lopsided(contrast: Floats, squares: Floats, counts: Floats, groups: Indices | None) -> bool:
    """Return whether two arms' split contradicts π, the chance that a row got the first.

    `contrast` is x - π, where x is 1 in the first arm's rows. With the right π it sums to about 0,
    and its square averages `squares`.
    """
    contrasts = counts * contrast
    variance = max(contrasts @ contrast, counts @ squares)
    if groups is not None:
        variance = max(variance, (np.bincount(groups, contrasts) ** 2).sum())
    return bool(abs(contrasts.sum()) > _LOPSIDED_SIGMAS * math.sqrt(variance))


def chi_square_tail(statistic: float, free: int) -> float:
    """Return the p-value for `free` degrees of freedom, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * free)
    return math.erfc(((statistic / free) ** (1 / 3) - 1 + variance) / math.sqrt(2 * variance)) / 2


def _pearson(observed: Floats, stated: Floats | None = None) -> tuple[float, float]:
    """Test whether each row of counts has the `stated` shares of the arms, or else the overall.

    Return the p-value, and the most by which a row's share of an arm is off.
    """
    shares = observed.sum(axis=0) if stated is None else stated
    sizes = observed.sum(axis=1, keepdims=True)
    expected = sizes * shares / shares.sum()
    # Small rows are left out. Against stated shares, a single small cell would raise false alarms.
    typical = expected.mean(axis=1) if stated is None else expected.min(axis=1)
    is_large = typical >= LEAST_EXPECTED
    free = (int(is_large.sum()) - (stated is None)) * (len(shares) - 1)
    if free < 1:
        return 1.0, 0.0
    gaps = (observed - expected)[is_large]
    p_value = chi_square_tail(float((gaps**2 / expected[is_large]).sum()), free)
    return p_value, float(np.abs(gaps / sizes[is_large]).max())
