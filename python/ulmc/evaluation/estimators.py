"""Estimates of a policy's mean reward from rows that another policy chose.

A row's weight is the policy's probability of the logged arm over the logged propensity. The
doubly robust estimate is that of Dudík, Langford and Li (ICML 2011).
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ulmc.support.checks import Floats

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Scores:
    """What a policy makes of each row of a log.

    `modelled` is the reward model's mean under the policy, less the weight times its mean for
    the logged arm. It averages to zero whatever the model, and cancels noise if that is good.
    """

    weights: Floats
    modelled: Floats

    @property
    def effective_rows(self) -> float:
        return float(self.weights.sum() ** 2 / (self.weights**2).sum()) if self.weights.any() else 0

    @property
    def rests_on_few_rows(self) -> bool:
        return self.effective_rows < min(100, len(self.weights) / 2)


def inverse_propensity(scores: Scores, rewards: Floats) -> Estimate:
    return _mean(scores.weights * rewards, scores.weights, rewards)


def self_normalised(scores: Scores, rewards: Floats) -> Estimate:
    weights = scores.weights / scores.weights.mean()
    value = np.mean(weights * rewards)
    # A ratio of means varies as the mean of these terms does.
    return _mean(value + weights * (rewards - value), weights, rewards)


def doubly_robust(scores: Scores, rewards: Floats) -> Estimate:
    return _mean(scores.weights * rewards + scores.modelled, scores.weights, rewards)


ESTIMATORS = {"ips": inverse_propensity, "snips": self_normalised, "dr": doubly_robust}


def difference(scores: Scores, baseline: Scores, rewards: Floats) -> Estimate:
    """Return the doubly robust gain over a baseline, paired by row.

    Its interval is nowhere shorter than value ± z·se, so that a few lucky clicks claim no gain.
    """
    weights = scores.weights - baseline.weights
    return _mean(weights * rewards + scores.modelled - baseline.modelled, weights, rewards, 0.0)


def _mean(terms: Floats, weights: Floats, rewards: Floats, *other_slopes: float) -> Estimate:
    """Return the mean of `terms` with a score interval, which for rare clicks is Wilson's.

    A skewed sum varies more when it is larger, so value ± z·se is too short on its long side.
    Here a bound b solves (b - value)² = z² (se² + slope · (b - value)), where the slope is the
    terms' third moment over their second, over n. If the few rows of large weight happen to have
    no clicks the terms hide their skew, so the slope that weights and rewards would give if they
    were independent is tried too, and the wider bound kept.
    """
    n, value = len(terms), float(terms.mean())
    variance = float(terms.var(ddof=1)) / n
    # Rewards that are all 0 or all 1 have the limit of a Bernoulli variable's skew, 1 - 2p.
    constant = rewards[0] in (0, 1) and np.ptp(rewards) == 0
    reward_skew = 1 - 2 * rewards[0] if constant else _skew(rewards - rewards.mean())
    slopes = _skew(terms - value) / n, reward_skew * _skew(weights) / n, *other_slopes

    def reach(slope: float) -> float:
        return _Z**2 * slope / 2 + _Z * math.sqrt(variance + (_Z * slope / 2) ** 2)

    return Estimate(value, value - reach(-min(slopes)), value + reach(max(slopes)))


def _skew(values: Floats) -> float:
    """Return the third moment about zero over the second."""
    size = float(np.abs(values).max())
    return size * float(((values / size) ** 3).sum() / ((values / size) ** 2).sum()) if size else 0
