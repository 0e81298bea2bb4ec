"""A policy's answers for every row of a log, as tables. cpp/bindings/tabulating.hpp fills them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulmc import _core
from ulmc.features.rows import Beside, Rows
from ulmc.policies.answers import DEFAULT_FLOOR
from ulmc.policies.base import ThompsonBase, engine_of
from ulmc.policies.choices import Request
from ulmc.policies.engine import Engine
from ulmc.support.checks import Floats


def reward_table(policy: ThompsonBase, contexts: Any, candidates: Any = None) -> Floats:
    """Return `expected_rewards` with a row for each context and a column for each choice."""
    engine = engine_of(policy)
    with engine.lock:
        core, rows, choices = _encoded(engine, contexts, candidates)
        return core.reward_table(rows, choices)


def probability_table(
    policy: ThompsonBase,
    contexts: Any,
    candidates: Any,
    eligible: NDArray[np.bool_],
    floor: float = DEFAULT_FLOOR,
    values: Floats | None = None,
    costs: Floats | None = None,
) -> Floats:
    """Return `probabilities` with a row for each context and a column for each choice.

    `eligible`, `values` and `costs` have that shape too.
    """
    engine = engine_of(policy)
    terms = _terms(eligible.shape, values, costs, engine.settings.minimize)
    with engine.lock:
        core, rows, choices = _encoded(engine, contexts, candidates)
        return core.probability_table(rows, choices, engine.choices.is_shared, eligible, terms, floor)


def _encoded(
    engine: Engine[Any], contexts: Any, candidates: Any
) -> tuple[_core.Policy, Rows, Rows | None]:
    """Return the core, a row for each context, and the choices' own rows if they have any."""
    batch = Request(contexts, engine.offered(candidates))
    layout, rows, features_for = engine.choices.table(engine.layout, batch)
    _, core = engine.completed(layout)
    shown = features_for(rows)
    if isinstance(shown, Beside):
        return core, rows, shown.rows
    return core, rows, None if shown is rows else shown


def _terms(
    shape: tuple[int, ...], values: Floats | None, costs: Floats | None, minimize: bool
) -> Floats | None:
    """Return a row of values over a row of costs for each context, if there are any to apply."""
    if values is None and costs is None and not minimize:
        return None
    values = np.ones(shape) if values is None else values
    costs = np.zeros(shape) if costs is None else costs
    return np.stack([-values if minimize else values, costs], axis=1)
