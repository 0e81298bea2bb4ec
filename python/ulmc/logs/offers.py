"""What each row of a log was offered: the eligible arms, and their values and costs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ulmc.features.spelling import listing
from ulmc.logs.grouping import Indices
from ulmc.support import checks
from ulmc.support.checks import Floats, Label
from ulmc.support.types import Amounts
from ulmc.tables.labels import known_label
from ulmc.tables.notices import counted

Offer: TypeAlias = Mapping[str, Any]  # a service's JSON, which serving/choosing.py describes


class Offered(NamedTuple):
    """Each array has a row for each selected row of the log, and a column for each arm.

    For the arms that were played, each has just a number for each row.
    """

    eligible: NDArray[np.bool_]
    values: Floats | None = None
    costs: Floats | None = None  # negated if rewards are minimised, so that a cost adds to them

    def worth(self, rewards: Floats) -> Floats:
        """Return value × reward - cost."""
        gross = rewards if self.values is None else self.values * rewards
        return gross if self.costs is None else gross - self.costs


NO_AMOUNTS = Offered(np.ones(1, bool))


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
        stored: Sequence[Offer] = (),
    ) -> None:
        self._positions = {arm: position for position, arm in enumerate(arms)}
        self._given = {
            "values": by_arm("values", values, arms),
            "costs": by_arm("costs", costs, arms),
        }
        self._cost_sign = -1.0 if minimize else 1.0
        self._stored = stored
        self._varying = {name for name in self._given if any(name in offer for offer in stored)}

    def warnings(self) -> list[str]:
        """Say which options the service did not store, unless they are now given."""
        unstored = Counter(name for offer in self._stored for name in offer.get("unstored", ()))
        return [
            f"the service did not store {name!r} for {counted(count, 'decision')} with very many "
            "candidates, so the results ignore that option there"
            for name, count in unstored.items()
            if self._given.get(name) is None
        ]

    def of(self, rows: Indices) -> Offered:
        """Return what these rows offered."""
        positions = self._positions
        eligible = np.ones((len(rows), len(positions)), bool)
        for flags, row in zip(eligible, rows if self._stored else (), strict=False):
            if (listed := eligible_in(self._stored[row])) is not None:
                flags[:] = False
                flags[[positions[arm] for arm in listed if arm in positions]] = True
        return self._offered(eligible, rows, np.arange(len(positions)))

    def of_played(self, rows: Indices, played: Indices) -> Offered:
        """Return the value and the cost of one arm in each of these rows."""
        return self._offered(np.ones(len(rows), bool), rows, played)

    def _offered(self, eligible: NDArray[np.bool_], rows: Indices, arms: Indices) -> Offered:
        """`arms` broadcasts to the shape of `eligible`."""

        def amounts(name: str, default: float) -> Floats | None:
            if (given := self._given[name]) is not None:
                by_position = np.array([given.get(arm, default) for arm in self._positions])
                return np.broadcast_to(by_position[arms], eligible.shape)
            if name not in self._varying:
                return None
            found = np.empty(eligible.shape)
            for at, wanted in enumerate(np.broadcast_to(arms, eligible.shape)):
                by_position = np.full(len(self._positions), default)
                for arm, amount in self._stored[rows[at]].get(name, ()):
                    if arm in self._positions:
                        by_position[self._positions[arm]] = amount
                found[at] = by_position[wanted]
            return found

        costs = amounts("costs", 0.0)
        return Offered(
            eligible, amounts("values", 1.0), None if costs is None else self._cost_sign * costs
        )


def eligible_in(offer: Offer) -> list[Label] | None:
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
