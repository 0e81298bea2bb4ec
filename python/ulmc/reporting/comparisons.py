"""An experiment's comparisons: each arm with the control, and a policy with its holdout."""

from dataclasses import replace

import numpy as np

from ulmc.logs.grouping import Indices, cross_table
from ulmc.logs.offers import Offered
from ulmc.logs.outcomes import Outcomes
from ulmc.reporting.contrasts import Contrasts
from ulmc.reporting.sequences import Comparison
from ulmc.support.checks import Floats
from ulmc.tables.table import Mask

# The bound is tuned on the first periods that have this many decisions, and this many rewards that
# differ from the first period's median. Rows that hold means of amounts must be this many too.
_FIRST_DECISIONS = 2000
_FIRST_REWARDS = 30
_FIRST_ROWS_OF_MEANS = 10


class Comparer:
    """Builds an experiment's comparisons. sequences.py defines the symbols x, π and V.

    `amounts` and `periods` have each row's value and cost, and its period.
    """

    def __init__(
        self, experiment: Outcomes, amounts: Offered, periods: Indices, is_swayed: bool
    ) -> None:
        self.experiment = experiment
        rewards = experiment.rewards
        played = experiment.played
        self.periods = periods
        self.counts = experiment.decisions
        self._amounts = amounts
        self._is_swayed = is_swayed
        self._values = np.ones(len(rewards)) if amounts.values is None else amounts.values
        self.worth = amounts.worth(rewards)

        self.are_rates = bool(rewards.min() >= 0 and rewards.max() <= 1)
        if "out_of" in experiment.names:  # Mean revenue may be under 1, but has no whole totals.
            sums = rewards * self.counts
            self.are_rates &= bool(np.allclose(sums, sums.round(), rtol=1e-9, atol=1e-6))
        is_binomial = self.are_rates and experiment.are_totals
        # The variance among a row's decisions is known only for rates, and is otherwise left at 0.
        self._within_variances = self._values**2 * rewards * (1 - rewards) * is_binomial

        arm_count = len(experiment.arms)
        order = np.argsort(played, kind="stable")
        self._rows_by_arm = np.split(order, np.bincount(played, minlength=arm_count).cumsum()[:-1])
        # These have a row for each period, and a column for each arm.
        self.sizes = cross_table(periods, played, arm_count, self.counts)
        self.totals = cross_table(periods, played, arm_count, self.counts * self.worth)
        self._contrasts = Contrasts(experiment, periods, self.sizes, is_swayed)

    def within(self, kept: Mask) -> "Comparer":
        """Return the comparer of some of the rows."""
        amounts = Offered._make(None if each is None else each[kept] for each in self._amounts)
        _, periods = np.unique(self.periods[kept], return_inverse=True)
        return Comparer(self.experiment.take(kept), amounts, periods, self._is_swayed)

    @property
    def has_one_total_an_arm(self) -> bool:
        return self.experiment.are_totals and len(self.worth) == len(self._rows_by_arm)

    def unit_variance(self) -> float:
        """Return the V of one decision of an even split, estimated from the first periods."""
        codes = self.periods
        is_unusual = self.worth != np.median(self.worth[codes == 0])
        decisions = np.bincount(codes, self.counts).cumsum()
        unusual = np.bincount(codes, is_unusual * self.counts).cumsum()
        is_enough = (decisions >= _FIRST_DECISIONS) & (unusual >= _FIRST_REWARDS)
        are_means = self.experiment.are_totals and not self.are_rates
        if are_means:  # Their variance shows only between rows.
            is_enough &= np.bincount(codes).cumsum() >= _FIRST_ROWS_OF_MEANS
        last_period = is_enough.argmax() if is_enough.any() else codes.max()
        is_early = codes <= last_period
        counts = self.counts[is_early]
        worth = self.worth[is_early]
        deviations = worth - np.average(worth, weights=counts)
        squares = counts * (deviations**2 + self._within_variances[is_early])
        variance = squares.mean() if are_means else squares.sum() / counts.sum()
        # Two of the arms get 2 / K of the decisions, and π(1 - π) is a quarter.
        return float(variance) / (2 * max(len(self._rows_by_arm), 2))

    def of_arms(self, arm: int, control: int) -> Comparison:
        rows = np.concatenate([self._rows_by_arm[arm], self._rows_by_arm[control]])
        is_treated = self.experiment.played[rows] == arm
        comparison = self._comparison(rows, is_treated, *self._contrasts.of(rows, arm, control))
        # If two arms earn the same, the one with the larger values has the larger variance.
        control_value = np.abs(self._values[self._rows_by_arm[control]]).mean()
        arm_value = np.abs(self._values[self._rows_by_arm[arm]]).mean()
        if min(control_value, arm_value) == 0:
            return comparison
        mean_value = np.mean([control_value, arm_value])
        leverage = mean_value / np.where(is_treated, arm_value, control_value)
        return replace(comparison, leverage=leverage)

    def of_holdout(self) -> Comparison | None:
        is_holdout = self.experiment.is_holdout
        shares = np.array([offer.get("holdout", 0.0) for offer in self.experiment.offers])
        rows = np.flatnonzero((shares > 0) & (shares < 1))
        if is_holdout is None or not len(rows):
            return None
        is_treated = ~is_holdout[rows]
        chance = 1 - shares[rows]
        return self._comparison(rows, is_treated, is_treated - chance, chance * (1 - chance))

    def _groups(self, rows: Indices) -> Indices | None:
        """Return the groups of rows that are not independent: units, or else totals.

        One rate for each arm cannot show how totals vary, and is taken as binomial.
        """
        if self.experiment.units is not None:
            return self.experiment.units[rows]
        if not self.experiment.are_totals or (self.has_one_total_an_arm and self.are_rates):
            return None
        return self.periods[rows] if len(self.sizes) > 1 else rows

    def _comparison(
        self, rows: Indices, is_treated: Mask, contrast: Floats, squares: Floats
    ) -> Comparison:
        return Comparison(
            is_treated=is_treated,
            contrast=contrast,
            contrast_squares=squares,
            rewards=self.worth[rows],
            counts=self.counts[rows],
            within_variances=self._within_variances[rows],
            periods=self.periods[rows],
            groups=self._groups(rows),
            unusual=self._unusual(rows),
        )

    def _unusual(self, rows: Indices) -> float:
        """Return how many decisions' rewards differ from the commonest.

        It ignores costs, which would make rows differ even before the first sale.
        """
        rewards = self.experiment.rewards[rows]
        counts = self.counts[rows]
        if self.experiment.are_totals and self.are_rates:
            return float(min(counts @ rewards, counts @ (1 - rewards)))
        _, reward_codes = np.unique(rewards, return_inverse=True)
        commonest = np.bincount(reward_codes, counts).max()
        return float(counts.sum() - commonest)
