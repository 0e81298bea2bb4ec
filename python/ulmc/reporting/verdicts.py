"""Which arm has been shown to be best, and how to say so."""

import math
from collections.abc import Mapping

from ulmc.features.spelling import listing
from ulmc.reporting.sequences import Lift
from ulmc.support.checks import Label


def gains(lift: Lift, minimize: bool) -> tuple[float, float]:
    """Return the least and the most by which an arm may be better."""
    return (-lift.high, -lift.low) if minimize else (lift.low, lift.high)


def is_better(lift: Lift, minimize: bool) -> bool:
    return lift.obstacle is None and gains(lift, minimize)[0] > 0


def is_worse(lift: Lift, minimize: bool) -> bool:
    return lift.obstacle is None and gains(lift, minimize)[1] < 0


def winner_of(lifts: Mapping[Label, Lift], control: Label | None, minimize: bool) -> Label | None:
    if better := [arm for arm, lift in lifts.items() if is_better(lift, minimize)]:
        return max(better, key=lambda arm: gains(lifts[arm], minimize)[0])
    return control if lifts and all(is_worse(lift, minimize) for lift in lifts.values()) else None


def verdict_of(lifts: Mapping[Label, Lift], control: Label | None, minimize: bool) -> str:
    if not lifts:
        return "There is nothing to compare yet: fewer than two arms have a final reward."
    winner = winner_of(lifts, control, minimize)
    more = "costs less" if minimize else "earns more"
    if winner is None:
        return f"There is no winner yet. {_ruled_out(lifts, control, minimize)}"
    if winner == control:
        closest = max(lifts.values(), key=lambda lift: gains(lift, minimize)[1])
        others = next(iter(lifts)) if len(lifts) == 1 else "every other arm"
        least = _amount(-gains(closest, minimize)[1], closest)
        return f"The control, {control}, wins: it {more} than {others}, by at least {least}."
    lift = lifts[winner]
    about = _amount(abs(lift.lift), lift)
    least = _amount(gains(lift, minimize)[0], lift)
    sentence = (
        f"{winner} wins: it {more} than the control, {control}, by about {about}, and by at least "
        f"{least}."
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
    """Return three digits, without an exponent."""
    if not math.isfinite(amount):
        return "−∞" if amount < 0 else "∞"
    decimals = min(12, max(0, 2 - math.floor(math.log10(abs(amount))))) if amount else 0
    return f"{amount:{sign}z,.{decimals}f}"


def _ruled_out(lifts: Mapping[Label, Lift], control: Label | None, minimize: bool) -> str:
    hopeful = max(lifts, key=lambda arm: gains(lifts[arm], minimize)[1])
    lift = lifts[hopeful]
    least, most = gains(lift, minimize)
    if lift.obstacle is not None or math.isinf(most):
        why = lift.obstacle or "there are too few days, units or different rewards"
        return f"{hopeful} cannot be compared with the control, {control}: {why}."
    if len(lifts) == 1:
        return (
            f"The data rule out that {hopeful} beats the control, {control}, by more than "
            f"{_amount(most, lift)}, or trails it by more than {_amount(-least, lift)}."
        )
    sentence = (
        f"The data rule out that any arm beats the control, {control}, by more than "
        f"{_amount(most, lift)}"
    )
    worse = [arm for arm in lifts if is_worse(lifts[arm], minimize)]
    return sentence + (f", and show it to beat {listing(worse, 5)}." if worse else ".")


def _amount(amount: float, lift: Lift) -> str:
    share = f" ({figure(100 * relative(amount, lift))}%)" if lift.base else ""
    return f"{figure(amount)} a decision{share}"
