"""Which arm has been shown to be best, and how to say so."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from ulmc.features.spelling import fold, listing
from ulmc.reporting.findings import Findings
from ulmc.reporting.sequences import Lift
from ulmc.support.checks import Label


class Gains(NamedTuple):
    least: float
    most: float


def gains(lift: Lift, minimize: bool) -> Gains:
    """Return the least and the most by which an arm may be better."""
    return Gains(-lift.high, -lift.low) if minimize else Gains(lift.low, lift.high)


def is_better(lift: Lift, minimize: bool) -> bool:
    return gains(lift, minimize).least > 0


def is_worse(lift: Lift, minimize: bool) -> bool:
    return gains(lift, minimize).most < 0


def winner_of(lifts: Mapping[Label, Lift], control: Label | None, minimize: bool) -> Label | None:
    """Return the arm with the largest sure gain, or the control if it beats every arm, or None."""
    if better := [arm for arm, lift in lifts.items() if is_better(lift, minimize)]:
        return max(better, key=lambda arm: gains(lifts[arm], minimize).least)
    return control if lifts and all(is_worse(lift, minimize) for lift in lifts.values()) else None


def verdict_of(found: Findings) -> str:
    lifts, control, minimize = found.lifts, found.control, found.minimize
    if not lifts:
        return "There is nothing to compare yet: fewer than two arms have a final reward."
    if found.personalises:
        return _of_personalising(found)
    winner = winner_of(lifts, control, minimize)
    if winner is None:
        verdict = f"There is no winner yet. {_ruled_out(lifts, control, minimize)}"
    else:
        verdict = _of_winner(winner, lifts, control, minimize) + found.proviso
    holdout = found.holdout
    if holdout is None or holdout.low <= 0 <= holdout.high:
        return verdict
    return f"{verdict} {_of_holdout(holdout, minimize)}"


def _of_personalising(found: Findings) -> str:
    """Judge the policy first. No arm is said to win, as the policy may earn more than any one."""
    lifts, control, minimize = found.lifts, found.control, found.minimize
    by = f", by {listing(found.swaying)}" if found.swaying else ""
    chooses = f"gives different visitors different arms{by}, so no one arm need be best for all"
    if found.holdout is None:
        lead = f"The policy has no holdout to show what it earns. It {chooses}."
    else:
        lead = f"{_of_holdout(found.holdout, minimize)} It {chooses}."
    best = winner_of(lifts, control, minimize)
    if best is None or best == control:
        overall = _ruled_out(lifts, control, minimize)
    else:
        least = _amount(gains(lifts[best], minimize).least, lifts[best])
        overall = f"The data show that {best} beats {_control_phrase(control)} by at least {least}."
    if overall.startswith("The data"):
        overall = f"Averaged over all visitors, t{overall[1:]}"
    return f"{lead} {overall}"


def _of_winner(
    winner: Label, lifts: Mapping[Label, Lift], control: Label | None, minimize: bool
) -> str:
    more = "costs less" if minimize else "earns more"
    if winner == control:
        closest = max(lifts.values(), key=lambda lift: gains(lift, minimize).most)
        others = next(iter(lifts)) if len(lifts) == 1 else "every other arm"
        least = _amount(-gains(closest, minimize).most, closest)
        subject = "The" + _control_phrase(control).removeprefix("the")
        return f"{subject} wins: it {more} than {others}, by at least {least}."
    lift = lifts[winner]
    about = _amount(abs(lift.lift), lift)
    least = _amount(gains(lift, minimize).least, lift)
    sentence = (
        f"{winner} wins: it {more} than {_control_phrase(control)} by about {about}, "
        f"and by at least {least}."
    )
    if others_too := [arm for arm in lifts if arm != winner and is_better(lifts[arm], minimize)]:
        sentence += f" The control is beaten by {listing(others_too, 5)} too, perhaps by more."
    return sentence


def relative(amount: float, lift: Lift) -> float:
    """Return an amount as a share of the control's mean."""
    if lift.base == 0:
        return math.copysign(math.inf, amount) if amount else 0.0
    return amount / abs(lift.base)


def figure(amount: float, sign: str = "") -> str:
    """Format an amount to three significant digits or a whole number, without an exponent."""
    if not math.isfinite(amount):
        return "−∞" if amount < 0 else "∞"
    is_noise = abs(amount) < 1e-12
    decimals = 0 if is_noise else min(12, max(0, 2 - math.floor(math.log10(abs(amount)))))
    return f"{amount:{sign}z,.{decimals}f}"


def _of_holdout(lift: Lift, minimize: bool) -> str:
    if lift.obstacle:
        return f"The policy cannot be compared with its holdout yet: {lift.obstacle}."
    least, most = gains(lift, minimize)
    if least <= 0 <= most:
        return (
            f"The policy may beat its holdout by up to {_amount(most, lift)}, or trail it by up "
            f"to {_amount(-least, lift)}."
        )
    verb = "beats" if least > 0 else "trails"
    return f"The policy {verb} its holdout by about {_amount(abs(lift.lift), lift)}."


def _ruled_out(lifts: Mapping[Label, Lift], control: Label | None, minimize: bool) -> str:
    """Say what the data show so far when there is no winner."""
    judged = {arm: lift for arm, lift in lifts.items() if lift.obstacle is None}
    sentences = [_bounds(judged, control, minimize, len(judged) == len(lifts))] if judged else []
    for why in dict.fromkeys(lift.obstacle for lift in lifts.values() if lift.obstacle):
        arms = [arm for arm, lift in lifts.items() if lift.obstacle == why]
        subject = str(arms[0]) if len(arms) == 1 else listing(arms, 5)
        sentences.append(
            f"{subject} cannot be compared with {_control_phrase(control).rstrip(',')}: {why}."
        )
    return " ".join(sentences)


def _bounds(
    lifts: Mapping[Label, Lift], control: Label | None, minimize: bool, is_all: bool
) -> str:
    """Say how much better than the control these arms may be. `is_all` means no arm is left out."""
    most_promising = max(lifts, key=lambda arm: gains(lifts[arm], minimize).most)
    lift = lifts[most_promising]
    least, most = gains(lift, minimize)
    worse = [arm for arm in lifts if is_worse(lifts[arm], minimize)]
    if most < 0:
        return f"The data show that {_control_phrase(control)} beats {listing(worse, 5)}."
    if len(lifts) == 1:
        subject = f"{most_promising}"
    elif is_all:
        subject = "any arm"
    else:
        subject = "any of " + listing(lifts, 5)
    sentence = (
        f"The data rule out that {subject} beats {_control_phrase(control)} "
        f"by more than {_amount(most, lift)}"
    )
    if len(lifts) == 1:
        return f"{sentence}, or trails it by more than {_amount(-least, lift)}."
    return sentence + (f", and show the control to beat {listing(worse, 5)}." if worse else ".")


def _control_phrase(control: Label | None) -> str:
    return "the control" if fold(control) == "control" else f"the control, {control},"


def _amount(amount: float, lift: Lift) -> str:
    share = f" ({figure(100 * relative(amount, lift))}%)" if lift.base else ""
    return f"{figure(amount)} a decision{share}"
