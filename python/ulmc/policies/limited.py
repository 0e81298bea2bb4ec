"""A core as it answers under limits. While no limit has a price, the core's own answers stand."""

import random
from typing import Any

import numpy as np

from ulmc.features.rows import Rows
from ulmc.policies.limits import Budget
from ulmc.support.checks import Floats


class Limited:
    """If it `records`, every question counts as a decision. Otherwise it is only a look."""

    def __init__(self, core: Any, budget: Budget, seed: int, records: bool) -> None:
        self._core = core
        self._budget = budget
        self._seed = seed
        self._records = records

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def probabilities(self, features: Rows, positions: Any, terms: Any, floor: float) -> Floats:
        chances = self._priced(features, positions, terms, floor)
        return (
            self._core.probabilities(features, positions, terms, floor)
            if chances is None
            else chances
        )

    def decide(self, features: Rows, positions: Any, terms: Any, floor: float) -> Any:
        chances = self._priced(features, positions, terms, floor)
        if chances is None:
            return self._core.decide(features, positions, terms, floor)
        index = self._drawn(chances)
        return index, float(chances[index])

    def select(self, features: Rows, positions: Any, terms: Any) -> Any:
        chances = self._priced(features, positions, terms, 0.0)
        return (
            self._core.select(features, positions, terms)
            if chances is None
            else self._drawn(chances)
        )

    def rank(self, features: Rows, positions: Any, terms: Any) -> Any:
        """The first is drawn as by `select`, and the others follow by their worth after prices."""
        chances = self._priced(features, positions, terms, 0.0)
        if chances is None:
            return self._core.rank(features, positions, terms)
        first = self._drawn(chances)
        return [first, *(index for index in np.argsort(-self._net).tolist() if index != first)]

    def _priced(self, features: Rows, positions: Any, terms: Any, floor: float) -> Floats | None:
        """Return each choice's chance, or None if no limit has a price."""
        worth = self._core.optimistic_worth(features, positions, terms)
        usage = self._budget.usage(features, positions, len(worth))
        if not np.isfinite(worth + usage.sum(axis=1)).all():
            raise ValueError("the scores overflow: rescale the features or the prior")
        prices = self._budget.prices_for(worth, usage, floor)
        if self._records:
            self._budget.record(worth, usage, floor)
        if not prices.prices.any():
            return None
        self._net = worth - usage @ prices.prices
        return (1 - floor) * prices.chances(worth, usage) + floor / len(worth)

    def _drawn(self, chances: Floats) -> int:
        """The draw follows from the seed and the decision's number, so it needs no saved state."""
        uniform = random.Random(self._seed + (self._budget.count << 64)).random()
        sums = chances.cumsum()
        return int((sums[:-1] <= uniform * sums[-1]).sum())
