"""Whether a log's choices overlap a policy's enough to estimate what the policy earns."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ulmc.evaluation.estimators import Scores
from ulmc.evaluation.sample import Sample
from ulmc.features.spelling import listing
from ulmc.support.checks import Floats, Label
from ulmc.tables.notices import counted

# These are shares of a policy's choices that the log does not support. A share up to SLIGHT is
# ignored, since a policy's floor alone leaves a small one. Above TOO_MUCH, there is no verdict.
SLIGHT = 0.01
TOO_MUCH = 0.05
_FEWEST_UNITS = 5
# An effective sample size of the first is always enough. Nearly even weights need only the second.
_AMPLE_EFFECTIVE_SIZE = 100
_LEAST_EFFECTIVE_SIZE = 20
_SIGMAS = 4  # the standard errors by which the mean weight may differ from 1 by chance


def with_deficit(scores: Scores, sample: Sample) -> Scores:
    """Return the scores with `unsupported` raised to the mean weight's clear shortfall from 1."""
    share = max(scores.unsupported, -_excess(scores, sample))
    return scores._replace(unsupported=min(share, 1) if share > SLIGHT else 0.0)


def obstacle(scores: Scores, sample: Sample) -> str | None:
    """Return why the log can give no verdict on a policy, if it cannot."""
    if scores.obstacle:
        return scores.obstacle
    if sample.unit_count and sample.unit_count < _FEWEST_UNITS:
        return "there are too few units"
    if scores.unsupported > TOO_MUCH:
        return "the log has no rows for some of the choices, or its propensities are wrong"
    if _excess(scores, sample) > TOO_MUCH:
        return "the propensities seem to be wrong"
    return "poor overlap" if _rests_on_few(scores, sample) else None


def warnings(
    scores: Mapping[str, Scores],
    sample: Sample,
    unplayed: Sequence[Label],
    propensities: Floats,
) -> Iterator[str]:
    """Yield the signs that a log says little, or something wrong, about the policies."""
    is_deterministic = bool((propensities == 1).all())
    if not is_deterministic:
        for name, policy_scores in scores.items():
            yield from _poor_overlap(name, policy_scores, sample)
    unsupported = {name: each.unsupported for name, each in scores.items() if each.unsupported}
    if unsupported:
        causes = []
        if unplayed:
            causes.append(f"arms that the log never played ({listing(unplayed)})")
        if certain := int((propensities == 1).sum()):
            causes.append(f"other arms in the {counted(certain, 'row')} whose propensity is 1")
        if causes:
            shares = ", ".join(f"{share:.0%} for {name}" for name, share in unsupported.items())
            yield (
                f"poor overlap: the log says nothing of choosing {' or '.join(causes)}, so some "
                f"estimates are biased. Their intervals allow for any reward there ({shares})"
            )
    if sample.is_heavy_tailed:
        yield (
            "the rewards are heavy-tailed: a few large ones carry each mean, so the intervals were "
            "widened, and may still be too narrow"
        )
    if np.ptp(sample.rewards) == 0:
        yield f"every reward is {sample.rewards[0]:g}, so the log says little about any policy"


def _poor_overlap(name: str, scores: Scores, sample: Sample) -> Iterator[str]:
    effective = sample.effective_size(scores.weights)
    if effective < _agreeing(scores, sample) / 10 or _rests_on_few(scores, sample):
        yield (
            f"poor overlap for {name}: the effective sample size is {effective:,.0f} of "
            f"{counted(round(sample.size), 'row')}, so a few rows carry its estimates, and the "
            "intervals may be too narrow"
        )
    if _excess(scores, sample):
        yield (
            f"poor overlap for {name}, or wrong propensities: its weights average "
            f"{sample.mean(scores.weights):.3g}, and would average 1 if the logging policy could "
            "play all that it does. For an uneven split, give --propensity observed"
        )


def _rests_on_few(scores: Scores, sample: Sample) -> bool:
    """Return whether the effective sample size is too small.

    With even weights the estimate is a plain mean of the agreeing rows, so fewer are needed.
    """
    for_even_weights = max(_LEAST_EFFECTIVE_SIZE, _agreeing(scores, sample) / 2)
    needed = min(_AMPLE_EFFECTIVE_SIZE, sample.size / 2, for_even_weights)
    return sample.effective_size(scores.weights) < needed


def _agreeing(scores: Scores, sample: Sample) -> float:
    """Return the number of decisions whose logged arm the policy might choose."""
    return sample.size * sample.mean(np.sign(scores.weights))


def _excess(scores: Scores, sample: Sample) -> float:
    """Return the weights' average less 1, or 0 if chance can explain the difference."""
    mean = sample.mean(scores.weights)
    error = math.sqrt(sample.variance_of_mean(scores.weights))
    return mean - 1 if abs(mean - 1) > SLIGHT + _SIGMAS * error else 0.0
