"""A confidence sequence for the lift of one side of a comparison over the other.

Let x be 1 in the rows of one side and 0 in the other's, and π the chance that a row's x was 1.
A tilde takes out the mean of the other rows of the same period. Then

    d = (x - π) r̃      S = Σ d      V = Σ d²      W = Σ (x - π) x̃
    lift = S / W  ±  √((V + ρ) ln((V + ρ) / (ρ α²))) / W

If the sides are equal, each d has mean zero whatever the base rate and the allocation do. This is
action centring (Greenewald and others, 2017), with the normal-mixture bound of Waudby-Smith and
others, "Time-uniform central limit theory". The lift is an average with weights π(1 - π).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ulmc.support.checks import Floats

# The bound is tightest after so many evenly split decisions, for this share of α. The second lets a
# small experiment with a large lift end too.
_TUNINGS = ((20_000, 0.95), (200, 0.05))
FEWEST_GROUPS = 5
_FEW_REWARDS = 3  # if so few make up half of V, the normal approximation does not hold yet
_FEWEST_UNUSUAL = 10
_LEAST_SHARE = 0.8  # of the V that equal sides would have
_SIGMAS = 4.0  # by which a split has to be off; it is looked at again and again
_MOST_LOOKS = 60  # that are drawn


@dataclass(frozen=True)
class Comparison:
    """The rows of two sides. Each array has a number for each."""

    is_treated: NDArray[np.bool_]
    contrast: Floats  # x - π
    rewards: Floats
    counts: Floats  # of the decisions that a row stands for
    spreads: Floats  # the variance of those decisions' rewards
    periods: NDArray[np.intp]
    groups: NDArray[np.intp] | None  # rows of one group are not independent
    leverage: Floats | float = 1.0  # how much more a reward would vary on the other side
    unusual: float = math.inf  # how many rewards differ from the commonest, before any costs


class Lift(NamedTuple):
    """The interval is infinite while nothing can be said."""

    lift: float
    low: float
    high: float
    base: float  # the untreated side's mean
    obstacle: str | None  # why the interval is infinite
    history: Floats  # a row for some periods: the period, the lift so far, and its two ends

    def withheld(self, why: str | None) -> "Lift":
        """Return the lift without an interval, if there is a reason `why`."""
        return self._replace(low=-math.inf, high=math.inf, obstacle=why) if why else self


def lift_of(rows: Comparison, alpha: float, unit_variance: float) -> Lift:
    """`unit_variance` is the V of one decision of an even split. It only tunes the bound."""
    rewards = _centred(rows.rewards, rows)
    treated = _centred(rows.is_treated.astype(float), rows)
    terms = rows.counts * rows.contrast * rewards
    weights = rows.counts * rows.contrast * treated
    squares = rows.counts * (rewards**2 + rows.spreads)

    def so_far(values: Floats) -> Floats:
        return np.bincount(rows.periods, values).cumsum()

    total, information = so_far(terms), so_far(weights)
    # A rare side that has had no large reward yet would seem certain. So V is at least most of
    # what the rewards of both sides would give, if each row's side were drawn again.
    redrawn = _LEAST_SHARE * _redrawn(rows) * squares * rows.leverage
    variance = np.maximum(so_far(rows.contrast**2 * squares), so_far(redrawn))

    history = []
    looks = np.unique(np.linspace(0, len(total) - 1, _MOST_LOOKS).round().astype(int))
    for period, grouped in zip(looks, _grouped(rows, terms, weights, looks), strict=True):
        if information[period] > 1e-9:
            lift = total[period] / information[period]
            bound = _bound(max(variance[period], grouped), alpha, unit_variance)
            reach = bound / information[period]
            history.append((period, lift, lift - reach, lift + reach))

    base = _mean(rows, ~rows.is_treated)
    if not history or history[-1][0] != looks[-1]:
        gap = _mean(rows, rows.is_treated) - base
        return Lift(gap, -math.inf, math.inf, base, "they never ran side by side", np.empty((0, 4)))
    _, lift, low, high = history[-1]
    found = Lift(lift, low, high, base, None, np.array(history))
    if math.isinf(grouped):
        return found.withheld(
            f"each needs {FEWEST_GROUPS} units, or {FEWEST_GROUPS} rows of totals"
        )
    if math.isinf(high):
        return found.withheld("the rewards do not differ")
    return found.withheld(_obstacle(rows, rewards, variance[-1]))


def is_lopsided(rows: Comparison) -> bool:
    """With the right π, the contrasts add up to about zero."""
    contrasts = rows.counts * rows.contrast
    variance = contrasts @ rows.contrast
    if rows.groups is not None:
        variance = max(variance, (np.bincount(rows.groups, contrasts) ** 2).sum())
    return bool(abs(contrasts.sum()) > _SIGMAS * math.sqrt(variance))


def _centred(values: Floats, rows: Comparison) -> Floats:
    """Take out the mean of the period's other decisions. A lone decision becomes zero."""
    sizes = np.bincount(rows.periods, rows.counts)[rows.periods]
    means = np.bincount(rows.periods, rows.counts * values)[rows.periods] / sizes
    return np.asarray((values - means) * np.where(sizes > 1, sizes / np.maximum(sizes - 1, 1), 0))


