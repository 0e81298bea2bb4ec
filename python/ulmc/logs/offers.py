"""What each row of a log was offered: the eligible arms, and their values and costs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ulmc.features.spelling import listing
from ulmc.support import checks
from ulmc.support.checks import Floats, Label
from ulmc.support.types import Amounts
from ulmc.tables.labels import known_label


class Offered(NamedTuple):
    """Each array has a row for each selected row of the log, and a column for each arm."""

    eligible: NDArray[np.bool_]
    values: Floats | None
    costs: Floats | None  # negated if rewards are minimised, so that a cost adds to the reward

    def worth(self, rewards: Floats) -> Floats:
        """Return value × reward - cost."""
        gross = rewards if self.values is None else self.values * rewards
        return gross if self.costs is None else gross - self.costs


class Offers:
    """The offers of a whole log.

    `values` and `costs` apply to every row. `stored` has the offer that a service recorded for each
    row, whose values and costs apply where those two are not given.
    """

    def __init__(
        self,
        arms: Sequence[Label],
        values: Amounts,
        costs: Amounts,
        minimize: bool,
        stored: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._given = {
            "values": by_arm("values", values, arms),
            "costs": by_arm("costs", costs, arms),
        }
        self._cost_sign = -1.0 if minimize else 1.0
        self._stored = stored
        self._varying = {
            name
            for name in self._given
            if self._given[name] is None and any(name in offer for offer in stored or ())
        }

    def of(self, rows: NDArray[np.intp], arms: Sequence[Label]) -> Offered:
        """Return what these rows offered, with a column for each of `arms`."""
        positions = {arm: position for position, arm in enumerate(arms)}
        shape = len(rows), len(arms)
        offers = [self._stored[row] for row in rows] if self._stored else []
        eligible = np.ones(shape, bool)
        for flags, offer in zip(eligible, offers, strict=False):
            if (listed := eligible_in(offer)) is not None:
                flags[:] = False
                flags[[positions[arm] for arm in listed if arm in positions]] = True

        def amounts(name: str, default: float) -> Floats | None:
            if (given := self._given[name]) is not None:
                return np.broadcast_to([given.get(arm, default) for arm in arms], shape)
            if name not in self._varying:
                return None
            found = np.full(shape, default)
            for row_amounts, offer in zip(found, offers, strict=True):
                for arm, amount in offer.get(name, ()):
                    if arm in positions:
                        row_amounts[positions[arm]] = amount
            return found

        costs = amounts("costs", 0.0)
        return Offered(
            eligible, amounts("values", 1.0), None if costs is None else self._cost_sign * costs
        )

    def of_played(self, played: NDArray[Any]) -> tuple[Floats | None, Floats | None]:
        """Return the value and the cost of the arm that each row played."""

        def amounts(name: str, default: float) -> Floats | None:
            if (given := self._given[name]) is not None:
                return np.array([given.get(arm, default) for arm in played])
            if name not in self._varying or self._stored is None:
                return None
            pairs = zip(self._stored, played, strict=True)
            return np.array([dict(offer.get(name, ())).get(arm, default) for offer, arm in pairs])

        costs = amounts("costs", 0.0)
        return amounts("values", 1.0), None if costs is None else self._cost_sign * costs


def eligible_in(offer: Mapping[str, Any]) -> list[Any] | None:
    """Return the arms that a service's decision chose among, or None if it does not list them."""
    if "eligible" in offer:
        return list(offer["eligible"])
    # The key "more" marks a list of probabilities that was cut short.
    lists_all = "probabilities" in offer and "more" not in offer
    return [arm for arm, _ in offer["probabilities"]] if lists_all else None


def by_arm(name: str, given: Amounts, arms: Sequence[Label]) -> dict[Label, float] | None:
    """Return amounts keyed by the arms' labels. A given key may be a label as text."""
    if given is None:
        return None
    if not hasattr(given, "items"):
        raise TypeError(f"{name} must be a mapping from arms to numbers, not {given!r:.60}")
    find_label = known_label(arms)
    found = {}
    for key, amount in given.items():
        arm = key if key in arms else find_label(str(key), None)
        if arm is None:
            raise ValueError(f"{name}: unknown arm {key!r}; the arms are {listing(arms, 10)}")
        found[arm] = checks.amount(f"the {name[:-1]} of arm {key!r}", amount)
    return found
