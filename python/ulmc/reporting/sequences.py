"""A confidence sequence for the lift of one side of a comparison over the other.

Let x be 1 in the rows of one side and 0 in the other's, and π the chance that a row's x was 1.
Let r be the reward. A tilde subtracts the mean of the other rows of the same period. Then

    d = (x - π) r̃      S = Σ d      V = Σ d²      W = Σ (x - π) x̃
    lift = S / W  ±  √((V + ρ) ln((V + ρ) / (ρ α²))) / W

If the sides are equal, each d has mean zero whatever the base rate and the allocation do. This is
action centring (Greenewald and others, 2017), with the normal-mixture bound of Waudby-Smith and
others, "Time-uniform central limit theory". The lift is an average over time, with weights
π(1 - π). contrasts.py says what stands for x - π if π depends on the visitor.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ulmc.logs.checks import chi_square_tail
from ulmc.support.checks import Floats

# Each pair is a number of evenly split decisions at which a bound is tightest, and that bound's
# share of α. The second bound lets a small experiment with a large lift end too.
_TUNINGS = ((20_000, 0.95), (200, 0.05))
FEWEST_GROUPS = 5  # on each side, if rows come in groups
_FEW_REWARDS = 3  # If so few make up half of V, the normal approximation does not hold yet.
_FEWEST_UNUSUAL = 10  # rewards that must differ from the commonest
_LEAST_SHARE = 0.8  # V is at least this share of what equal sides would give.
_APART = "they never ran side by side, with a chance of each for every visitor"
_UNSTEADY_P_VALUE = 0.05  # Below this, the periods' lifts differ by more than their rows explain.
_MOST_LOOKS = 60  # the periods at which a lift's history is recorded


@dataclass(frozen=True)
class Comparison:
    """The rows of two sides. Each array has a number for each."""

    is_treated: NDArray[np.bool_]
    contrast: Floats  # x - π
    contrast_squares: Floats  # what its square would average: π(1 - π)
    rewards: Floats
    counts: Floats  # of the decisions that a row stands for
    within_variances: Floats  # the variance of those decisions' rewards
    periods: NDArray[np.intp]
    groups: NDArray[np.intp] | None  # rows of one group are not independent
    leverage: Floats | float = 1.0  # corrects a row's squared reward if the sides' values differ
    unusual: float = math.inf  # how many rewards differ from the commonest, before any costs


class Lift(NamedTuple):
    """The treated side's gain, with its interval, which is infinite while nothing can be said."""

    lift: float
    low: float
    high: float
    base: float  # the untreated side's mean
    obstacle: str | None  # why the interval is infinite
    history: Floats  # a row for each look: the period, the lift so far, its low and its high

    def withheld(self, why: str | None) -> "Lift":
        """Return the lift without an interval, if there is a reason `why`."""
        return self._replace(low=-math.inf, high=math.inf, obstacle=why) if why else self


def lift_of(rows: Comparison, alpha: float, unit_variance: float) -> Lift:
    """Return the lift, with an interval that holds at every look with a chance of 1 - `alpha`.

    `unit_variance` is the V of one decision of an even split. It only tunes the bound.
    """
    rewards = _centred(rows.rewards, rows)
    treated = _centred(rows.is_treated.astype(float), rows)
    terms = rows.counts * rows.contrast * rewards
    weights = rows.counts * rows.contrast * treated
    squares = rows.counts * (rewards**2 + rows.within_variances)

    def so_far(values: Floats) -> Floats:
        return np.bincount(rows.periods, values).cumsum()

    total = so_far(terms)  # S
    information = so_far(weights)  # W
    # A rare side that has had no large reward yet would seem certain. So V is at least most of
    # what the rewards of both sides would give, if each row's side were drawn again.
    redrawn = _LEAST_SHARE * rows.contrast_squares * squares * rows.leverage
    realised = rows.contrast**2 * squares
    variance = np.maximum(so_far(realised), so_far(redrawn))

    looks = np.unique(np.linspace(0, len(total) - 1, _MOST_LOOKS).round().astype(int))
    of_groups = _group_variances(rows, rows.groups, terms, weights, looks)
    variances = np.maximum(variance[looks], of_groups)
    # If the lift moves from one period to the next, each period is a group too, as totals are.
    sums = np.diff([total, information, so_far(realised), so_far(redrawn)], prepend=0.0)
    is_unsteady = [
        _is_unsteady(sums[:, : look + 1], x) for look, x in zip(looks, variances, strict=True)
    ]
    if any(is_unsteady):
        of_periods = _group_variances(rows, rows.periods, terms, weights, looks)
        variances = np.maximum(variances, np.where(is_unsteady, of_periods, 0))

    history = []
    for period, known in zip(looks, variances, strict=True):
        if information[period] > 1e-9:
            lift = total[period] / information[period]
            margin = _bound(known, alpha, unit_variance) / information[period]
            history.append((period, lift, lift - margin, lift + margin))

    base = _mean(rows, ~rows.is_treated)
    reaches_last_look = bool(history) and history[-1][0] == looks[-1]
    if not reaches_last_look:
        gap = _mean(rows, rows.is_treated) - base
        return Lift(gap, -math.inf, math.inf, base, _APART, np.empty((0, 4)))
    _, lift, low, high = history[-1]
    found = Lift(lift, low, high, base, None, np.array(history))
    if math.isinf(of_groups[-1]):
        return found.withheld(
            f"each needs {FEWEST_GROUPS} units, or {FEWEST_GROUPS} rows of totals"
        )
    if math.isinf(variances[-1]):
        return found.withheld(f"the lift changes by the day, so it needs {FEWEST_GROUPS} days")
    if math.isinf(high):
        return found.withheld("the rewards do not differ")
    return found.withheld(_obstacle(rows, rewards, variance[-1]))


