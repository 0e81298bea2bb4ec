"""The prices at which a policy keeps to its limits.

A choice has the worth u and uses x of each limit. At prices λ its chance is in proportion to

    exp((u - λ·x) / τ)

For a small τ that is the best choice after prices, and a mixture where two are about equal, as the
linear programme's optimum is. The prices minimise that programme's dual over recent decisions,

    g(λ) = τ mean log Σ exp((u - λ·x) / τ) + λ·target,      0 ≤ λ

whose slope is the target less the mean usage. So a limit that does not bind has no price.
"""

from typing import NamedTuple

import numpy as np

from ulmc.support.checks import Floats

_SOFTNESS = 0.02  # τ, over the usual gap between a decision's best and middling choices
# At the highest price, a limit's worth of usage outweighs so many such gaps.
_HIGHEST = 1e4
_TOLERANCE = 0.002  # of a limit
_MOST_STEPS = 40


class Decisions(NamedTuple):
    """A row for each decision, and a column for each choice. A lacking choice has worth -∞."""

    worth: Floats
    usage: Floats  # with a last axis for the limits
    floor: Floats  # each decision's share of probability that is spread evenly


class Prices(NamedTuple):
    prices: Floats  # in worth for a unit of usage
    softness: float

    def chances(self, worth: Floats, usage: Floats) -> Floats:
        priced = worth - usage @ self.prices
        weights = np.exp((priced - priced.max(axis=-1, keepdims=True)) / self.softness)
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def solve(recent: Decisions, targets: Floats, scales: Floats, start: Floats) -> Prices:
    """Return the prices, by Newton's method from `start`. `scales` are the limits' sizes."""
    is_choice = np.isfinite(recent.worth)
    best = recent.worth.max(axis=1, keepdims=True)
    middle = is_choice.sum(axis=1, keepdims=True) // 2
    gaps = np.take_along_axis(np.sort(best - recent.worth, axis=1), middle, axis=1)
    # Choices that are all alike still need a scale.
    unit = max(float(gaps.mean()), 1e-3 * float(np.abs(best).mean()), 1e-100)

    # From here on, worth is in such gaps and usage in limits, less what the floor uses.
    worth = (recent.worth - best) / unit
    even = (recent.floor / is_choice.sum(axis=1)) @ recent.usage.sum(axis=1) / len(worth)
    usage = recent.usage * (1 - recent.floor)[:, None, None] / scales
    left = (targets - even) / scales
    prices = np.minimum(start * scales / unit, _HIGHEST)

    dual, chances = _dual(worth, usage, left, prices)
    for _ in range(_MOST_STEPS):
        means = np.einsum("dc,dcl->dl", chances, usage)
        slope = left - means.mean(axis=0)
        is_free = np.where(slope > 0, prices > 0, prices < _HIGHEST)
        if not (np.abs(slope[is_free]) > _TOLERANCE).any():
            break
        step = np.zeros(len(prices))
        deviations = (usage - means[:, None])[..., is_free]
        step[is_free] = _newton_step(deviations, chances, slope[is_free], prices[is_free])
        for _ in range(_MOST_STEPS):
            trial = np.clip(prices + step, 0, _HIGHEST)
            trial_dual, trial_chances = _dual(worth, usage, left, trial)
            if trial_dual < dual:
                break
            step /= 4
        else:
            break
        prices, dual, chances = trial, trial_dual, trial_chances
    return Prices(prices * unit / scales, _SOFTNESS * unit)


def least_usage(recent: Decisions) -> Floats:
    """Return each limit's mean usage if every decision were to spare it alone."""
    is_choice = np.isfinite(recent.worth)[..., None]
    least = np.where(is_choice, recent.usage, np.inf).min(axis=1)
    even = recent.usage.sum(axis=1) / is_choice.sum(axis=1)
    return np.asarray((least + recent.floor[:, None] * (even - least)).mean(axis=0))


def _dual(worth: Floats, usage: Floats, targets: Floats, prices: Floats) -> tuple[float, Floats]:
    priced = (worth - usage @ prices) / _SOFTNESS
    top = priced.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(priced - top, -60))
    totals = weights.sum(axis=1, keepdims=True)
    return float(_SOFTNESS * (top + np.log(totals)).mean() + prices @ targets), weights / totals


def _newton_step(deviations: Floats, chances: Floats, slope: Floats, prices: Floats) -> Floats:
    """Far from a tie g has no curvature, so some is added, which lets a price grow fourfold."""
    flat = deviations.reshape(-1, len(slope))
    curvature = (flat.T * chances.ravel()) @ flat / (len(chances) * _SOFTNESS)
    damping = np.diag((np.abs(slope) + _TOLERANCE) / (3 * prices + 1))
    return np.asarray(-np.linalg.solve(curvature + damping, slope))
