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

# Worth is measured in gaps. A gap is the mean lead of a decision's best choice over its median one.
_SOFTNESS = 0.02  # τ, in gaps
_HIGHEST_PRICE = 1e4  # in gaps, for a usage as large as the limit
_TOLERANCE = 0.002  # of the mean usage, as a fraction of the limit
_MOST_STEPS = 40  # of Newton's method, and of each line search


class Decisions(NamedTuple):
    """A row for each decision, and a column for each choice. Padding has the worth -∞."""

    worth: Floats
    usage: Floats  # with a last axis for the limits
    floor: Floats  # each decision's share of probability that is spread evenly


class Prices(NamedTuple):
    prices: Floats  # in worth for a unit of usage
    softness: float  # τ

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

    # From here on, worth is in gaps and usage in limits. Prices cannot change what the floor
    # uses, so that is taken out of both the usage and the targets.
    worth = (recent.worth - best) / unit
    floor_usage = (recent.floor / is_choice.sum(axis=1)) @ recent.usage.sum(axis=1) / len(worth)
    usage = recent.usage * (1 - recent.floor)[:, None, None] / scales
    net_targets = (targets - floor_usage) / scales
    prices = np.minimum(start * scales / unit, _HIGHEST_PRICE)

    dual, chances = _dual(worth, usage, net_targets, prices)
    for _ in range(_MOST_STEPS):
        means = np.einsum("dc,dcl->dl", chances, usage)
        slope = net_targets - means.mean(axis=0)
        # A price is fixed while the slope pushes it against one of its bounds.
        is_free = np.where(slope > 0, prices > 0, prices < _HIGHEST_PRICE)
        if not (np.abs(slope[is_free]) > _TOLERANCE).any():
            break
        step = np.zeros(len(prices))
        deviations = (usage - means[:, None])[..., is_free]
        step[is_free] = _newton_step(deviations, chances, slope[is_free], prices[is_free])
        # Shorten the step until the dual falls. If it never does, stop.
        for _ in range(_MOST_STEPS):
            trial = np.clip(prices + step, 0, _HIGHEST_PRICE)
            trial_dual, trial_chances = _dual(worth, usage, net_targets, trial)
            if trial_dual < dual:
                break
            step /= 4
        else:
            break
        prices = trial
        dual = trial_dual
        chances = trial_chances
    return Prices(prices * unit / scales, _SOFTNESS * unit)


def least_usage(recent: Decisions) -> Floats:
    """Return each limit's mean usage if every decision minimised it, apart from the floor."""
    is_choice = np.isfinite(recent.worth)[..., None]
    least = np.where(is_choice, recent.usage, np.inf).min(axis=1)
    uniform = recent.usage.sum(axis=1) / is_choice.sum(axis=1)
    return np.asarray((least + recent.floor[:, None] * (uniform - least)).mean(axis=0))


def _dual(worth: Floats, usage: Floats, targets: Floats, prices: Floats) -> tuple[float, Floats]:
    """Return g(λ), and each choice's probability at those prices."""
    priced = (worth - usage @ prices) / _SOFTNESS
    top = priced.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(priced - top, -60))
    totals = weights.sum(axis=1, keepdims=True)
    return float(_SOFTNESS * (top + np.log(totals)).mean() + prices @ targets), weights / totals


def _newton_step(deviations: Floats, chances: Floats, slope: Floats, prices: Floats) -> Floats:
    """Return a damped Newton step for the prices.

    Far from a tie g has no curvature. There the damping lets a price grow about fourfold.
    """
    flat = deviations.reshape(-1, len(slope))
    curvature = (flat.T * chances.ravel()) @ flat / (len(chances) * _SOFTNESS)
    damping = np.diag((np.abs(slope) + _TOLERANCE) / (3 * prices + 1))
    return np.asarray(-np.linalg.solve(curvature + damping, slope))
