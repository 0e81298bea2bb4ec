"""From an experiment's rows to comparisons: each arm with the control, a policy with its holdout.

The chance π that a row got the arm and not the control comes from the best source that there is:
every arm's stored probability; the row's own propensity; or the period's observed shares.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulmc.logs.offers import Offers, eligible_in
from ulmc.reporting.experiment import Experiment
from ulmc.reporting.periods import periods_of
from ulmc.reporting.sequences import Comparison, is_lopsided
from ulmc.support.checks import Floats

# The bound is tuned on the first rows that have so many decisions, and so many unusual rewards.
_FIRST_DECISIONS, _FIRST_REWARDS = 2000, 30


class Comparer:
    def __init__(self, experiment: Experiment, offers: Offers) -> None:
        self.experiment = experiment
        rewards, played = experiment.rewards, experiment.played
        self.periods = periods_of(experiment.times, len(rewards))
        self.counts = np.ones(len(rewards)) if experiment.counts is None else experiment.counts
        values, costs = offers.of_played(np.array(experiment.arms, object)[played])
        self._values = np.ones(len(rewards)) if values is None else values
        self.worth = self._values * rewards - (0 if costs is None else costs)

        self.are_rates = bool(rewards.min() >= 0 and rewards.max() <= 1)
        if experiment.are_sums:  # revenue can be under 1 a visitor too, but it has cents
            sums = rewards * self.counts
            self.are_rates &= bool(np.allclose(sums, sums.round(), rtol=1e-9, atol=1e-6))
        # Equal rows that were only counted up are no totals.
        self.are_totals = bool(self.counts.max() > 1 and not np.isin(rewards, (0, 1)).all())
        is_binomial = self.are_rates and self.are_totals
        self._spreads = self._values**2 * rewards * (1 - rewards) * is_binomial

        self._rows = np.split(np.argsort(played, kind="stable"), np.bincount(played).cumsum()[:-1])
        cells = self.periods.codes * len(self._rows) + played
        size = (self.periods.codes.max() + 1) * len(self._rows)
        # These have a row for each period, and a column for each arm.
        self.sizes: Any = np.bincount(cells, self.counts, size).reshape(-1, len(self._rows))
        self.totals: Any = np.bincount(cells, self.counts * self.worth, size).reshape(
            self.sizes.shape
        )

    @cached_property
    def has_own_propensities(self) -> bool:
        """Whether the rows say more than the observed shares do. A fixed split does not."""
        propensities = self.experiment.propensities
        return propensities is not None and any(np.ptp(propensities[rows]) for rows in self._rows)

    @property
    def has_one_total_an_arm(self) -> bool:
        return self.are_totals and len(self.worth) == len(self._rows)

    def unit_variance(self) -> float:
        """Return the V of one decision of an even split, by the first rows only."""
        codes = self.periods.codes
        is_unusual = self.worth != np.median(self.worth[codes == 0])
        decisions = np.bincount(codes, self.counts).cumsum()
        unusual = np.bincount(codes, is_unusual * self.counts).cumsum()
        is_enough = (decisions >= _FIRST_DECISIONS) & (unusual >= _FIRST_REWARDS)
        are_means = self.are_totals and not self.are_rates
        if are_means:  # their spread shows only between rows
            is_enough &= np.bincount(codes).cumsum() >= 10
        first = codes <= (is_enough.argmax() if is_enough.any() else codes.max())
        counts, worth = self.counts[first], self.worth[first]
        squares = counts * ((worth - np.average(worth, weights=counts)) ** 2 + self._spreads[first])
        variance = squares.mean() if are_means else squares.sum() / counts.sum()
        # Two of the arms get 2 / K of the decisions, and π(1 - π) is a quarter.
        return float(variance) / (2 * max(len(self._rows), 2))

    def of_arms(self, arm: int, control: int) -> Comparison:
        rows = np.concatenate([self._rows[arm], self._rows[control]])
        is_treated = self.experiment.played[rows] == arm
        comparison = self._comparison(
            rows, is_treated, self._contrast(rows, is_treated, arm, control)
        )
        # If two arms earn the same, the one with the larger values does so less steadily.
        sizes = [np.abs(self._values[self._rows[each]]).mean() for each in (control, arm)]
        if min(sizes) == 0:
            return comparison
        return replace(
            comparison, leverage=np.mean(sizes) / np.where(is_treated, sizes[1], sizes[0])
        )

    def of_holdout(self) -> Comparison | None:
        is_holdout = self.experiment.is_holdout
        shares = np.array([offer.get("holdout", 0.0) for offer in self.experiment.offers])
        rows = np.flatnonzero((shares > 0) & (shares < 1))
        if is_holdout is None or not len(rows):
            return None
        is_treated = ~is_holdout[rows]
        return self._comparison(rows, is_treated, is_treated - (1 - shares[rows]))

    def _comparison(self, rows: NDArray[np.intp], is_treated: Any, contrast: Floats) -> Comparison:
        periods = self.periods.codes[rows]
        groups = None if self.experiment.units is None else self.experiment.units[rows]
        if (
            groups is None
            and self.are_totals
            and not (self.has_one_total_an_arm and self.are_rates)
        ):
            groups = periods if len(self.sizes) > 1 else rows
        arrays = (self.worth[rows], self.counts[rows], self._spreads[rows])
        return Comparison(
            is_treated, contrast, *arrays, periods, groups, unusual=self._unusual(rows)
        )

    def _unusual(self, rows: NDArray[np.intp]) -> float:
        """Costs make every row look like evidence, even before the first sale."""
        rewards, counts = self.experiment.rewards[rows], self.counts[rows]
        if self.are_totals and self.are_rates:
            return float(min(counts @ rewards, counts @ (1 - rewards)))
        commonest = np.bincount(np.unique(rewards, return_inverse=True)[1], counts).max()
        return float(counts.sum() - commonest)

    def _contrast(self, rows: NDArray[np.intp], is_treated: Any, arm: int, control: int) -> Floats:
        """Return x - π."""
        labels = self.experiment.arms[arm], self.experiment.arms[control]
        if self._stored is not None:
            own, other = (np.array([self._stored[row].get(x, 0.0) for row in rows]) for x in labels)
            return np.asarray(is_treated - own / (own + other))
        sizes = self.sizes[:, [arm, control]][self.periods.codes[rows]]
        observed = is_treated - sizes[:, 0] / sizes.sum(axis=1)
        if not self.has_own_propensities:
            return np.asarray(observed)
        assert self.experiment.propensities is not None
        propensities = self.experiment.propensities[rows]
        if len(self._rows) == 2 and not self.experiment.offers:
            # The other arm had all the remaining chance, unless a third was left out of the log.
            contrast = np.where(is_treated, 1 - propensities, propensities - 1)
            if not is_lopsided(self._comparison(rows, is_treated, contrast)):
                return contrast
        # The other arm's chance is unknown. Inverse weights make each arm's rows stand for the
        # whole period, and the period then counts as its observed shares would make it.
        own_sizes = np.where(is_treated, sizes[:, 0], sizes[:, 1])
        shares = own_sizes / self.sizes.sum(axis=1)[self.periods.codes[rows]]
        return np.asarray(observed * shares / propensities * self._were_both_offered(rows, labels))

    @cached_property
    def _stored(self) -> list[dict[Any, float]] | None:
        """Every eligible arm's probability in each row, if a service has stored them all."""
        offers = self.experiment.offers
        if not offers or any("probabilities" not in offer or "more" in offer for offer in offers):
            return None
        return [dict(offer["probabilities"]) for offer in offers]

    def _were_both_offered(self, rows: NDArray[np.intp], labels: tuple[Any, Any]) -> Any:
        if not self.experiment.offers:
            return True
        listed = (eligible_in(self.experiment.offers[row]) for row in rows)
        return np.array([arms is None or set(labels) <= set(arms) for arms in listed])
