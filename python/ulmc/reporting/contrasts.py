"""How much each row counts when an arm is compared with the control.

Let a and c be a row's chances of the arm and of the control, and v = 1 / a + 1 / c. Then

    contrast = w / a in the arm's rows, and -w / c in the control's

Inverse propensities make each side stand for all the visitors, so long as the weight w depends on
nothing but the time. The least noisy w is 1 / v, which makes the contrast x - π. But if v depends
on the visitor, that would count only those of whom the policy is unsure. Then w is 1 over the
period's mean of v.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ulmc.logs.grouping import Indices
from ulmc.logs.offers import eligible_in
from ulmc.logs.outcomes import Outcomes
from ulmc.support.checks import Floats, Label

# If a larger share of a period's visitors had no chance of one side, the period says nothing.
_MOST_EXCLUDED = 0.01
# What depends only on the time differs far less between neighbours than between rows so far apart.
_FAR = 100
_LEAST_JUMP = 0.3  # the ratio of those two differences that shows a dependence on the visitor


class Contrasts:
    """`sizes` has the decisions, with a row for each period and a column for each arm.

    `is_swayed` says that some feature is known to move the arms' chances.
    """

    def __init__(
        self, experiment: Outcomes, periods: Indices, sizes: Floats, is_swayed: bool
    ) -> None:
        self._experiment = experiment
        self._periods = periods
        self._sizes = sizes
        self._is_swayed = is_swayed
        offers = experiment.offers
        self._are_stored = bool(offers) and all(
            "probabilities" in offer and "more" not in offer for offer in offers
        )

    def of(self, rows: Indices, arm: int, control: int) -> tuple[Floats, Floats]:
        """Return the contrast of each of the two arms' rows, and what its square would average."""
        experiment = self._experiment
        is_treated = experiment.played[rows] == arm
        if experiment.is_fixed and not self._are_stored:
            sizes = self._sizes[:, [arm, control]][self._periods[rows]]
            share = sizes[:, 0] / sizes.sum(axis=1)
            return is_treated - share, share * (1 - share)
        assert experiment.propensities is not None
        with np.errstate(divide="ignore", over="ignore"):
            rarities = 1 / self._chances(arm) + 1 / self._chances(control)  # v
        weights = self._weights(rarities)
        contrast = np.where(is_treated, 1, -1) * weights[rows] / experiment.propensities[rows]
        # Any visitor's square would average w² v. The two arms' rows stand for the others' too.
        squares = weights**2 * np.where(weights > 0, rarities, 0)
        of_all = np.bincount(self._periods, experiment.decisions * squares)
        of_rows = np.bincount(
            self._periods[rows], experiment.decisions[rows] * squares[rows], len(of_all)
        )
        scale = of_all / np.where(of_rows > 0, of_rows, 1)
        return contrast, squares[rows] * scale[self._periods[rows]]

    def _weights(self, rarities: Floats) -> Floats:
        """Return w. The v of a row is NaN if a side was not on offer, and infinite at no chance."""
        experiment = self._experiment
        is_usable = np.isfinite(rarities)
        are_exact = self._are_stored or experiment.has_two_sides
        if are_exact and not self._is_swayed and not self._jumps(rarities):
            return np.where(is_usable, 1 / rarities, 0)

        def totals(values: Floats) -> Floats:
            return np.bincount(self._periods, experiment.decisions * values).astype(float)

        visitors = totals(is_usable)
        weights = visitors / np.maximum(totals(np.where(is_usable, rarities, 0)), 1e-300)
        weights[totals(np.isinf(rarities)) > _MOST_EXCLUDED * visitors] = 0
        return np.asarray(weights[self._periods] * is_usable)

    def _jumps(self, rarities: Floats) -> bool:
        """Return whether v jumps from one visitor to the next, and so depends on who they are."""
        ordered = rarities[self._experiment.order]
        logs = np.log(np.minimum(ordered[~np.isnan(ordered)], 1e6))
        far = min(_FAR, len(logs) // 2)
        if not far:
            return False
        far_change = np.abs(logs[far:] - logs[:-far]).mean()
        return bool(np.abs(np.diff(logs)).mean() > _LEAST_JUMP * far_change)

    def _chances(self, arm: int) -> Floats:
        """Return each row's chance of an arm, or NaN where the arm was not on offer."""
        experiment = self._experiment
        propensities = experiment.propensities
        assert propensities is not None
        # The other arms share the chance that the played one left, as they share the period.
        shares: Floats | float = 1.0
        if not experiment.has_two_sides:
            others = self._sizes.sum(axis=1, keepdims=True) - self._sizes
            by_cell = self._sizes[:, [arm]] / np.where(others > 0, others, 1)
            shares = by_cell[self._periods, experiment.played]
        guesses = np.where(experiment.played == arm, propensities, (1 - propensities) * shares)
        if "eligible" in experiment.table.bookkeeping:  # A chance of 1 shows a lone eligible arm.
            guesses[guesses == 0] = np.nan
        if not experiment.offers:
            return guesses
        has_list, listed = self._listed
        rows = list(listed[experiment.arms[arm]])
        found = np.where(has_list, np.nan, guesses)
        found[rows] = (
            [*listed[experiment.arms[arm]].values()] if self._are_stored else guesses[rows]
        )
        return found

    @cached_property
    def _listed(self) -> tuple[list[bool], dict[Label, dict[int, float]]]:
        """Whether each of a service's rows lists its arms, and each arm's stored chance by row."""
        has_list = []
        listed: dict[Label, dict[int, float]] = defaultdict(dict)
        for row, offer in enumerate(self._experiment.offers):
            arms = eligible_in(offer)
            has_list.append(arms is not None)
            stored = dict(offer.get("probabilities", ()))
            for label in arms or ():
                listed[label][row] = stored.get(label, 0.0)
        return has_list, listed
