"""A core as it answers under limits. While no limit has a price, the core's own answers stand."""

import random
from typing import Any, NamedTuple

import numpy as np

from ulmc.features.rows import Rows
from ulmc.policies.limits import Budget
from ulmc.support.checks import Floats


class _Priced(NamedTuple):
    chances: Floats
    worth: Floats  # after prices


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
        if priced := self._priced(features, positions, terms, floor):
            return priced.chances
        return self._core.probabilities(features, positions, terms, floor)  # type: ignore[no-any-return]

    def decide(self, features: Rows, positions: Any, terms: Any, floor: float) -> Any:
        if priced := self._priced(features, positions, terms, floor):
            index = self._drawn(priced.chances)
            return index, float(priced.chances[index])
        return self._core.decide(features, positions, terms, floor)

    def select(self, features: Rows, positions: Any, terms: Any) -> Any:
        if priced := self._priced(features, positions, terms, 0.0):
            return self._drawn(priced.chances)
        return self._core.select(features, positions, terms)

    def rank(self, features: Rows, positions: Any, terms: Any) -> Any:
        """The first is drawn as by `select`, and the others follow by their worth after prices."""
        if priced := self._priced(features, positions, terms, 0.0):
            first = self._drawn(priced.chances)
            order = np.argsort(-priced.worth).tolist()
            return [first, *(index for index in order if index != first)]
        return self._core.rank(features, positions, terms)

    def _priced(self, features: Rows, positions: Any, terms: Any, floor: float) -> _Priced | None:
        """Return None if no limit has a price."""
        worth = self._core.optimistic_worth(features, positions, terms)
        usage = self._budget.usage(features, positions, len(worth))
        if not np.isfinite(worth + usage.sum(axis=1)).all():
            raise ValueError("the scores overflow: rescale the features or the prior")
        prices = self._budget.prices_for(worth, usage, floor)
        if self._records:
            self._budget.record(worth, usage, floor)
        if not prices.prices.any():
            return None
        chances = (1 - floor) * prices.chances(worth, usage) + floor / len(worth)
        return _Priced(chances, worth - usage @ prices.prices)

    def _drawn(self, chances: Floats) -> int:
        """The draw follows from the seed and the decision's number, so it needs no saved state."""
        uniform = random.Random(self._seed + (self._budget.count << 64)).random()
        sums = chances.cumsum()
        return int((sums[:-1] <= uniform * sums[-1]).sum())
