"""A report's warnings: skipped rows, a split that is not as stated, and starved arms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ulmc.features.spelling import listing
from ulmc.logs.diagnostics import chi_square_tail, drift, of_unrewarded
from ulmc.reporting.comparisons import Comparer
from ulmc.reporting.experiment import Experiment
from ulmc.reporting.sequences import Lift
from ulmc.support.checks import Label

_SPLIT_P_VALUE = 1e-4  # Below this, the observed split contradicts the stated one.
_LEAST_EXPECTED = 5  # The chi-square test needs this many decisions of each arm in a period.
_STARVED = 0.1  # An arm is starved if it gets less than this fraction of an even share.
_ADVISED_FLOOR = 0.3
_ADVISED_HOLDOUT = 0.1


def obstacle_to_all(comparer: Comparer) -> str | None:
    """Return why no arm can be judged, if none can."""
    experiment = comparer.experiment
    if experiment.propensities is not None and (experiment.propensities == 1).all():
        return "every propensity is 1, so the arms were not chosen at random"
    if len(comparer.sizes) > 1 or comparer.has_own_propensities:
        return None
    # With one period and a fixed split, only the order of the rows can show drift.
    orders = [np.arange(len(experiment.played))]
    if comparer.are_totals:
        # A table of totals may list one arm's days after another's, so try interleaving the arms.
        places = pd.Series(experiment.played).groupby(experiment.played).cumcount()
        orders.append(np.argsort(places.to_numpy(), kind="stable"))
    for order in orders:
        counts = None if experiment.counts is None else experiment.counts[order]
        if any(drift(experiment.played[order], comparer.worth[order], counts)):
            return "the shares and the rewards both change along the log, so it needs --time"
    return None


def of_skipped_rows(experiment: Experiment) -> Iterator[str]:
    for warning in of_unrewarded(experiment.unrewarded, len(experiment.played)):
        yield f"{warning.capitalize()}."


def of_split(comparer: Comparer, lopsided: Sequence[Label]) -> Iterator[str]:
    """Yield warnings about the split. `lopsided` has the arms that contradict the propensities."""
    experiment = comparer.experiment
    if comparer.has_own_propensities:
        if lopsided:
            yield (
                f"The split between {listing(lopsided)} and the control is not what the "
                "propensities say: some rows may be missing, the propensities wrong, or an arm not "
                "on offer to everyone."
            )
    elif experiment.propensities is not None and _contradicts_fixed_split(comparer):
        shares = comparer.sizes.sum(axis=0) / comparer.sizes.sum()
        observed = ", ".join(
            f"{arm} {x:.1%}" for arm, x in zip(experiment.arms[:8], shares, strict=False)
        )
        if len(shares) > 8:
            observed += f", and {len(shares) - 8} more"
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
            "intervals take the rewards to be independent, and 0 or 1. Give a row a day."
        )


def of_traffic(comparer: Comparer, lifts: Mapping[Label, Lift], control: int) -> Iterator[str]:
    """Name the undecided arms that have had hardly any traffic in the last third of the time."""
    arms = comparer.experiment.arms
    recent = comparer.sizes[2 * len(comparer.sizes) // 3 :].sum(axis=0)
    shares = dict(zip(arms, recent / recent.sum(), strict=True))
    undecided = [arm for arm, lift in lifts.items() if lift.low <= 0 <= lift.high]
    undecided = [arm for arm in undecided if arm not in comparer.experiment.removed]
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
            f"{most:.1%} lately. If it is still on offer, {floor}."
        )


def _contradicts_fixed_split(comparer: Comparer) -> bool:
    """Return whether the arms' counts contradict the stated split, by period or overall."""
    experiment = comparer.experiment
    assert experiment.propensities is not None
    stated = np.zeros(len(experiment.arms))
    stated[experiment.played] = experiment.propensities
    sizes = comparer.sizes
    if experiment.units is not None:
        # A unit's rows share their arm, so each unit counts once.
        _, firsts = np.unique(experiment.units, return_index=True)
        sizes = np.bincount(experiment.played[firsts], minlength=len(stated))[None]

    def is_off(observed: Any) -> bool:
        expected = observed.sum(axis=1, keepdims=True) * stated / stated.sum()
        is_large = expected.min(axis=1) >= _LEAST_EXPECTED
        statistic = ((observed - expected) ** 2 / expected)[is_large].sum()
        degrees = int(is_large.sum()) * (len(stated) - 1)
        return degrees > 0 and chi_square_tail(statistic, degrees) < _SPLIT_P_VALUE

    return is_off(sizes) or is_off(sizes.sum(axis=0, keepdims=True))
