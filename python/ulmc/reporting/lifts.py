"""The lifts of a report: of each arm over the control, overall and by segment, and of a policy."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ulmc.logs.checks import is_lopsided
from ulmc.reporting import cautions
from ulmc.reporting.comparisons import Comparer
from ulmc.reporting.findings import Segment
from ulmc.reporting.segments import Feature
from ulmc.reporting.sequences import Lift, lift_of
from ulmc.support.checks import Label

LOPSIDED = "their split is not what the propensities say"
_MOST_SEGMENT_ARMS = 20  # Beside the control, the segments show this many of the most played arms.


def of_arms(
    comparer: Comparer, arms: Sequence[int], control: int, alpha: float, obstacle: str | None
) -> dict[Label, Lift]:
    """Return these arms' lifts, which share `alpha` equally (Bonferroni).

    An `obstacle` is a reason to give none of them an interval.
    """
    rows = comparer.experiment
    variance = comparer.unit_variance()
    lifts = {}
    for arm in arms:
        if not comparer.sizes[:, [arm, control]].any(axis=0).all():
            unknown = Lift(math.nan, math.nan, math.nan, 0.0, None, np.empty((0, 4)))
            lifts[rows.arms[arm]] = unknown.withheld("one of them was never played")
            continue
        pair = comparer.of_arms(arm, control)
        lift = lift_of(pair, alpha / len(arms), variance)
        if rows.late_shares is not None:
            lift = cautions.with_late_rewards(lift, *rows.late_shares[[arm, control]])
        if not rows.is_fixed and is_lopsided(
            pair.contrast, pair.contrast_squares, pair.counts, pair.groups
        ):
            lift = lift.withheld(LOPSIDED)
        lifts[rows.arms[arm]] = lift.withheld(obstacle)
    return lifts


def of_policy(comparer: Comparer, alpha: float) -> Lift | None:
    """Return the lift of a service's policy over its holdout, if it has one."""
    rows = comparer.experiment
    pair = comparer.of_holdout()
    if pair is None or rows.is_holdout is None:
        return None
    # The variance is for two of the K arms, but this comparison has all the decisions.
    lift = lift_of(pair, alpha, comparer.unit_variance() * max(len(rows.arms) / 2, 1))
    if rows.late_shares is None or lift.obstacle:
        return lift
    late = rows.late_shares[rows.played]
    return cautions.with_late_rewards(
        lift, late[~rows.is_holdout].mean(), late[rows.is_holdout].mean()
    )


def of_segments(
    comparer: Comparer, feature: Feature, control: int, alpha: float, obstacle: str | None
) -> Iterator[Segment]:
    """Yield a feature's segments, each of whose intervals hold together at `alpha`."""
    labels = comparer.experiment.arms
    by_traffic = np.argsort(-comparer.sizes.sum(axis=0), kind="stable")
    arms = sorted(by_traffic[by_traffic != control][:_MOST_SEGMENT_ARMS])
    for code, value in enumerate(feature.values):
        part = comparer.within(feature.codes == code)
        sizes = part.sizes.sum(axis=0)
        means = part.totals.sum(axis=0) / np.where(sizes > 0, sizes, np.nan)
        yield Segment(
            feature.name,
            value,
            float(sizes.sum()),
            {labels[arm]: float(sizes[arm] / sizes.sum()) for arm in [control, *arms]},
            {labels[arm]: float(means[arm]) for arm in [control, *arms]},
            of_arms(part, arms, control, alpha, obstacle),
        )
