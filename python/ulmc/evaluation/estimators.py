"""Estimates of a policy's mean reward from rows that another policy chose.

A row's weight is the policy's probability of the logged arm over the logged propensity. The
doubly robust estimate is that of Dudík, Langford and Li (ICML 2011).
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ulmc.evaluation.sample import Sample
from ulmc.support.checks import Floats


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


class Scores(NamedTuple):
    """The terms from which a policy's value is estimated, with an entry for each row of a log.

    `modelled` is the reward model's mean under the policy, less the weight times its mean for
    the logged arm. It averages to zero whatever the model, and a good model cancels noise.
    `unsupported` is the share of the policy's choices that the logging policy could not have made.
    `obstacle` is a known reason to give the policy no verdict.
    """

    weights: Floats
    modelled: Floats
    unsupported: float = 0.0
    obstacle: str | None = None


def inverse_propensity(scores: Scores, sample: Sample) -> Estimate:
    return _mean(scores.weights * sample.worth, scores, sample)


def self_normalised(scores: Scores, sample: Sample) -> Estimate:
    if not scores.weights.any():  # no row agrees with the policy
        return doubly_robust(scores, sample)
    weights = scores.weights / sample.mean(scores.weights)
    value = sample.mean(weights * sample.worth)
    # A ratio of means varies as the mean of these terms does.
    terms = value + weights * (sample.worth - value)
    return _mean(terms, scores._replace(weights=weights), sample)


def doubly_robust(scores: Scores, sample: Sample) -> Estimate:
    return _mean(scores.weights * sample.worth + scores.modelled, scores, sample)


ESTIMATORS = {"ips": inverse_propensity, "snips": self_normalised, "dr": doubly_robust}


def difference(scores: Scores, baseline: Scores, sample: Sample, among: int = 1) -> Estimate:
    """Return the doubly robust gain over a baseline, paired by row.

    Its interval is nowhere shorter than value ± z·se, so that a few lucky clicks claim no gain.
    If the pair is judged `among` several, the 5% is divided by their number (Bonferroni).
    """
    gain = Scores(
        scores.weights - baseline.weights,
        scores.modelled - baseline.modelled,
        scores.unsupported + baseline.unsupported,
    )
    # The extra slope of 0 gives the symmetric interval.
    return _mean(gain.weights * sample.worth + gain.modelled, gain, sample, 0.0, among=among)


def _mean(
    terms: Floats, scores: Scores, sample: Sample, *other_slopes: float, among: int = 1
) -> Estimate:
    """Return the mean of `terms` with a score interval, which for rare clicks is Wilson's.

    A skewed sum varies more when it is larger, so value ± z·se is too short on its long side.
    Here a bound b solves (b - value)² = z² (se² + slope · (b - value)), where the slope is the
    terms' third moment over their second, over n. If the rows of large weight happen to have no
    clicks, or nothing else, the terms hide their skew. So the slopes that weights and rewards would
    give if they were independent are tried too, about the log's mean and about the policy's, and
    the widest bound is kept.

    Each side then grows by what no row can show: a heavy tail, and the unsupported choices.
    `other_slopes` are tried as well. With any, the slope about the policy's mean is not.
    """
    n = sample.size
    z = NormalDist().inv_cdf(1 - 0.025 / among)
    weights = scores.weights * sample.values  # what each reward is multiplied by
    value = sample.mean(terms)
    variance = sample.variance_of_mean(terms)
    centres = [sample.mean_reward]
    if not other_slopes and not sample.has_amounts:  # Only then is `value` a mean reward.
        centres.append(value)
    weight_skew = sample.skew(weights) / n
    slopes = [sample.skew(terms - value) / n, *other_slopes]
    slopes += [sample.reward_skew(centre) * weight_skew for centre in centres]

    def margin(slope: float) -> float:
        return z**2 * slope / 2 + z * math.sqrt(variance + (z * slope / 2) ** 2)

    below, above = sample.unseen_tails(np.maximum(weights, 0))
    # A difference has negative weights too, under which the two tails swap sides.
    more_above, more_below = sample.unseen_tails(np.maximum(-weights, 0))
    unsupported_margin = scores.unsupported * sample.worth_range
    return Estimate(
        value,
        value - margin(-min(slopes)) - below - more_below - unsupported_margin,
        value + margin(max(slopes)) + above + more_above + unsupported_margin,
    )
