"""A policy's answers for every row of a log, as tables. cpp/bindings/tabulating.hpp fills them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulmc.features.rows import Beside
from ulmc.policies.answers import DEFAULT_FLOOR
from ulmc.policies.base import ThompsonBase, engine_of
from ulmc.policies.choices import Request
from ulmc.support.checks import Floats


class Tables:
    """Some contexts, encoded once for all that a policy is asked. It must not learn meanwhile.

    Each table has a row for each context and a column for each choice.
    """

    def __init__(self, policy: ThompsonBase, contexts: Any, candidates: Any = None) -> None:
        self._engine = engine = engine_of(policy)
        with engine.lock:
            batch = Request(contexts, engine.offered(candidates))
            layout, self._contexts, features_for = engine.choices.table(engine.layout, batch)
            _, self._core = engine.completed(layout)
        # The choices have rows of their own if they are candidates, or arms with fixed features.
        shown = features_for(self._contexts)
        own_rows = shown.rows if isinstance(shown, Beside) else shown
        self._choices = None if own_rows is self._contexts else own_rows

    def rewards(self) -> Floats:
        """Return `expected_rewards`."""
        with self._engine.lock:
            return self._core.reward_table(self._contexts, self._choices)

    def probabilities(
        self,
        eligible: NDArray[np.bool_],
        values: Floats | None = None,
        costs: Floats | None = None,
        floor: float = DEFAULT_FLOOR,
    ) -> Floats:
        """Return `probabilities`. `eligible`, `values` and `costs` have the table's shape."""
        engine = self._engine
        terms = _terms(eligible.shape, values, costs, engine.settings.minimize)
        with engine.lock:
            return self._core.probability_table(
                self._contexts, self._choices, engine.choices.is_shared, eligible, terms, floor
            )


def reward_table(policy: ThompsonBase, contexts: Any, candidates: Any = None) -> Floats:
    """Return the rewards for contexts of which nothing else is asked."""
    with engine_of(policy).lock:
        return Tables(policy, contexts, candidates).rewards()


def probability_table(
    policy: ThompsonBase,
    contexts: Any,
    candidates: Any,
    eligible: NDArray[np.bool_],
    floor: float = DEFAULT_FLOOR,
    values: Floats | None = None,
    costs: Floats | None = None,
) -> Floats:
    """Return the probabilities for contexts of which nothing else is asked."""
    with engine_of(policy).lock:
        return Tables(policy, contexts, candidates).probabilities(eligible, values, costs, floor)


def _terms(
    shape: tuple[int, ...], values: Floats | None, costs: Floats | None, minimize: bool
) -> Floats | None:
    """Return a row of values over a row of costs for each context, if there are any to apply."""
    if values is None and costs is None and not minimize:
        return None
    values = np.ones(shape) if values is None else values
    costs = np.zeros(shape) if costs is None else costs
    return np.stack([-values if minimize else values, costs], axis=1)