def _redrawn(rows: Comparison) -> Floats:
    """Return π(1 - π). Under inverse weights the contrast can exceed 1, and this is then 0."""
    size = np.abs(rows.contrast)
    return np.asarray(np.maximum(size * (1 - size), 0))


def _grouped(
    rows: Comparison, terms: Floats, weights: Floats, looks: NDArray[np.intp]
) -> list[float]:
    """Return V at each look from the G groups' totals, without the lift, times G / (G - 3)."""
    if rows.groups is None:
        return [0.0] * len(looks)
    groups = np.unique(rows.groups, return_inverse=True)[1]
    stages = np.searchsorted(looks, rows.periods)
    order = np.argsort(stages, kind="stable")
    sums = np.zeros((4, groups.max() + 1))
    sides = [np.abs(weights) * (rows.is_treated == side) for side in (True, False)]
    found = []
    for new in np.split(order, np.searchsorted(stages[order], np.arange(1, len(looks)))):
        for row, values in zip(sums, (terms, weights, *sides), strict=True):
            np.add.at(row, groups[new], values[new])
        # The side with fewer groups limits what is known of their spread.
        fewest = np.count_nonzero(sums[2:], axis=1).min()
        count = min(np.count_nonzero(sums[2] + sums[3]), 2 * fewest)
        if fewest < FEWEST_GROUPS or sums[1].sum() <= 0:
            found.append(math.inf)
            continue
        residuals = sums[0] - sums[0].sum() / sums[1].sum() * sums[1]
        found.append(float(residuals @ residuals) * count / (count - 3))
    return found


def _bound(variance: float, alpha: float, unit_variance: float) -> float:
    if not 0 < unit_variance < math.inf or math.isinf(variance):
        return math.inf

    def tuned(decisions: float, own_alpha: float) -> float:
        log = -2 * math.log(own_alpha)
        rho = decisions * unit_variance / (log + math.log(1 + log))
        return math.sqrt((variance + rho) * (math.log(1 + variance / rho) + log))

    return min(tuned(decisions, share * alpha) for decisions, share in _TUNINGS)


def _mean(rows: Comparison, side: NDArray[np.bool_]) -> float:
    """Return a side's mean, with the weights that the lift has."""
    weights = (rows.counts * np.abs(rows.contrast))[side]
    if not weights.sum() > 0:
        weights = rows.counts[side]
    return float(np.average(rows.rewards[side], weights=weights)) if side.any() else 0.0


def _obstacle(rows: Comparison, rewards: Floats, variance: float) -> str | None:
    """A row of totals shows no single reward, so only single rows can be too large."""
    if rows.unusual < _FEWEST_UNUSUAL:
        return "hardly any reward differs from the others"
    squares = (rows.contrast * rewards)[rows.counts <= 1] ** 2
    largest = (
        np.partition(squares, -_FEW_REWARDS)[-_FEW_REWARDS:]
        if len(squares) > _FEW_REWARDS
        else squares
    )
    return "a few rewards make up most of the evidence" if largest.sum() > variance / 2 else None
