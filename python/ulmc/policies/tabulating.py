"""A policy's answers for every row of a log, as tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ulmc import _core
from ulmc.features.rows import Rows
from ulmc.policies import terms
from ulmc.policies.answers import DEFAULT_FLOOR
from ulmc.policies.base import ThompsonBase
from ulmc.support.checks import Floats


def reward_table(policy: ThompsonBase, contexts: Any, candidates: Any = None) -> Floats:
    """Return `expected_rewards` with a row for each context and a column for each choice."""
    return _table(
        policy,
        lambda core, features: core.expected_rewards(features, None, None),
        contexts,
        candidates,
    )


def probability_table(
    policy: ThompsonBase,
    contexts: Any,
    candidates: Any,
    eligible: NDArray[np.bool_],
    floor: float = DEFAULT_FLOOR,
    values: Floats | None = None,
    costs: Floats | None = None,
) -> Floats:
    """Return `probabilities` likewise. `eligible`, `values` and `costs` have that shape too."""

    def ask(core: _core.Policy, features: Rows, among: Any, values: Any, costs: Any) -> Floats:
        found = np.zeros(len(among))
        positions = np.flatnonzero(among)
        if not len(positions):
            return found
        worth = terms.for_candidates(len(among), values, costs, policy._minimizes)
        if len(positions) == len(among):
            return core.probabilities(features, None, worth, floor)
        features = features[positions] if features.ndim == 2 else features
        worth = None if worth is None else worth[:, positions]
        found[positions] = core.probabilities(features, positions.tolist(), worth, floor)
        return found

    return _table(policy, ask, contexts, candidates, eligible, values, costs)


def _table(
    policy: ThompsonBase, ask: Callable[..., Floats], contexts: Any, candidates: Any, *options: Any
) -> Floats:
    """Ask about each context, with its own row of each option that is not None."""
    known: dict[bytes, Floats] = {}  # Logs repeat their contexts.
    found = []
    with policy._lock:
        layout, rows, offer = policy._read_batch(contexts, candidates)
        core = policy._answering(layout, False)
        for index in range(len(rows)):
            row = rows[index]
            own = [None if option is None else option[index] for option in options]
            key = b"".join(part.tobytes() for part in (row, *own) if part is not None)
            if key not in known:
                known[key] = ask(core, offer(row), *own)
            found.append(known[key])
    return np.array(found)
