"""What a report has to warn of: a split that is not as stated, and arms that starve."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ulmc.features.spelling import listing
from ulmc.logs.suspicions import chi_square_tail, drift
from ulmc.reporting.comparisons import Comparer
from ulmc.reporting.sequences import Comparison, Lift
from ulmc.support.checks import Label

_SIGMAS = 4.0  # by which a split has to be off; it is looked at again and again
_CHANCE = 1e-4
_STARVED = 0.1  # of an even share
_ADVISED_FLOOR, _ADVISED_HOLDOUT = 0.3, 0.1


def has_unknown_roll_out(comparer: Comparer) -> bool:
    """Return whether shares and rewards both move along a log with no times and no propensities."""
    experiment = comparer.experiment
    if experiment.times is not None or comparer.has_own_propensities:
        return False
    return any(drift(experiment.played, comparer.worth, experiment.counts))


def of_split(comparer: Comparer, lopsided: Sequence[Label]) -> Iterator[str]:
    """`lopsided` has the arms whose comparison `is_lopsided`."""
    experiment = comparer.experiment
    if comparer.has_own_propensities:
        if lopsided:
            yield (
                f"The split between {listing(lopsided)} and the control is not what the propensities "
                "say: some rows may be missing, or the propensities wrong."
            )
    elif experiment.propensities is not None and _contradicts_fixed_split(comparer):
        shares = comparer.sizes.sum(axis=0) / comparer.sizes.sum()
        observed = ", ".join(
            f"{arm} {x:.1%}" for arm, x in zip(experiment.arms[:8], shares, strict=False)
        )
        yield (
            f"The observed split ({observed}) contradicts the stated one, overall or on some "
            "days: some rows may be missing. The report goes by the observed shares."
        )
    elif experiment.propensities is None:
        within = "throughout" if experiment.times is None else "within each day"
        advice = "--time or --propensity" if experiment.times is None else "--propensity"
        yield (
            f"The report has to assume that the split was random, and steady {within}. If it was "
            f"not, give {advice}."
        )
    if experiment.uneven:
        yield (
            f"Column {listing(experiment.uneven)} differs by arm. That is harmless if it is an "
            "outcome. If it helped to choose the arm, the lifts are wrong: give the propensities."
        )
    if comparer.has_one_total_an_arm:
        yield (
            "There is one total for each arm, so nothing shows how the days differ, and the "
            "intervals take all the decisions to be independent. A row for each day is better."
        )


def of_traffic(comparer: Comparer, lifts: Mapping[Label, Lift], control: int) -> Iterator[str]:
    """Name the undecided arms that have had hardly any traffic in the last third of the time."""
    arms = comparer.experiment.arms
    recent = comparer.sizes[2 * len(comparer.sizes) // 3 :].sum(axis=0)
    shares = dict(zip(arms, recent / recent.sum(), strict=True))
    undecided = [arm for arm, lift in lifts.items() if lift.low <= 0 <= lift.high]
    least = _STARVED / len(arms)
    floor = f"floor={_ADVISED_FLOOR} would give each arm {_ADVISED_FLOOR / len(arms):.1%}"
    if undecided and shares[arms[control]] < least:
        yield (
            f"The control gets {shares[arms[control]]:.1%} of the traffic lately, which is too "
            f"little for any arm to be judged: holdout={_ADVISED_HOLDOUT} would help, and {floor}."
        )
    if starved := [arm for arm in undecided if shares[arm] < least]:
        most = max(shares[arm] for arm in starved)
        yield (
            f"Too little traffic goes to {listing(starved, 5)} for a verdict ever to come, at most "
            f"{most:.1%} lately: {floor}."
        )


def is_lopsided(rows: Comparison) -> bool:
    """With the right π, the contrasts add up to about zero."""
    contrasts = rows.counts * rows.contrast
    variance = contrasts @ rows.contrast
    if rows.groups is not None:
        variance = max(variance, (np.bincount(rows.groups, contrasts) ** 2).sum())
    return bool(abs(contrasts.sum()) > _SIGMAS * math.sqrt(variance))


def _contradicts_fixed_split(comparer: Comparer) -> bool:
    """A unit's rows share their arm, so each unit counts once."""
    experiment = comparer.experiment
    assert experiment.propensities is not None
    stated = np.zeros(len(experiment.arms))
    stated[experiment.played] = experiment.propensities
    sizes = comparer.sizes
    if experiment.units is not None:
        firsts = np.unique(experiment.units, return_index=True)[1]
        sizes = np.bincount(experiment.played[firsts], minlength=len(stated))[None]

    def is_off(observed: Any) -> bool:
        expected = observed.sum(axis=1, keepdims=True) * stated / stated.sum()
        is_large = expected.min(axis=1) >= 5
        statistic = ((observed - expected) ** 2 / expected)[is_large].sum()
        free = int(is_large.sum()) * (len(stated) - 1)
        return free > 0 and chi_square_tail(statistic, free) < _CHANCE

    return is_off(sizes) or is_off(sizes.sum(axis=0, keepdims=True))
