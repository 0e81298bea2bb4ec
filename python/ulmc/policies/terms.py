"""Values and costs, which turn a mean reward into what a choice is worth.

Where rewards are to be minimised, the values change sign.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ulmc.policies.labels import position_of
from ulmc.support import checks
from ulmc.support.checks import Floats, Label


def for_arms(positions: dict[Label, int], values: Any, costs: Any, minimize: bool) -> Floats | None:
    """Return a row of values over a row of costs. An arm that is left out has 1 and 0."""
    if values is costs is None and not minimize:
        return None
    terms = np.zeros((2, len(positions)))
    terms[0] = 1
    for row, name, given in zip(terms, ("value", "cost"), (values, costs), strict=True):
        if given is None:
            continue
        if not hasattr(given, "items"):
            raise TypeError(f"{name}s must be a mapping from arms to numbers, not {given!r:.60}")
        for arm, number in given.items():
            if arm not in positions:
                position_of(positions, arm, place=f"{name}s: ")
            if type(number) is not float or not abs(number) <= checks.LARGEST:
                number = checks.amount(f"the {name} of arm {arm!r}", number)
            row[positions[arm]] = number
    return _signed(terms, minimize)


def for_candidates(count: int, values: Any, costs: Any, minimize: bool) -> Floats | None:
    if values is costs is None and not minimize:
        return None
    terms = np.zeros((2, count))
    terms[0] = 1
    for row, name, given in zip(terms, ("values", "costs"), (values, costs), strict=True):
        if isinstance(given, Mapping):
            raise TypeError(f"{name} must be a sequence with one number a candidate, not a mapping")
        if given is not None:
            numbers = checks.finite(name, given, ndim=1)
            if len(numbers) != count:
                raise ValueError(f"{name} has {len(numbers)} numbers for {count} candidates")
            row[:] = numbers
    return _signed(terms, minimize)


def for_sets(name: str, given: Any, count: int) -> list[Any]:
    """Return the numbers for each set of candidates, given one sequence for all or one for each."""
    if not isinstance(given, Sequence | np.ndarray) or not np.ndim(next(iter(given), 0)):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} has {len(given)} sequences for {count} sets of candidates")
    return list(given)


def _signed(terms: Floats, minimize: bool) -> Floats:
    if minimize:
        terms[0] *= -1
    return terms
