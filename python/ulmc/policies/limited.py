"""A wrapper that makes a core's answers keep to the limits."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ulmc.features.rows import Rows
from ulmc.policies.answers import DEFAULT_FLOOR
from ulmc.policies.limits import Budget
from ulmc.support.checks import Floats, Label

# While decisions wait, a choice's probability is its mean over this many draws of the worth.
_DRAWS = 64


class _Plan(NamedTuple):
    floor: float  # as far as the limits can afford it
    chances: Floats | None = None  # None if the limits change nothing else
    worth: Floats | None = None  # less the price of the usage


class Limited:
    """Answers with the limits' prices. While every price is zero, the core answers as usual.

    If `is_decision`, the budget records each question as a decision. `arms` is None if the choices
    are candidates.
    """

    def __init__(
        self, core: Any, budget: Budget, seed: int, is_decision: bool, arms: Sequence[Label] | None
    ) -> None:
        self._core = core
        self._budget = budget
        self._seed = seed
        self._is_decision = is_decision
        self._arms = arms

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def probabilities(self, features: Rows, positions: Any, terms: Any, floor: float) -> Floats:
        floor, chances, _ = self._plan(features, positions, terms, floor)
        if chances is None:
            return self._core.probabilities(features, positions, terms, floor)  # type: ignore[no-any-return]
        return chances

    def decide(self, features: Rows, positions: Any, terms: Any, floor: float) -> Any:
        floor, chances, _ = self._plan(features, positions, terms, floor)
        if chances is None:
            return self._core.decide(features, positions, terms, floor)
        index = self._draw(features, positions, chances)
        return index, float(chances[index])

    def select(self, features: Rows, positions: Any, terms: Any) -> Any:
        _, chances, _ = self._plan(features, positions, terms, 0.0)
        if chances is None:
            return self._core.select(features, positions, terms)
        return self._draw(features, positions, chances)

    def rank(self, features: Rows, positions: Any, terms: Any) -> Any:
        """Draw the first choice as `select` does, and order the others by their priced worth."""
        _, chances, worth = self._plan(features, positions, terms, 0.0)
        if chances is None or worth is None:
            return self._core.rank(features, positions, terms)
        first = self._draw(features, positions, chances)
        order = np.argsort(-worth).tolist()
        return [first, *(index for index in order if index != first)]

    def _plan(self, features: Rows, positions: Any, terms: Any, floor: float) -> _Plan:
        budget = self._budget
        choices = len(self._core.observations(features, positions, None))
        # Each row is one draw of every choice's worth. There is only one if no decision waits.
        draws = self._core.optimistic_worth(features, positions, terms, _DRAWS)
        draws = draws.reshape(choices, -1).T
        usage = budget.usage(features, positions, choices)
        if not np.isfinite(draws + usage.sum(axis=1)).all():
            raise ValueError("the scores overflow: rescale the features or the prior")
        silent = budget.silent_choices(features, positions, self._arms)
        draws[:, silent] = -np.inf
        # A larger floor than the default is the user's own choice, and stands.
        if floor <= DEFAULT_FLOOR:
            floor = budget.affordable_floor(floor, usage)
        prices = budget.prices_for(draws[0], usage, floor)
        if self._is_decision:
            budget.record(draws[0], usage, floor)
        if not prices.prices.any() and not silent:
            return _Plan(floor)
        chances = (1 - floor) * prices.chances(draws, usage).mean(axis=0) + floor / choices
        return _Plan(floor, chances, draws[0] - usage @ prices.prices)

    def _draw(self, features: Rows, positions: Any, chances: Floats) -> int:
        """Draw an index. The seed and the decision's number fix it, so no state has to be saved."""
        # The shift puts the decision's number above the seed's 64 bits.
        uniform = random.Random(self._seed + (self._budget.count << 64)).random()
        cumulative = chances.cumsum()
        index = int((cumulative[:-1] <= uniform * cumulative[-1]).sum())
        self._core.count_decision(features, positions, index)
        return index
