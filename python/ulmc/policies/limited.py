"""A wrapper that makes a core's answers keep to the limits."""

import random
from typing import Any, NamedTuple

import numpy as np

from ulmc.features.rows import Rows
from ulmc.policies.limits import Budget
from ulmc.support.checks import Floats


class _Priced(NamedTuple):
    chances: Floats
    worth: Floats  # less the price of the usage


class Limited:
    """Answers with the limits' prices. While every price is zero, the core answers as usual.

    If `is_decision`, the budget records each question as a decision.
    """

    def __init__(self, core: Any, budget: Budget, seed: int, is_decision: bool) -> None:
        self._core = core
        self._budget = budget
        self._seed = seed
        self._is_decision = is_decision

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def probabilities(self, features: Rows, positions: Any, terms: Any, floor: float) -> Floats:
        if priced := self._priced(features, positions, terms, floor):
            return priced.chances
        return self._core.probabilities(features, positions, terms, floor)  # type: ignore[no-any-return]

    def decide(self, features: Rows, positions: Any, terms: Any, floor: float) -> Any:
        if priced := self._priced(features, positions, terms, floor):
            index = self._draw(priced.chances)
            return index, float(priced.chances[index])
        return self._core.decide(features, positions, terms, floor)

    def select(self, features: Rows, positions: Any, terms: Any) -> Any:
        if priced := self._priced(features, positions, terms, 0.0):
            return self._draw(priced.chances)
        return self._core.select(features, positions, terms)

    def rank(self, features: Rows, positions: Any, terms: Any) -> Any:
        """Draw the first choice as `select` does, and order the others by their priced worth."""
        if priced := self._priced(features, positions, terms, 0.0):
            first = self._draw(priced.chances)
            order = np.argsort(-priced.worth).tolist()
            return [first, *(index for index in order if index != first)]
        return self._core.rank(features, positions, terms)

    def _priced(self, features: Rows, positions: Any, terms: Any, floor: float) -> _Priced | None:
        """Return each choice's probability and priced worth, or None if every price is zero."""
        worth = self._core.optimistic_worth(features, positions, terms)
        usage = self._budget.usage(features, positions, len(worth))
        if not np.isfinite(worth + usage.sum(axis=1)).all():
            raise ValueError("the scores overflow: rescale the features or the prior")
        prices = self._budget.prices_for(worth, usage, floor)
        if self._is_decision:
            self._budget.record(worth, usage, floor)
        if not prices.prices.any():
            return None
        chances = (1 - floor) * prices.chances(worth, usage) + floor / len(worth)
        return _Priced(chances, worth - usage @ prices.prices)

    def _draw(self, chances: Floats) -> int:
        """Draw an index. The seed and the decision's number fix it, so no state has to be saved."""
        # The shift puts the decision's number above the seed's 64 bits.
        uniform = random.Random(self._seed + (self._budget.count << 64)).random()
        cumulative = chances.cumsum()
        return int((cumulative[:-1] <= uniform * cumulative[-1]).sum())
