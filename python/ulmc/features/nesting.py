"""Nested dicts as flat names: {"user": {"city": "Oslo"}} has the feature "user.city"."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ulmc.features.keys import DEEPEST
from ulmc.features.kinds import is_amount
from ulmc.features.spelling import is_missing

# Takes a nested dict's name and the dict. Returns the fields that are not to be flattened, and
# stay under that name as a dict of numbers.
Keeps = Callable[[Any, Mapping[Any, Any]], Mapping[Any, Any]]


def flatten(cells: Mapping[Any, Any], keeps: Keeps) -> dict[Any, Any]:
    """Return the cells, with a cell for each field of a nested dict."""
    flat = {}
    for name, value in _each_cell(cells, keeps, 0):
        if name in flat:
            raise ValueError(f"two features are named {name!r}")
        flat[name] = value
    return flat


def only_amounts(name: Any, record: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Keep a dict of numbers whole, since its keys may vary by row. Flatten any other dict."""
    is_numbers = all(is_amount(field, value) for field, value in record.items())
    return record if is_numbers and not all(map(is_missing, record.values())) else {}


def _each_cell(cells: Mapping[Any, Any], keeps: Keeps, depth: int) -> Iterator[tuple[Any, Any]]:
    for name, value in cells.items():
        if not isinstance(value, Mapping):
            yield name, value
            continue
        if depth == DEEPEST:
            raise ValueError(f"feature {name!r:.60} is nested more than {DEEPEST} deep")
        if kept := keeps(name, value):
            yield name, kept
        fields = {f"{name}.{key}": each for key, each in value.items() if key not in kept}
        yield from _each_cell(fields, keeps, depth + 1)
