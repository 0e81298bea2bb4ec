"""What a ranker would earn on a log's pages, by the position-based model.

An arm in slot s earns attention[s] times what it would at the top, whatever else is on the page.
Let m be the reward model's mean at the top, and A the attention that the ranker gives the arm on
that page. The ranker earns

    Σ A (m + c)        c = Σ w A (reward - attention × m) / Σ w A attention

a page. Each arm has its own correction c, from the rows that showed it. A row's weight w is its
inverse propensity. That holds only given the slots above, so only an arm's ratios of weights count.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ulmc.support.checks import Floats

Indices = NDArray[np.intp]

_HEAVIEST = 30  # times an arm's median weight
_MOST_STEPS, _TOLERANCE = 5000, 1e-7
# An arm needs so many effective rows. One that a policy starved had bad luck in its few.
_FEWEST_ROWS = 30
_FEWEST_SHARED = 20  # rows of arms that were seen in both of two slots, to compare those slots


@dataclass(frozen=True)
class Shown:
    """Each array has a number for each row of the log."""

    pages: Indices
    slots: Indices
    arms: Indices
    rewards: Floats
    weights: Floats
    predicted: Floats  # m
    shape: tuple[int, int]  # the numbers of arms and of slots

    def by_cell(self, values: Floats) -> Floats:
        """Return sums with a row for each arm, and a column for each slot."""
        cells = self.arms * self.shape[1] + self.slots
        sums = np.bincount(cells, values, self.shape[0] * self.shape[1])
        return sums.astype(float).reshape(self.shape)


class Ranking(NamedTuple):
    """Each has a row for each page, and a column for each slot."""

    arms: Indices  # -1 in a slot that stays empty
    predicted: Floats
    values: Floats
    costs: Floats


class Earnings(NamedTuple):
    value: float  # a page
    effective_size: float  # of the rows that correct it
    unsupported: float  # the share of its attention that goes to arms with too few such rows


def weights_of(arms: Indices, propensities: Floats) -> Floats:
    inverse = pd.Series(1 / propensities)
    return np.asarray(np.minimum(inverse / inverse.groupby(arms).transform("median"), _HEAVIEST))


def attention_of(shown: Shown, is_kept: NDArray[np.bool_]) -> Floats:
    """Return each slot's attention, from the pages that are kept.

    The arms' corrections and the attention are fitted in turn, until the errors of each arm and of
    each slot add up to zero.
    """
    weights = shown.weights * is_kept[shown.pages]
    sizes = shown.by_cell(weights)
    rewards = shown.by_cell(weights * shown.rewards)
    predicted = shown.by_cell(weights * shown.predicted)
    attention = np.ones(shown.shape[1])
    for _ in range(_MOST_STEPS):
        corrections = _ratio(rewards.sum(axis=1) - predicted @ attention, sizes @ attention)
        at_top = predicted + corrections[:, None] * sizes
        found = _ratio((np.sign(at_top) * rewards).sum(axis=0), np.abs(at_top).sum(axis=0))
        found = np.maximum(found, 0)
        found[0] = 1
        if np.abs(found - attention).max() < _TOLERANCE:
            break
        attention = found
    return attention


def comparable_slots(shown: Shown) -> NDArray[np.bool_]:
    """Return the slots whose attention the log shows: some arms must link them to the top."""
    counts = shown.by_cell(np.ones(len(shown.arms)))
    is_known = np.arange(shown.shape[1]) == 0
    for _ in range(shown.shape[1]):
        shared = np.minimum(counts, counts[:, is_known].sum(axis=1, keepdims=True))
        is_known |= shared.sum(axis=0) >= _FEWEST_SHARED
    return np.asarray(is_known)


def earnings(
    shown: Shown, ranking: Ranking, attention: Floats, is_kept: NDArray[np.bool_]
) -> Earnings:
    is_filled = (ranking.arms >= 0) & is_kept[:, None]
    given = is_filled * attention
    # This is A, for the arm that each row showed.
    of_shown = (given[shown.pages] * (ranking.arms[shown.pages] == shown.arms[:, None])).sum(axis=1)
    weights = shown.weights * of_shown
    seen = attention[shown.slots]

    def by_arm(values: Floats) -> Floats:
        return np.bincount(shown.arms, values, shown.shape[0]).astype(float)

    evidence = by_arm(weights * seen)
    corrections = _ratio(by_arm(weights * (shown.rewards - seen * shown.predicted)), evidence)
    rewards = given * (ranking.predicted + corrections[ranking.arms])
    total = (ranking.values * rewards - ranking.costs * is_filled).sum()

    # A row in a slot that is seen less tells less.
    sizes = _ratio(evidence**2, by_arm(weights**2 * seen))
    shares = _ratio(np.bincount(ranking.arms[is_filled], given[is_filled], len(sizes)), given.sum())
    is_supported = sizes >= _FEWEST_ROWS
    spread = (shares[is_supported] ** 2 / sizes[is_supported]).sum()
    effective_size = float(_ratio(shares[is_supported].sum() ** 2, spread))
    return Earnings(total / is_kept.sum(), effective_size, float(shares[~is_supported].sum()))


def _ratio(top: ArrayLike, bottom: Floats) -> Floats:
    """Where there is nothing to divide by, the result is 0."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
