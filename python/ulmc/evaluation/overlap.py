"""How far a log can speak for a policy."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ulmc.evaluation.estimators import Scores
from ulmc.evaluation.sample import Sample
from ulmc.features.spelling import listing
from ulmc.support.checks import Floats, Label
from ulmc.tables.notices import counted

# Shares of a policy's choices that the log cannot speak for. The first is above the floor that
# every policy spreads, and is ignored. From the second on, no verdict is given.
SLIGHT, TOO_MUCH = 0.01, 0.05
_FEWEST_UNITS = 5


def with_deficit(scores: Scores, sample: Sample) -> Scores:
    """Count as unsupported what the weights plainly lack of an average of 1."""
    share = max(scores.unsupported, -_excess(scores, sample))
    return scores._replace(unsupported=min(share, 1) if share > SLIGHT else 0.0)


def obstacle(scores: Scores, sample: Sample) -> str | None:
    """Return why the log can give no verdict on a policy, if it cannot."""
    if (sample.unit_count or _FEWEST_UNITS) < _FEWEST_UNITS:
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
    for name, own in () if is_deterministic else scores.items():
        yield from _poor_overlap(name, own, sample)
    if blind := {name: own.unsupported for name, own in scores.items() if own.unsupported}:
        causes = [f"arms that the log never played ({listing(unplayed)})"] * bool(unplayed)
        if certain := int((propensities == 1).sum()):
            causes.append(f"other arms in the {counted(certain, 'row')} whose propensity is 1")
        if causes:
            shares = ", ".join(f"{share:.0%} for {name}" for name, share in blind.items())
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
    """Even weights make a plain mean of the agreeing rows, for which fewer of them will do."""
    needed = min(100, sample.size / 2, max(20, _agreeing(scores, sample) / 2))
    return sample.effective_size(scores.weights) < needed


def _agreeing(scores: Scores, sample: Sample) -> float:
    return sample.size * sample.mean(np.sign(scores.weights))


def _excess(scores: Scores, sample: Sample) -> float:
    """Return the weights' average less 1, if chance cannot explain it."""
    mean = sample.mean(scores.weights)
    error = math.sqrt(sample.variance_of_mean(scores.weights))
    return mean - 1 if abs(mean - 1) > SLIGHT + 4 * error else 0.0