def _centred(values: Floats, rows: Comparison) -> Floats:
    """Subtract the mean of the period's other decisions. A lone decision becomes zero."""
    sizes = np.bincount(rows.periods, rows.counts)[rows.periods]
    means = np.bincount(rows.periods, rows.counts * values)[rows.periods] / sizes
    return np.asarray((values - means) * np.where(sizes > 1, sizes / np.maximum(sizes - 1, 1), 0))


def _is_unsteady(sums: Floats, variance: float) -> bool:
    """Test whether the periods have different lifts, by Cochran's Q.

    `sums` has a column for each period, with its S, its W, and its V in both ways. `variance` is
    the whole V, which is above the rows' if they come in groups.
    """
    terms, weights = sums[:2]
    variances = sums[2:].max(axis=0)
    is_used = (weights > 1e-9) & (variances > 0)
    if is_used.sum() < 2 or math.isinf(variance):
        return False
    residuals = (terms - terms.sum() / weights[is_used].sum() * weights)[is_used]
    statistic = (residuals**2 / variances[is_used]).sum() * min(variances.sum() / variance, 1)
    return chi_square_tail(statistic, int(is_used.sum()) - 1) < _UNSTEADY_P_VALUE


def _group_variances(
    rows: Comparison,
    codes: NDArray[np.intp] | None,
    terms: Floats,
    weights: Floats,
    looks: NDArray[np.intp],
) -> list[float]:
    """Return V at each look, clustered by group. It is infinite while there are too few groups.

    It is the sum of squares of the G groups' totals, less the lift's part, times G / (G - 3).
    """
    if codes is None:
        return [0.0] * len(looks)
    _, groups = np.unique(codes, return_inverse=True)
    first_looks = np.searchsorted(looks, rows.periods)  # the first look that includes each row
    order = np.argsort(first_looks, kind="stable")
    # These are running totals for each group.
    term_sums, weight_sums, treated_sums, untreated_sums = np.zeros((4, groups.max() + 1))
    treated_weights = np.abs(weights) * rows.is_treated
    untreated_weights = np.abs(weights) * ~rows.is_treated
    found = []
    for new in np.split(order, np.searchsorted(first_looks[order], np.arange(1, len(looks)))):
        np.add.at(term_sums, groups[new], terms[new])
        np.add.at(weight_sums, groups[new], weights[new])
        np.add.at(treated_sums, groups[new], treated_weights[new])
        np.add.at(untreated_sums, groups[new], untreated_weights[new])
        # The side with fewer groups limits what is known of their variance.
        fewest = np.count_nonzero([treated_sums, untreated_sums], axis=1).min()
        count = min(np.count_nonzero(treated_sums + untreated_sums), 2 * fewest)
        if fewest < FEWEST_GROUPS or weight_sums.sum() <= 0:
            found.append(math.inf)
            continue
        residuals = term_sums - term_sums.sum() / weight_sums.sum() * weight_sums
        found.append(float(residuals @ residuals) * count / (count - 3))
    return found


def _bound(variance: float, alpha: float, unit_variance: float) -> float:
    """Return the square root in the module's formula, for the tuning that makes it smallest."""
    if not 0 < unit_variance < math.inf or math.isinf(variance):
        return math.inf

    def tuned(decisions: float, part_alpha: float) -> float:
        log_term = -2 * math.log(part_alpha)
        rho = decisions * unit_variance / (log_term + math.log(1 + log_term))
        return math.sqrt((variance + rho) * (math.log(1 + variance / rho) + log_term))

    return min(tuned(decisions, share * alpha) for decisions, share in _TUNINGS)


def _mean(rows: Comparison, side: NDArray[np.bool_]) -> float:
    """Return a side's mean, with the weights that the lift has."""
    weights = (rows.counts * np.abs(rows.contrast))[side]
    if not weights.sum() > 0:
        weights = rows.counts[side]
    return float(np.average(rows.rewards[side], weights=weights)) if side.any() else 0.0


def _obstacle(rows: Comparison, rewards: Floats, variance: float) -> str | None:
    """Return why the normal approximation does not hold yet, or None if it does."""
    if rows.unusual < _FEWEST_UNUSUAL:
        return "hardly any reward differs from the others"
    # A row of totals shows no single reward, so only the rows of one decision are checked.
    squares = (rows.contrast * rewards)[rows.counts <= 1] ** 2
    largest = (
        np.partition(squares, -_FEW_REWARDS)[-_FEW_REWARDS:]
        if len(squares) > _FEW_REWARDS
        else squares
    )
    return "a few rewards make up most of the evidence" if largest.sum() > variance / 2 else None
