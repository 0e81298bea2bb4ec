"""A report's warnings: rows that mislead, a split that is not as stated, and starved arms."""

from collections.abc import Iterator, Mapping

from ulmc.features.spelling import listing
from ulmc.logs.leaks import of_unrewarded
from ulmc.logs.outcomes import Outcomes
from ulmc.logs.units import in_several_arms
from ulmc.reporting.comparisons import Comparer
from ulmc.reporting.sequences import Lift
from ulmc.support.checks import Label

_STARVED = 0.1  # An arm is starved if it gets less than this fraction of an even share.
_ADVISED_FLOOR = 0.3
_ADVISED_HOLDOUT = 0.1
_MOST_LATE = 0.5  # If a larger share of an arm's rewards come after the wait, it is not judged.


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def with_late_rewards(lift: Lift, share: float, control_share: float) -> Lift:
    """Widen an interval for the shares of each side's rewards that came too late to count."""
    if max(share, control_share) > _MOST_LATE:
        return lift.withheld("most rewards of one of them come after the wait")
    # This is what the ends would be if the arm had lost the same share as the control.
    factor = (1 - control_share) / (1 - share)
    low, high = (end * factor + lift.base * (factor - 1) for end in (lift.low, lift.high))
    return lift._replace(low=min(low, lift.low), high=max(high, lift.high))


def of_rows(rows: Outcomes) -> Iterator[str]:
    """Yield warnings of rows that were left out or joined, of late rewards and of mixed units."""
    yield from map(sentence, [*of_unrewarded(rows.unrewarded, len(rows.played)), *rows.remarks])
    late_shares = () if rows.late_shares is None else zip(rows.arms, rows.late_shares, strict=True)
    for arm, share in late_shares:
        if share > _MOST_LATE:
            yield (
                f"{share:.0%} of the rewards of {arm!r} came after the wait and do not count, so "
                "it cannot be judged: give the service a longer wait."
            )
    is_assigned = rows.is_fixed and not rows.offers  # A policy draws each visit's arm anew.
    if (
        is_assigned
        and rows.units is not None
        and (mixed := in_several_arms(rows.units, rows.played))
    ):
        yield (
            f"More than one arm was given to {mixed:,} of the {rows.units.max() + 1:,} units. If "
            "each was meant to keep its arm, the split is faulty, and the lifts may be too small."
        )


def obstacle_to_all(comparer: Comparer) -> str | None:
    """Return why no arm can be judged, if none can."""
    experiment = comparer.experiment
    if experiment.propensities is not None and (experiment.propensities == 1).all():
        return "every propensity is 1, so the arms were not chosen at random"
    # With one period, only the order of the rows can show drift.
    if len(comparer.sizes) == 1 and experiment.drifts(comparer.worth):
        return "the shares and the rewards both change along the log, so it needs --time"
    return None


def of_split(comparer: Comparer, lopsided: list[Label], uneven: list[Label]) -> Iterator[str]:
    """Yield warnings about the split. `lopsided` has the arms that contradict the propensities."""
    experiment = comparer.experiment
    if lopsided:
        yield (
            f"The split between {listing(lopsided)} and the control is not what the "
            "propensities say: some rows may be missing, the propensities wrong, or an arm not "
            "on offer to everyone."
        )
    if experiment.contradicts_propensities(comparer.sizes):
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
    if experiment.propensities is None:
        within = "throughout" if experiment.times is None else "within each day"
        advice = "--time or --propensity" if experiment.times is None else "--propensity"
        yield (
            f"The report has to assume that the split was random, and steady {within}. If it was "
            f"not, give {advice}."
        )
    if uneven:
        yield (
            f"Column {listing(uneven)} differs by arm. That is harmless if it is an outcome. If it "
            "helped to choose the arm, the lifts are wrong: give the propensities."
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
